"""The answer of a sweep of several workloads."""

from kptiprof.analysis.render.prose.clocks import clock_remark
from kptiprof.analysis.render.prose.probes import silence_warning
from kptiprof.analysis.render.prose.results import sweep_notes
from kptiprof.analysis.render.prose.verdict import movement
from kptiprof.analysis.results.sweep.workloads import WorkloadCost, WorkloadsResult
from kptiprof.analysis.state.names import names_of
from kptiprof.analysis.text import listed
from kptiprof.analysis.verdict.model import UNCHANGED_PCT


def workloads_sentences(result: WorkloadsResult) -> list[str]:
    """A warning that may be empty, the answer, then the workloads that lost nothing."""
    verdicts = [(e.workload, e.result.verdict) for e in result.costs if e.result.verdict]
    silent = {name: own for _, verdict in verdicts for name, own in verdict.silent.items()}
    worst, more = next(iter(result.losses), None), []
    if worst and worst.figure:
        answer = f"The clearest loss is that of {worst.workload}, under {worst.result.state.name}: "
        answer += f"{movement(worst.figure)}."
    elif verdicts:
        answer = f"No state is measurably slower than {result.first.baseline.state.name}."
    else:
        answer = "No state could be measured."
    losers = {each.workload for each in result.losses}
    unknown = {name for name, verdict in verdicts if verdict.throughput != "unchanged"} - losers
    spared = {name for name, _ in verdicts} - losers - unknown
    if names := listed([name for name in result.sweeps if name in spared]):
        more.append(f"No state costs {names} more than {UNCHANGED_PCT:g}%.")
    if names := listed([name for name in result.sweeps if name in unknown]):
        more.append(f"For {names} it takes more runs to tell.")
    if failed := [each.state.name for each in result.first.ineffective]:
        more.append(f"{listed(failed)} did not take effect.")
    more.append(clock_remark(result.first))
    return [silence_warning(silent), answer, " ".join(filter(None, more))]


def cause_of(cost: WorkloadCost) -> str:
    """In a few words. A mitigation's own code can show before the throughput does."""
    if not (verdict := cost.result.verdict) or not (cost.slower or verdict.findings):
        return ""
    if not verdict.mitigations or verdict.sign < 0:
        return "not certain" * bool(cost.slower)
    return "likely " * verdict.only_likely + names_of(verdict.mitigations)


def workloads_notes(result: WorkloadsResult) -> list[str]:
    """A note that holds for only some of the workloads names them."""
    holders: dict[str, list[str]] = {}
    for name, sweep in result.sweeps.items():
        for note in sweep_notes(sweep):
            holders.setdefault(note, []).append(name)
    notes = [
        note if len(names) == len(result.sweeps) else f"{listed(names)}: {note}"
        for note, names in holders.items()
    ]
    return notes + [f"{listed(result.not_run)}: no run of the baseline yet."] * bool(result.not_run)
