"""The notes of each kind of result."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from kptiprof.analysis.cluster.silence import silent_probes
from kptiprof.analysis.render.prose.caveats import (
    account_notes,
    comparison_notes,
    profile_notes,
    side_notes,
)
from kptiprof.analysis.render.prose.clocks import clock_notes
from kptiprof.analysis.render.prose.phases import phase_notes
from kptiprof.analysis.render.prose.probes import silence_warning
from kptiprof.analysis.render.prose.tracing_cost import cost_notes
from kptiprof.analysis.results.comparison import Comparison
from kptiprof.analysis.results.means import MeansComparison
from kptiprof.analysis.results.overview import Overview
from kptiprof.analysis.results.profiles import ProfileComparison
from kptiprof.analysis.results.study import Study
from kptiprof.analysis.results.sweep.checks import uninvited
from kptiprof.analysis.results.sweep.costs import StateResult, SweepResult
from kptiprof.analysis.runs.differences import confounders
from kptiprof.analysis.state.names import names_of
from kptiprof.analysis.stats.welch import discoveries
from kptiprof.analysis.text import counted, listed
from kptiprof.tracer.recording.sweep_folder import Sweep

_MOST_NAMED = 3
_MANY_ROWS = 10


def overview_warning(overview: Overview) -> str:
    return silence_warning({"": silent_probes(overview.side.traced)})


def overview_notes(overview: Overview) -> list[str]:
    side = overview.side
    notes = clock_notes(side) + side_notes(side) + account_notes(overview.accounts)
    notes += cost_notes(overview.tracing_costs)
    notes += phase_notes(overview.splits)
    if overview.accounts and not side.traced:
        notes.append("No traced run succeeded, so the tables show the failed or partial ones.")
    return notes


def study_notes(study: Study) -> list[str]:
    notes = [f"{name} is left out. {problem}" for name, problem in study.refusals.items()]
    for side, other in ((study.base, "new"), (study.new, "base")):
        if alone := [each.name for each in study.configurations if not getattr(each, other)]:
            notes.append(f"Only {side.name} has {listed(alone)}.")
    return notes + _merged(study.comparisons, "configuration")


def _merged(comparisons: Mapping[str, Comparison], noun: str) -> list[str]:
    """A note that holds for only some of them says for which."""
    owners: dict[str, list[str]] = defaultdict(list)
    for name, comparison in comparisons.items():
        for note in comparison_notes(comparison):
            owners[note].append(name)
    return [
        note
        if len(own) == len(comparisons) or note.startswith(comparisons[own[0]].new.name + "/")
        else f"{listed(own) if len(own) <= _MOST_NAMED else counted(len(own), noun)}: {note}"
        for note, own in owners.items()
    ]


def sweep_notes(result: SweepResult) -> list[str]:
    notes = clock_notes(result)
    if not result.finished:
        notes.append("The sweep is unfinished. Run its command line again to carry on.")
    for each in (result.baseline, *result.states):
        notes += _state_notes(each, result.sweep)
    compared = {each.state.name: each.comparison for each in result.states if each.comparison}
    return list(dict.fromkeys(notes + _merged(compared, "state")))


def _state_notes(result: StateResult, sweep: Sweep) -> Iterator[str]:
    name = result.state.name
    if extra := uninvited(result.state, result.side):
        yield f"{name} also runs {names_of(extra)}."
    if result.comparison and result.comparison.phases and not result.ledger:
        yield (
            f"{name} has no cost per {result.unit}, as a run did not say how much work it did. "
            "`kptiprof diff` gives its cost per run."
        )
    if name in sweep.added_later:
        yield f"{name} was added later, so drift since the first rounds counts as its cost."
    if differs := listed([f"the {change.name}" for change in confounders(result.state_changes)]):
        yield (
            f"{name} also differs from the baseline in {differs}, which is part of its cost."
            if result.mechanisms
            else f"{name} changes no mitigation, only {differs}. Check its parameters' spelling."
        )


def profile_comparison_notes(result: ProfileComparison) -> list[str]:
    sampling = result.base.sampling
    notes = ["Totals compare only if each profile covers the same work, not the same time."]
    if not sampling.event:
        notes.append("These files do not name their event. Check that both sides used one.")
    if sampling.unit in ("samples", "counts"):
        notes.append("The files do not give their sampling rate. Check that both sides used one.")
    if result.ledger.ci is None:
        notes.append("One profile on a side gives no intervals. Import several files a side.")
    else:
        notes.append("Each path has its own 95% interval, so 1 in 20 may stand out by chance.")
    return list(dict.fromkeys(notes + profile_notes(result.base) + profile_notes(result.new)))


def means_notes(comparison: MeansComparison) -> list[str]:
    notes, rows = list(comparison.warnings), comparison.rows
    tested = [row.change.p_welch for row in rows if row.change.p_welch is not None]
    if len(tested) < len(rows):
        notes.append(
            f"{counted(len(rows) - len(tested), 'row')} cannot be tested: that takes a deviation "
            "and at least two runs on each side."
        )
    differ, stand = sum(bool(row.change.significant) for row in rows), discoveries(tested).sum()
    if len(tested) >= _MANY_ROWS and stand < differ:
        notes.append(
            f"Each row is tested by itself, so some may differ by chance: of the {differ} that "
            f"differ, {stand} would at a false-discovery rate of 5%."
        )
    if unknown := sum(row.row.higher_is_better is None for row in rows):
        notes.append(
            f"For {counted(unknown, 'row')}, neither unit nor name says which direction is better. "
            "Add a column `better` that holds higher or lower."
        )
    return notes
