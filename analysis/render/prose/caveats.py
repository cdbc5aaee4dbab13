"""What a reader must know before trusting the figures."""

from collections.abc import Callable

from kptiprof.analysis.cluster import silence
from kptiprof.analysis.ledger.accounts import Account
from kptiprof.analysis.ledger.matrix import Matrix
from kptiprof.analysis.render.prose.losses import describe_losses
from kptiprof.analysis.render.prose.nodes import node_notes
from kptiprof.analysis.render.prose.probes import probe_notes
from kptiprof.analysis.runs import windows
from kptiprof.analysis.runs.differences import changes_within
from kptiprof.analysis.runs.gaps import gap_notes
from kptiprof.analysis.runs.sides import Side, by_boot, identity
from kptiprof.analysis.runs.spans import RUN_UNIT, shared_unit
from kptiprof.analysis.runs.throughput import WALL_TIME, Throughput, timing_runs
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.pruning import merging_notes
from kptiprof.analysis.state import MECHANISMS
from kptiprof.analysis.state.fleet import changes_during_runs
from kptiprof.analysis.state.node_names import brief
from kptiprof.analysis.text import counted, listed
from kptiprof.tracer.recording.manifest import Capture
from kptiprof.tracer.recording.nodes import node_set

EMULATED = "Recorded under software emulation: these timings are the emulator's, not hardware's."
_FEWEST_SAMPLES = 100
_CHANGED_WORK = 0.05


def side_notes(side: Side) -> list[str]:
    runs = [record.run for record in side.runs]
    return gap_notes(runs) + _run_notes(side) + describe_losses(runs)


def _run_notes(side: Side) -> list[str]:
    notes = []
    if excluded := [record for record in side.runs if record.failure]:
        notes.append(
            f"{len(excluded)} of {counted(len(side.runs), 'run')} left out of the statistics. "
            f"{excluded[0].failure}"
        )
    notes += probe_notes(side.traced)
    notes += [windows.NOTE] * any(record.pool.windows for record in side.traced)
    notes += [note for record in side.usable for each in record.results for note in each.warnings]
    notes += node_notes(side)
    during = [
        f"{name} on {brief(node_set(nodes))}" if nodes else name
        for recording in side.recordings
        for name, nodes in changes_during_runs(recording).items()
    ]
    if during:
        notes.append(f"The state changed during a run: {listed(list(dict.fromkeys(during)))}.")
    if side.duplicates:
        notes.append(f"Copies of one recording count once: {listed(side.duplicates)} left out.")
    if mixed := _mixed_states(side):
        notes.append(f"Its runs differ among themselves, in {listed(mixed)}.")
    if any(record.run.output_cut_bytes for record in side.usable if record.run.wall_s):
        notes.append("The middle of a very long output was not kept.")
    return list(dict.fromkeys(notes))


def _mixed_states(side: Side) -> list[str]:
    names = [change.title for change in changes_within(side)]
    return list(dict.fromkeys(names + ["their command"] * (len(side.commands) > 1)))


def merged_notes(accounts: list[Account]) -> list[str]:
    by_recording = {each.span.record.recording: each.merged_stacks for each in accounts}
    return merging_notes(sum(by_recording.values()))


def account_notes(accounts: list[Account]) -> list[str]:
    notes = merged_notes(accounts)
    if any(each.only_launchers for each in accounts):
        notes.append(
            "Only the launcher was traced: its ranks ran on other nodes, or under a daemon. Name "
            "their nodes with --clients."
        )
    has_workload = any(len(each.threads) for each in accounts)
    if has_workload and sum(each.samples for each in accounts) / len(accounts) < _FEWEST_SAMPLES:
        notes.append(
            f"Runs have fewer than {_FEWEST_SAMPLES} on-CPU samples each, so the split of CPU time "
            "is rough. Run for longer, or raise --frequency."
        )
    return notes


def ledger_obstacle(base: Side, new: Side) -> str | None:
    """Why the two sides' stacks cannot be compared."""
    for side in (base, new):
        if not side.traced:
            return f"{side.name} has no usable traced run, so there is no ledger."
        if silence.LEDGER in silence.withheld(side.traced):
            return f"{side.name} has a run with no samples, so there is no ledger."
    events = {record.capture.event for record in base.traced + new.traced if record.capture}
    if len(events) > 1:
        cure = "the same privilege" if ":u" in "".join(events) else "--without cycles"
        return (
            f"The runs were sampled on different events ({listed(sorted(events))}), which put the "
            f"same cost in different places, so there is no ledger. Record with {cure}."
        )
    return None


def comparison_notes(
    base: Side,
    new: Side,
    throughput: list[Throughput],
    unmatched: list[str],
    matrix: Matrix | None,
) -> list[str]:
    notes = [EMULATED] * (base.emulated or new.emulated)
    notes += filter(None, [ledger_obstacle(base, new)])
    notes += gap_notes([record.run for record in base.traced + new.traced])
    notes += _sample_size_notes(base, new, throughput)
    notes += _method_notes(base, new)
    if unmatched:
        notes.append(f"Only one side has {listed(unmatched)}.")
    if matrix:
        notes += account_notes([*matrix.accounts[0], *matrix.accounts[1]])
        if unseen := listed(unmeasured_thunks(base, new)):
            notes.append(f"{unseen} thunks are unmeasured: samples show their time in the callers.")
        notes += _unit_notes(base, new, throughput) + time_limit_notes(matrix)
    before, after = _run_notes(base), _run_notes(new)
    for side, own, other in ((base, before, after), (new, after, before)):
        notes += [f"{'Both sides' if note in other else side.name}: {note}" for note in own]
    notes += describe_losses(record.run for record in base.runs + new.runs)
    return list(dict.fromkeys(notes))


def _method_notes(base: Side, new: Side) -> list[str]:
    notes = []
    if {identity(each) for each in base.recordings} & {identity(each) for each in new.recordings}:
        notes.append("The sides share a recording, which hides any difference between them.")
    settings: dict[str, Callable[[Capture], object]] = {
        "--light": lambda capture: capture.light,
        "sampling frequency": lambda capture: capture.frequency_hz,
        "function probes": lambda capture: sum(bool(each.mechanism) for each in capture.points),
        "fallbacks": lambda capture: frozenset(capture.fallbacks),
    }
    captures = [
        [record.capture for record in side.traced if record.capture] for side in (base, new)
    ]
    differing = [
        name for name, of in settings.items() if {*map(of, captures[0])} != {*map(of, captures[1])}
    ]
    if differing and all(captures):
        notes.append(
            f"The sides were traced differently, in {listed(differing)}. What is left of the "
            "probes' cost then differs too, and shows in `unexplained`."
        )
    return notes


def time_limit_notes(matrix: Matrix) -> list[str]:
    """`matrix` is that of the whole run."""
    work, wall = (matrix.compare(of) for of in (lambda a: a.span.work, lambda a: a.span.wall_ns))
    change = abs(work.extra / work.base)
    if change < _CHANGED_WORK or abs(wall.extra / wall.base) > change / 4:
        return []
    fixed = matrix.compare(
        lambda a: sum(ns for (_, path), ns in a.entries.items() if frames.UNSTAFFED_FRAME in path)
    )
    if abs(fixed.extra) < _CHANGED_WORK * abs(matrix.compare(lambda a: a.total_ns).extra):
        return []
    return [
        "The runs were time-limited. In the whole run's ledger, fixed costs such as start-up are "
        "spread over the work done, and so seem to change; a phase's ledger leaves them out."
    ]


def _sample_size_notes(base: Side, new: Side, throughput: list[Throughput]) -> list[str]:
    notes = []
    runs = timing_runs(base, new)
    if min(map(len, runs)) < 2:
        notes.append("One run on a side gives no intervals. Record with --repeat 5 for them.")
    if throughput and any(record.run.traced for side in runs for record in side):
        notes.append(
            "Without plain runs on both sides, throughput includes the probes' cost and nothing "
            "checks the ledger. --repeat makes plain runs."
        )
    boots = {record.boot for side in runs for record in side}
    if min(map(len, runs)) > 1 and len(boots) > 1 and not by_boot(*runs):
        notes.append("A side has only one boot, so variation from boot to boot is unmeasured.")
    figures = [row for row in throughput if row.headline]
    if unclear := [row for row in figures if row.runs_needed]:
        row = max(unclear, key=lambda row: abs(row.loss_pct))
        trial = "boots" if by_boot(*runs) else "runs"
        notes.append(f"About {row.runs_needed} {trial} a side would settle {row.name}.")
    if odd := [row.name for row in figures if row.base_outliers or row.new_outliers]:
        notes.append(
            f"Some runs are outliers in {listed(odd)}; they stay in the means. Other load or a "
            "cold cache can do that: see --prepare."
        )
    return notes


def unmeasured_thunks(base: Side, new: Side) -> list[str]:
    """The names of the running mechanisms whose thunks never show in samples."""
    active = {key for side in (base, new) if side.state for key in side.state.active}
    return [
        MECHANISMS[key].name
        for key in sorted(active)
        if not MECHANISMS[key].sampled and frames.THUNKS in MECHANISMS[key].buckets
    ]


def _unit_notes(base: Side, new: Side, throughput: list[Throughput]) -> list[str]:
    if shared_unit(base.usable + new.usable) != RUN_UNIT:
        return []
    wall = next((row for row in throughput if row.name == WALL_TIME), None)
    others = [row for row in throughput if row.headline and row is not wall and row.significant]
    if wall and others and abs(wall.loss_pct) < max(abs(row.loss_pct) for row in others) / 4:
        return [
            "The figures moved but the wall time hardly did, as when a run is time-limited. The "
            "ledger is per run; give the work done with --metric NAME:work=REGEX."
        ]
    return []
