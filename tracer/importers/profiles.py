"""Makes a recording of the profiles that other tracers took. Each file is one run."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from kptiprof.tracer.backends.call_sites import CallSites, syscall_in
from kptiprof.tracer.backends.perf_script import Frame, PerfScript, plain_event
from kptiprof.tracer.backends.symbol_names import UNKNOWN
from kptiprof.tracer.capture.probe_rows import Row
from kptiprof.tracer.capture.table_builder import TableBuilder
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.importers.folded import Folded, folded_tables
from kptiprof.tracer.importers.listed_stacks import Listing, read_bcc, read_bpftrace
from kptiprof.tracer.importers.perf_report import PerfReport
from kptiprof.tracer.importers.spelling import unnamed_in
from kptiprof.tracer.recording.archive import Recording
from kptiprof.tracer.recording.manifest import SHARES, Manifest, Run, Sampling

_CLOCKS = ("cpu-clock", "task-clock")
_TIME_LIKE = ("cycles", *_CLOCKS)
_LEAST_LISTED = 0.9
_Stack = tuple[str, tuple[Frame, ...], tuple[Frame, ...]]  # process, user frames, kernel frames


@dataclass
class _Tally:
    samples: Counter[_Stack] = field(default_factory=Counter)
    weights: dict[_Stack, float] = field(default_factory=lambda: defaultdict(float))
    has_periods: bool = True


@dataclass
class ProfileFile:
    """`samples` counts those of every event; it is None for folded stacks, which do not say."""

    path: Path
    sampling: Sampling
    samples: dict[str, int] | None
    unread_lines: int
    tally: _Tally = field(default_factory=_Tally)
    folded: dict[str, float] = field(default_factory=dict)  # in place of the tally
    warnings: list[str] = field(default_factory=list)

    @property
    def weight(self) -> float:
        return sum((self.folded or self.tally.weights).values())

    @property
    def stacks(self) -> int:
        return len(self.folded or self.tally.weights)


def read_perf_script(lines: Iterable[str], path: Path, event: str | None) -> ProfileFile:
    script = PerfScript(lines)
    tallies: dict[str, _Tally] = defaultdict(_Tally)
    for record in script:
        if record.is_sample:
            user, kernel = record.split()
            # Only the leaf's address matters; without the others', equal stacks merge.
            user[:-1] = map(_without_address, user[:-1])
            stack = (record.name, tuple(user), tuple(map(_without_address, kernel)))
            tally = tallies[record.event]
            tally.samples[stack] += 1
            tally.weights[stack] += record.period or 0
            tally.has_periods &= bool(record.period)
    own = _chosen_event(list(tallies), event, path)
    tally, event = tallies[own], own or plain_event(event or "")
    if not any(
        frame.name != UNKNOWN or frame.object for _, u, k in tally.samples for frame in u + k
    ):
        raise KptiprofError(
            f"{path} is perf's text, but its samples name no function.",
            "Print the fields ip and sym, as `perf script` does without -F.",
        )
    if not tally.has_periods:
        tally.weights = dict(tally.samples)
    sampling = Sampling(event=event, unit=_unit(event) if tally.has_periods else "samples")
    counts = {name or event: each.samples.total() for name, each in tallies.items()}
    return ProfileFile(path, sampling, counts, script.unread, tally)


def _unit(event: str) -> str:
    """Of its periods."""
    name = event.partition(":")[0]
    return "ns" if name in _CLOCKS else name if name == "cycles" else "events"


def read_perf_report(lines: Iterable[str], path: Path, event: str | None) -> ProfileFile:
    report = PerfReport(lines, str(path))
    sections = {name: each for name, each in report.sections.items() if any(each.shares.values())}
    own = _chosen_event(list(sections), event, path)
    section, event = sections[own], own or plain_event(event or "")
    listed = sum(section.shares.values())
    taken = section.listed_samples / listed or section.samples
    whole, unit = (section.total, _unit(event)) if section.total else (taken, "samples")
    whole, unit = (whole, unit) if whole else (100, SHARES)
    # Cycles interrupt the exit code itself, so their samples need no addresses.
    sampling = Sampling(event=event, unit=unit, has_addresses=event.startswith("cycles"))
    counts = {
        name or event: round(each.listed_samples or each.samples) for name, each in sections.items()
    }
    file = ProfileFile(path, sampling, counts if taken else None, report.unread)
    file.folded = {stack: round(share * whole, 6) for stack, share in section.shares.items()}
    if not file.weight:
        raise _no_samples(path)
    if listed < _LEAST_LISTED:
        file.warnings.append(
            f"its rows hold only {listed:.0%} of the samples; the rest is left out."
        )
    elif listed > 1 / _LEAST_LISTED:
        raise KptiprofError(
            f"The rows of {path} add up to {listed:.0%}, so they are not one table of self time.",
            "Give one whole table from `perf report --stdio`, with its titles.",
        )
    return file


def read_bcc_text(lines: Iterable[str], path: Path, event: str | None) -> ProfileFile:
    return _of_listing(read_bcc(lines, str(path)), "", path, event)


def read_bpftrace_text(lines: Iterable[str], path: Path, event: str | None) -> ProfileFile:
    """`event` may name a map."""
    listing = read_bpftrace(lines)
    if not listing.maps:
        raise KptiprofError(
            f"{path} seems to be bpftrace's output, but no map in it counts stacks.",
            "Use `profile:hz:99 { @[comm, ustack, kstack] = count(); }`, or the script from\n"
            "`kptiprof probes PACK --emit bpftrace`. End it with one Ctrl-C, and let it print.",
        )
    is_map = bool(event and event.startswith("@"))
    name = _chosen_event(list(listing.maps), event if is_map else None, path)
    file = _of_listing(listing, name, path, None if is_map else event)
    if others := [each for each in listing.maps if each != name]:
        file.warnings.append(f"{name} is read, and not {', '.join(others[:8])}; --event chooses.")
    return file


def _of_listing(listing: Listing, name: str, path: Path, event: str | None) -> ProfileFile:
    weights = listing.maps.get(name, {})
    if not any(weights.values()):
        raise _no_samples(path)
    event = plain_event(event) if event else listing.event
    sampling = Sampling(event=event, unit=listing.unit, has_addresses=event.startswith("cycles"))
    counts = {event: round(sum(weights.values()))}
    file = ProfileFile(path, sampling, counts, listing.unread, folded=weights)
    file.warnings += [f"its tracer lost {listing.lost:,} stacks."] * bool(listing.lost)
    return file


def _no_samples(path: Path) -> KptiprofError:
    return KptiprofError(
        f"{path} holds no samples.", "Profile for longer, as with `perf record -g`."
    )


def _without_address(frame: Frame) -> Frame:
    return Frame(0, frame.name, frame.object, frame.in_kernel)


def _chosen_event(events: list[str], wanted: str | None, path: Path) -> str:
    if not events:
        raise _no_samples(path)
    if wanted is None or events == [""]:
        return next((each for each in events if each.partition(":")[0] in _TIME_LIKE), events[0])
    if plain_event(wanted) not in events:
        raise KptiprofError(
            f"{path} has no samples of {wanted}.", f"Its events are: {', '.join(events[:20])}."
        )
    return plain_event(wanted)


def read_folded(lines: Iterable[str], path: Path, event: str | None) -> ProfileFile:
    folded, weights = Folded(lines, str(path)), defaultdict[str, float](float)
    for stack, weight in folded:
        weights[stack] += weight
    if not any(weights.values()):
        raise KptiprofError(f"The stacks in {path} have no weight.", "Profile for longer.")
    sampling = Sampling(event=plain_event(event) if event else "", unit="counts")
    return ProfileFile(path, sampling, None, folded.unread, folded=weights)


def profile_recording(files: Sequence[ProfileFile], manifest: Manifest) -> Recording:
    """The caller adds the hosts."""
    for other in files[1:]:
        if bool(other.folded) != bool(files[0].folded) and other.sampling == files[0].sampling:
            raise KptiprofError(
                f"{files[0].path} and {other.path} are not in one form.", "Import them apart."
            )
        if other.sampling != files[0].sampling:
            raise KptiprofError(
                f"{files[0].path} holds {files[0].sampling}, but {other.path} holds "
                f"{other.sampling}, so they are not repeats of one measurement.",
                "Import them apart, or choose an event that both have with --event.",
            )
    builder = TableBuilder()
    for run, file in enumerate(files):
        builder.rows["profile"] += [(run, 0, *row) for row in _rows(file.tally, builder)]
    manifest.sampling = files[0].sampling
    manifest.runs = [Run(pair=run) for run in range(len(files))]
    tables = builder.tables()
    if files[0].folded:
        samples = [min((file.samples or {}).get(file.sampling.event, 0), 1 << 53) for file in files]
        tables = folded_tables([file.folded for file in files], samples)
    return Recording(manifest, [b""] * len(files), [[] for _ in files], tables)


def _rows(tally: _Tally, builder: TableBuilder) -> list[Row]:
    sites = CallSites()
    for (_, user, kernel), count in tally.samples.items():
        sites.learn(user, kernel, count)
    samples: Counter[tuple[str, str, str, int, int]] = Counter()
    weights: dict[tuple[str, str, str, int, int], float] = defaultdict(float)
    for stack, weight in tally.weights.items():
        process, user, kernel = stack
        at_site = sites.syscall_at(user[-1]) if user else None
        place = "kernel" if kernel else "user" if at_site is None else "return"
        syscall = syscall_in([frame.name for frame in kernel]) or at_site or ""
        frames = (*map(_user_frame, user), *((frame.name, frame.object) for frame in kernel))
        key = (process, syscall, place, builder.stack_id(frames), len(user))
        samples[key] += tally.samples[stack]
        weights[key] += weight
    return [(*key, samples[key], weight) for key, weight in weights.items()]


def _user_frame(frame: Frame) -> tuple[str, str]:
    file = PurePosixPath(frame.object).name
    return unnamed_in(file) if frame.name == UNKNOWN else frame.name, file
