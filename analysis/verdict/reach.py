"""The answer in a few sentences: how much was lost, where it went, and what took it."""

from dataclasses import dataclass, field

from kptiprof.analysis.ledger.compare import BucketChange, PhaseLedger
from kptiprof.analysis.ledger.levelling import KERNEL_FRAME
from kptiprof.analysis.ledger.paths import SMALLEST_FINDING
from kptiprof.analysis.render.prose.stragglers import missing_sentence, new_stragglers
from kptiprof.analysis.runs.sides import Side, took_turns
from kptiprof.analysis.runs.spans import WHOLE_RUN
from kptiprof.analysis.runs.throughput import WALL_TIME, Throughput, only_watched
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.state import StateChange
from kptiprof.analysis.state.mechanisms import DIFFUSE
from kptiprof.analysis.text import capitalised, duration, factor_text, listed, percent, share_text
from kptiprof.analysis.verdict.cause import Evidence, attribute, names_and_nodes
from kptiprof.analysis.verdict.tiers import explaining_tier, without_a_benchmark

PLACES = {
    frames.ENTRY_EXIT: "entering and leaving the kernel",
    frames.THUNKS: "indirect-branch thunks",
    frames.CONTEXT_SWITCH: "context switches",
    frames.FAULTS: "page faults and interrupts",
    frames.KERNEL: "kernel code",
    frames.USER: "user code",
    frames.WAIT: "waiting",
    frames.RUN_QUEUE: "waiting for a CPU",
}
_MOST_FIGURES = 2
_MOSTLY = 0.6
_MOSTLY_EVEN = 0.8
_SECOND_PLACE = 0.25
_OVERSTATED = 1.1
# With one run a side, a smaller change than this is as likely to be noise.
_PROVISIONAL_PCT = 5.0
# A change this large that is still within noise says more about the noise than about the states.
_LARGE_PCT = 20.0
# Between identical recordings on a shared machine, one bucket alone can change 1.3 times.
_DRIFT_FACTOR = 1.5
_OTHER_WORK, _FEW_CALLS = 0.05, 1000


@dataclass(frozen=True, kw_only=True)
class Verdict:
    text: str
    provisional: bool
    phase: str | None = None  # the one that `place` refers to
    place: str | None = None  # a bucket, or "diffuse"
    tier: str | None = None  # beyond the client, where one explains the change
    mitigations: list[str] = field(default_factory=list)  # named as the cause
    only_likely: bool = False  # the evidence for those leaves room for doubt
    suspects: list[str] = field(default_factory=list)


def reach_verdict(
    base: Side,
    new: Side,
    throughput: list[Throughput],
    changes: list[StateChange],
    phases: list[PhaseLedger],
) -> Verdict:
    figures = [row for row in throughput if row.headline]
    provisional = all(row.significant is None for row in figures)
    if only_watched(base, new):
        text = without_a_benchmark(phases[0].by_tier if phases else None)
        return Verdict(text=text, provisional=provisional)
    moved = sorted(filter(_has_moved, figures), key=lambda row: -row.loss_pct)
    if moved and moved[0].loss_pct < 0:
        moved.reverse()
    ledger = _ledger_for(moved, phases)
    if not moved:
        sentences = [
            _other_work(figures, ledger) or _no_difference(figures, changes),
            _hidden_cpu_cost(ledger, len(phases) > 1),
            missing_sentence(base, new),
        ]
        return Verdict(text=_join(sentences), provisional=provisional)

    lost = moved[0].loss_pct > 0
    places, where = locate(ledger, lost) if ledger else ([], "")
    has_phases = sum(phase.name != WHOLE_RUN for phase in phases) > 1
    if places and ledger and has_phases and moved[0].phase not in (None, ledger.name):
        where = f"The phase {moved[0].phase} has no ledger, so this is the whole run's. {where}"
    tier, in_tier = explaining_tier(ledger.by_tier if ledger and places else None, lost)
    provisional |= bool(ledger and ledger.provisional)
    before, after = (ledger.base_spread, ledger.new_spread) if ledger else ([], [])
    stragglers, lagging = new_stragglers(*((after, before) if lost else (before, after)))
    seen = Evidence(
        new_is_slower=lost,
        places=places,
        tier=tier,
        stragglers=stragglers,
        provisional=provisional,
        may_be_drift=_like_drift(ledger, places) and not took_turns(base.usable, new.usable),
    )
    cause = attribute(base, new, changes, seen)
    sentences = [_what_moved(moved), where, in_tier, lagging, cause.sentence]
    return Verdict(
        text=_join(
            [*sentences, _hidden_cpu_cost(ledger, len(phases) > 1), missing_sentence(base, new)]
        ),
        provisional=provisional,
        phase=ledger.name if ledger else None,
        place=places[0] if places else None,
        tier=tier,
        mitigations=cause.named,
        only_likely=cause.only_likely,
        suspects=cause.suspects,
    )


def _like_drift(ledger: PhaseLedger | None, places: list[str]) -> bool:
    if not (ledger and places):
        return False
    if places[0] == DIFFUSE:
        return True
    bucket = ledger.bucket(places[0])
    less, more = sorted((bucket.base_ns, bucket.new_ns))
    return more < _DRIFT_FACTOR * less


def _join(sentences: list[str]) -> str:
    return " ".join(filter(None, sentences))


def _has_moved(row: Throughput) -> bool:
    if row.significant is None:
        return abs(row.loss_pct) >= _PROVISIONAL_PCT
    return row.significant


def _ledger_for(moved: list[Throughput], phases: list[PhaseLedger]) -> PhaseLedger | None:
    """The phase of the figure that moved most, else the whole run."""
    known = [phase for phase in phases if phase.buckets]
    own = [phase for phase in known if moved and phase.name == moved[0].phase]
    return next(iter(own + known), None)


def _name(row: Throughput) -> str:
    name = "I/O" if row.name == "io" else row.name
    return f"{name} throughput" if row.unit in ("B/s", "ops/s") else name


def _movement(row: Throughput) -> str:
    change = row.change_pct or 0.0
    text = f"{_name(row)} {'rose' if change > 0 else 'fell'} {percent(abs(change), signed=False)}"
    if row.ci_pct:
        low, high = sorted(map(abs, row.ci_pct))
        text += f" (95% interval {percent(low, signed=False)} to {percent(high, signed=False)})"
    return text


def _what_moved(moved: list[Throughput]) -> str:
    parts = [_movement(row) for row in moved[:_MOST_FIGURES]]
    if more := len(moved) - len(parts):
        parts.append(f"{more} more changed")
    lead = "Provisional, from one run a side: " if moved[0].significant is None else ""
    return f"{capitalised(lead + listed(parts))}."


def _no_difference(figures: list[Throughput], changes: list[StateChange]) -> str:
    row = max(figures, key=lambda row: abs(row.loss_pct))
    text = f"{_name(row)} changed by {percent(row.change_pct or 0.0)}"
    if row.significant is None:
        return f"Too few runs to tell: {text}, which may be noise."
    if row.ci_pct:
        text += f" (95% interval {percent(row.ci_pct[0])} to {percent(row.ci_pct[1])})"
    if abs(row.loss_pct) >= _LARGE_PCT:
        return f"No measurable difference yet, as the runs vary too much to tell: {text}."
    changed = names_and_nodes(changes)
    return f"No measurable difference{f' from {changed}' if changed else ''}: {text}."


def _other_work(figures: list[Throughput], ledger: PhaseLedger | None) -> str:
    """An unknown command that runs for a fixed time keeps its wall time, and loses work."""
    if [row.name for row in figures] != [WALL_TIME] or not (ledger and ledger.counts):
        return ""
    calls = ledger.counts[0]
    if calls.significant is False or abs(calls.extra) < max(_OTHER_WORK * calls.base, _FEW_CALLS):
        return ""
    change = percent(100 * abs(calls.extra) / (calls.base or 1), signed=False)
    return (
        f"The wall time did not change measurably, but the runs made {change} "
        f"{'more' if calls.extra > 0 else 'fewer'} syscalls, as when a time-limited command does "
        "more or less work. Give its figure with --metric, and its work with --metric NAME:work=."
    )


def locate(ledger: PhaseLedger, lost: bool = True) -> tuple[list[str], str]:
    """The one or two places that took most of the change, and a sentence about them."""
    if ledger.only_launchers:
        return [], "Only the launcher was traced, not its ranks, so the ledger cannot place that."
    sign = 1 if lost else -1
    amount = f"{duration(abs(ledger.extra_ns))} per {ledger.unit}"
    change = f"extra {amount}" if lost else f"{amount} saved"
    opening = f"Of the {change}"
    if ledger.extra_ns * sign <= 0 or (ledger.name == WHOLE_RUN and ledger.significant is False):
        return [], "That does not show in the run's wall time, so the ledger cannot place it."
    buckets, whole_ns = ledger.buckets, abs(ledger.extra_ns)
    if _waiting_follows_cpu(ledger, sign):
        buckets = [bucket for bucket in buckets if bucket.name in frames.ON_CPU]
        whole_ns = sum(max(bucket.extra_ns * sign, 0.0) for bucket in buckets)
        opening = "The threads take turns, so their waiting follows their CPU time; of the "
        opening += "extra CPU time" if lost else "CPU time saved"
    findings = _findings(ledger, buckets, sign)
    if not findings:
        return [], f"No bucket stands out from the noise to account for the {amount}."

    # The buckets may come to more than was measured; `unexplained` shows by how much.
    found_ns = sum(finding.ns for finding in findings)
    if found_ns > _OVERSTATED * whole_ns:
        traced = f"{duration(found_ns)} beyond noise in the traced runs"
        opening = f"The {change} shows as {traced}; of that"
    whole_ns = max(whole_ns, found_ns)
    findings[1:] = [each for each in findings[1:2] if each.ns >= _SECOND_PLACE * whole_ns]
    parts = [f"{share_text(each.ns / whole_ns)} {each.what}" for each in findings]
    sentence = f"{opening}, {', and '.join(parts)}."
    if _mostly_unexplained(ledger):
        return [], f"{sentence} The traced runs do not match the plain ones, so that is unsure."
    return [each.place for each in findings], sentence


@dataclass(frozen=True)
class _Finding:
    place: str
    ns: float
    what: str


def _findings(ledger: PhaseLedger, buckets: list[BucketChange], sign: int) -> list[_Finding]:
    """The leading one first. They do not overlap: an even change leaves a bucket its excess."""

    def of_bucket(bucket: BucketChange, ns: float) -> _Finding:
        verb = "went to" if sign > 0 else "came from"
        what = f"{verb} {PLACES[bucket.name]}{_detail(ledger, bucket, sign)}"
        return _Finding(bucket.name, ns * sign, what)

    found = [b for b in buckets if b.extra_ns * sign > 0 and b.significant is not False]
    found.sort(key=lambda bucket: -bucket.extra_ns * sign)
    diffuse = ledger.diffuse
    if not diffuse or diffuse.significant is False or diffuse.extra_ns * sign <= 0:
        # Noise in the machine's speed moves the big buckets most, so it must not decide the order.
        found.sort(key=lambda b: -min(b.extra_ns * sign, (b.extra_ns - b.even_ns) * sign))
        return [of_bucket(bucket, bucket.extra_ns) for bucket in found]

    leading, even_ns = [], diffuse.extra_ns
    if found and found[0].name in frames.MITIGATED and _stands_out(found[0]):
        first = found.pop(0)
        leading, even_ns = [of_bucket(first, first.extra_ns)], even_ns - first.even_ns
    what = f"is an even {factor_text(diffuse.factor)} {'slowdown' if sign > 0 else 'speed-up'}"
    others = [_Finding(DIFFUSE, even_ns * sign, f"{what} of {'other' if leading else 'most'} code")]
    others += [of_bucket(b, b.extra_ns - b.even_ns) for b in found if _stands_out(b)]
    return leading + sorted(others, key=lambda finding: -finding.ns)


def _stands_out(bucket: BucketChange) -> bool:
    return bucket.even_ns / bucket.extra_ns < _MOSTLY_EVEN


def _waiting_follows_cpu(ledger: PhaseLedger, sign: int) -> bool:
    cpu, peers, threads = ledger.cpu_ns, ledger.peer_wait_ns, ledger.working_threads
    if not (cpu and peers and threads and cpu.base) or min(threads) < 1.5:
        return False
    ledger_ns = sum(bucket.extra_ns for bucket in ledger.buckets)
    other_ns = sum(b.extra_ns for b in ledger.buckets if b.name not in frames.ON_CPU) - peers.extra
    overall = ledger_ns / sum(bucket.base_ns for bucket in ledger.buckets)
    return (
        peers.extra * sign > 0.25 * abs(ledger_ns) > other_ns * sign
        and cpu.extra / cpu.base * sign >= _MOSTLY * overall * sign > 0
    )


def _detail(ledger: PhaseLedger, bucket: BucketChange, sign: int) -> str:
    if bucket.name == frames.ENTRY_EXIT and ledger.crossing:
        counts, each = ledger.counts[0], ledger.crossing.entry_exit_ns
        more_calls = counts.base and counts.significant is not False
        if more_calls and abs(counts.extra / counts.base) > abs(each.extra / (each.base or 1)):
            return f", as there are {percent(100 * counts.extra / counts.base)} syscalls"
        return f" ({duration(abs(each.extra))} a syscall)"
    paths = [p for p in ledger.paths if p.bucket == bucket.name and p.significant is not False]
    top = max(paths, key=lambda path: path.extra_ns * sign, default=None)
    if top is None or top.extra_ns / bucket.extra_ns < _MOSTLY or len(top.frames) < 2:
        return ""
    if top.frames[-1] == frames.MPI_FRAME:
        return ", mostly spinning in MPI for a slower rank"
    if bucket.name == frames.CONTEXT_SWITCH or top.frames[-1] in (KERNEL_FRAME, frames.USER_FRAME):
        return ""
    if top.frames[-1] == frames.UNSTAFFED_FRAME:
        return ", mostly in start-up and tear-down"
    if top.waits_for:
        return f", mostly for {top.waits_for} in {top.frames[-1]}"
    return f", mostly in {top.frames[-1]}"


def _mostly_unexplained(ledger: PhaseLedger) -> bool:
    if ledger.unexplained_ns is None or ledger.unexplained_ci_ns is None:
        return False
    low, high = ledger.unexplained_ci_ns
    return low * high > 0 and abs(ledger.unexplained_ns) > _MOSTLY * abs(ledger.extra_ns)


def _hidden_cpu_cost(ledger: PhaseLedger | None, has_phases: bool) -> str:
    if not (ledger and ledger.cpu_ns and ledger.peer_wait_ns and ledger.cpu_ns.base):
        return ""
    if ledger.only_launchers:
        return ""
    whole_ns = sum(bucket.base_ns for bucket in ledger.buckets)
    waits_ns = sum(b.base_ns for b in ledger.buckets if b.name not in frames.ON_CPU)
    share = (waits_ns - ledger.peer_wait_ns.base) / whole_ns
    if share < _MOSTLY:
        return ""
    cpu = ledger.cpu_ns
    change = f"went from {duration(cpu.base)} to {duration(cpu.new)}"
    if cpu.significant is False or abs(cpu.extra) < SMALLEST_FINDING * cpu.base:
        change += ", which is within noise"
    subject = "Over the whole run, the" if has_phases and ledger.name == WHOLE_RUN else "The"
    return (
        f"{subject} workload waits for {share:.0%} of its time, which hides CPU cost; "
        f"CPU time per {ledger.unit} {change}."
    )
