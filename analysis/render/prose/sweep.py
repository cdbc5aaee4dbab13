"""A sweep's answer, from the verdicts on its states."""

from operator import attrgetter

from kptiprof.analysis.render.prose.clocks import clock_remark
from kptiprof.analysis.render.prose.probes import silence_warning
from kptiprof.analysis.render.prose.verdict import movement
from kptiprof.analysis.results.sweep.additivity import Additivity
from kptiprof.analysis.results.sweep.costs import StateResult, SweepResult
from kptiprof.analysis.state.names import names_of
from kptiprof.analysis.stats.delta import Delta
from kptiprof.analysis.text import duration, listed


def sweep_sentences(result: SweepResult) -> list[str]:
    """A warning that may be empty, the answer, then what it rests on."""
    verdicts = [each.verdict for each in result.states if each.verdict]
    silent = {name: own for verdict in verdicts for name, own in verdict.silent.items()}
    base, state, more = result.baseline.state.name, result.dearest, []
    if state:
        subject = state.state.name + f" ({names_of(state.mechanisms)})" * bool(state.mechanisms)
        figure = max((row for row in state.figures if row.significant), key=attrgetter("loss_pct"))
        answer = f"{subject} is slower than {base}: {movement(figure)}."
        more.append(_whole_run(result, state))
    elif not verdicts:
        answer = "No state could be measured."
    elif all(verdict.slower is None for verdict in verdicts):
        answer = "There are too few runs to show a cost."
    else:
        answer = f"No measured state is measurably slower than {base}."
    if failed := [each.state.name for each in result.ineffective]:
        more.append(f"{listed(failed)} did not take effect.")
    more.append(clock_remark(result))
    return [silence_warning(silent), answer, " ".join(filter(None, more))]


def _whole_run(result: SweepResult, state: StateResult) -> str:
    ledger = state.ledger
    if not (ledger and ledger.significant and ledger.extra > 0):
        return "The runs' time alone does not show it." * bool(ledger)
    return (
        f"Over the whole run it adds {duration(ledger.extra)} per {ledger.unit} to the "
        f"{duration(ledger.base)} of {result.baseline.state.name}"
        f"{', the most of any single state' * result.costs_most(state)}."
    )


def sum_sentence(sums: Additivity) -> str:
    def amount_of(change: Delta) -> str:
        ends = " to ".join(duration(end, True) for end in change.ci or ())
        return duration(change.extra, True) + f" ({ends})" * bool(ends)

    remark = ", which is within noise" * (sums.gap.significant is False)
    if sums.only_in_whole:
        remark += f". Only {sums.whole} has {names_of(sums.only_in_whole)}"
    elif sums.gap.significant:
        remark = ", so the costs " + ("compound" if sums.gap.extra > 0 else "overlap")
    return (
        f"The parts ({', '.join(sums.parts)}) add up to {amount_of(sums.of_parts)}. {sums.whole} "
        f"differs from that by {amount_of(sums.gap)}{remark}."
    )
