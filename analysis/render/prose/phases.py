"""Why a phase has no ledger, and what to doubt in one that has."""

from kptiprof.analysis.runs.phases.runs import Obstacle
from kptiprof.analysis.runs.phases.split import SplitPhase
from kptiprof.analysis.runs.spans import WHOLE_RUN
from kptiprof.analysis.text import duration, listed
from kptiprof.tracer.errors import KptiprofError

_SLICES_WANTED = 8
_SLICE_CHOICES_MS = (50, 20, 10, 5)
_COUNT_TOLERANCE = 0.02
OBSTACLES = {
    Obstacle.NOT_SEEN: "the traced syscalls do not match the benchmark's operations, and its "
    "output does not say when they ran. The ranks may have run on other nodes, or used an API "
    "without syscalls",
    Obstacle.NO_JOBS: "fio's groups could not be matched to its processes, as when only some run "
    "together",
    Obstacle.TOO_SHORT: "too short",
    Obstacle.NO_SLICES: "this back end does not measure change over time",
    Obstacle.NO_SAMPLES: "a run has no samples",
}


def find_phase(phases: list[SplitPhase], name: str) -> SplitPhase:
    """A phase that has a ledger, or an error that says why there is none."""
    phase = next((phase for phase in phases if phase.name == name), None)
    if phase is None:
        known = ", ".join([WHOLE_RUN, *(phase.name for phase in phases)])
        raise KptiprofError(f"There is no phase called {name}.", f"The phases are: {known}.")
    if not phase.has_slices:
        why = phase_notes([phase]) or [f"No ledger for {name}: a side has no traced run."]
        raise KptiprofError(why[0], "Without --phase, the whole run is shown.")
    return phase


def phase_notes(phases: list[SplitPhase]) -> list[str]:
    blocked: dict[Obstacle, list[SplitPhase]] = {}
    for phase in phases:
        if phase.obstacle:
            blocked.setdefault(phase.obstacle, []).append(phase)
    notes = [
        f"No ledger for {_names(own)}: "
        f"{_too_short(own) if why is Obstacle.TOO_SHORT else OBSTACLES[why]}."
        for why, own in blocked.items()
    ]
    if off := [phase for phase in phases if phase.has_slices and _is_miscounted(phase)]:
        notes.append(
            f"The traced operations of {_names(off)} differ from the benchmark's count by more "
            f"than {_COUNT_TOLERANCE:.0%}: other I/O ran at the same time or just beside it."
        )
    if any(p.has_slices and not each.all_nodes_traced for p in phases for each in p.extents):
        notes.append("The phases' ledgers and traced counts cover only the traced nodes' ranks.")
    return notes


def _is_miscounted(phase: SplitPhase) -> bool:
    return any(abs(extent.count_error or 0.0) > _COUNT_TOLERANCE for extent in phase.extents)


def _names(phases: list[SplitPhase]) -> str:
    names = [phase.name for phase in phases]
    return listed(names if len(names) <= 4 else [*names[:3], f"{len(names) - 3} more phases"])


def _too_short(phases: list[SplitPhase]) -> str:
    slice_ns = max(phase.slice_ns for phase in phases)
    shortest_ms = min(_iteration_ms(phase) for phase in phases)
    fitting = [ms for ms in _SLICE_CHOICES_MS if ms * _SLICES_WANTED <= shortest_ms]
    finer = [ms for ms in fitting if ms * 1e6 < 0.9 * slice_ns]
    advice = f", or record with --slice-ms {finer[0]}" if finer else ""
    return (
        f"too short to tell from the neighbouring work in time slices of {duration(slice_ns)}. "
        f"Run for longer{advice}"
    )


def _iteration_ms(phase: SplitPhase) -> float:
    record = phase.spans[0][0].record
    iterations = max(float(result.parameters.get("iterations", 1)) for result in record.results)
    return min(extent.seconds for extent in phase.extents) * 1e3 / iterations
