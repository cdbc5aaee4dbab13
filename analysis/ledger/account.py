"""A group of threads' time by bucket and call path, and the one way from samples to it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress, starmap
from operator import itemgetter

from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.frames import Entry, Frames
from kptiprof.analysis.stacks.index import StackIndex
from kptiprof.analysis.stacks.samples import Site


@dataclass(frozen=True)
class ThreadGroup:
    """The workload's processes of one name, or the helper threads of one role."""

    name: str
    tier: str = ""  # empty where the threads may serve any
    is_workload: bool = True
    on: str = ""  # the roles of their nodes, such as "client" or "mds+oss"; empty on a lone node


@dataclass(kw_only=True)
class Account:
    """`probes` holds the tracer's own time, which is no part of `entries`."""

    entries: dict[Entry, float] = field(default_factory=lambda: defaultdict(float))
    probes: dict[str, float] = field(default_factory=lambda: dict.fromkeys(frames.PROBES, 0.0))

    def enter(self, entry: Entry, ns: float) -> None:
        if entry[0] in frames.PROBES:
            self.probes[entry[0]] += ns
        else:
            self.entries[entry] += ns

    def add(self, entries: Mapping[Entry, float]) -> None:
        """Those of another account, and so none of a probe."""
        if not self.entries:
            self.entries.update(entries)  # without hashing each long path again
            return
        for entry, ns in entries.items():
            self.entries[entry] += ns

    def bucket_ns(self, *buckets: str) -> float:
        is_wanted = map(frozenset(buckets).__contains__, map(itemgetter(0), self.entries))
        return sum(compress(self.entries.values(), is_wanted))

    @property
    def total_ns(self) -> float:
        return sum(self.entries.values())

    @property
    def probe_ns(self) -> float:
        return sum(self.probes.values())

    def charge_probe(self, probe: str, ns: float, hides_it: Callable[[str, Frames], bool]) -> None:
        """Brings a probe's time up to `ns`, out of the entries that hide what samples missed."""
        self.move_to_probe(probe, max(ns - self.probes[probe], 0.0), hides_it)

    def move_to_probe(self, probe: str, ns: float, chosen: Callable[[str, Frames], bool]) -> float:
        """Out of the chosen entries, or back if `ns` is negative. Returns their factor."""
        is_chosen = starmap(chosen, self.entries) if ns else ()
        held = list(compress(self.entries.items(), is_chosen))
        held_ns = sum(map(itemgetter(1), held))
        if held_ns <= 0:
            return 1.0
        moved_ns = max(min(ns, held_ns), -self.probes[probe])
        left = 1 - moved_ns / held_ns
        for entry, own_ns in held:
            self.entries[entry] = own_ns * left
        self.probes[probe] += moved_ns
        return left


def cpu_times(
    groups: Sequence[ThreadGroup],
    cpu_ns: Sequence[float],
    sums: Sequence[tuple[int, Site, int, float]],
    stacks: StackIndex,
) -> Iterator[tuple[int, Entry, float]]:
    """The scheduler gives each group's CPU time; its samples only split that.

    `sums` are those of `Samples.sums_by_site`. Each result starts with its group's position.
    """
    sampled: dict[int, float] = defaultdict(float)
    for at, _, _, weight in sums:
        sampled[at] += weight
    in_mpi = {
        (at, site[2])
        for at, site in set(map(itemgetter(0, 1), sums))
        if groups[at].is_workload and frames.is_mpi_progress("", site[-1])
    }
    uses_mpi = {at for at, _ in in_mpi}
    # A program's own sched_yield is no polling merely because it has started MPI.
    named = {at for at, function in in_mpi if function}
    polls = uses_mpi - named | {at for at, function in in_mpi if frames.is_mpi_polling(function)}
    for at, site, stack, weight in sums:
        bucket, path = _classify(site, stack, stacks, at in uses_mpi, at in polls)
        yield at, (bucket, (groups[at].name, *path)), cpu_ns[at] * weight / sampled[at]
    for at, (group, ns) in enumerate(zip(groups, cpu_ns, strict=True)):
        if ns and at not in sampled:
            bucket = frames.USER if group.is_workload else frames.KERNEL
            yield at, (bucket, (group.name, frames.UNKNOWN)), ns


def _classify(site: Site, stack: int, stacks: StackIndex, uses_mpi: bool, polls: bool) -> Entry:
    syscall, place, function, library = site
    if place == "user":
        if uses_mpi and frames.is_mpi_progress(function, library):
            return frames.WAIT, (frames.MPI_FRAME,)
        name = frames.plain_name(function) or (f"[{library}]" if library else frames.UNKNOWN)
        return frames.USER, (frames.USER_FRAME, name.replace("[[", "[").replace("]]", "]"))
    entry: Entry = frames.ENTRY_EXIT, (frames.ENTRY_FRAME,)
    bucket, path = stacks.sampled(syscall, stack) if place == "kernel" else entry
    if polls and syscall == "sched_yield" and bucket not in frames.PROBES:
        return frames.WAIT, (frames.MPI_FRAME,)
    return bucket, (syscall, *path) if syscall else path


def mean_entries(accounts: Sequence[Account]) -> dict[Entry, float]:
    means: dict[Entry, float] = defaultdict(float)
    for account in accounts:
        for entry, ns in account.entries.items():
            means[entry] += ns / len(accounts)
    return means
