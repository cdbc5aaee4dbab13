"""An estimate on a terminal, and as a JSON document."""

from typing import Any

from rich.console import Console

from kptiprof.analysis.render.formats.terminal import (
    add_row,
    heading,
    make_table,
    plain,
    print_notes,
)
from kptiprof.analysis.render.views.parts import TimeScale, describe_runs
from kptiprof.analysis.results.comparison import describe_side
from kptiprof.analysis.results.estimate.bounds import Bounds, Estimate
from kptiprof.analysis.results.estimate.places import lands_in
from kptiprof.analysis.results.estimate.prediction import Prediction
from kptiprof.analysis.stacks.frames import ENTRY_EXIT
from kptiprof.analysis.state import Status
from kptiprof.analysis.text import duration, percent
from kptiprof.analysis.verdict.cause import names_of

_ALMOST_ALL_PCT = 95.0


def _share(pct: float) -> str:
    return percent(pct, signed=False)


def summary(estimate: Estimate, prediction: Prediction | None) -> str:
    subject, total = estimate.subject, estimate.total
    if not estimate.mechanisms:
        return "No mitigation that a recording can bound was running."
    text = (
        f"The mitigations take between {_share(total.lower_pct)} and {_share(total.upper_pct)} of "
        f"this workload's time: {duration(total.lower_ns)} to {duration(total.upper_ns)} of the "
        f"{duration(subject.time_ns)} per {subject.unit}."
    )
    if prediction:
        text += f" From the sweep, the prediction for {names_of(prediction.mechanisms)} is "
        text += f"{_share(prediction.loss_pct)}, or {duration(prediction.extra_ns)}"
        if prediction.interval_pct:
            text += f" (interval {' to '.join(map(_share, prediction.interval_pct))})"
        text += "." if prediction.significant else ", but the sweep's cost may be only noise."
    elif total.upper_pct > _ALMOST_ALL_PCT:
        text += " They can slow nearly all the code that it runs, so only a sweep can say more."
    return text + " These are an emulator's timings." * subject.host.emulated


def _notes(estimate: Estimate, prediction: Prediction | None) -> list[str]:
    notes = list(estimate.notes)
    if estimate.total.lower_ns > sum(each.lower_ns for each in estimate.mechanisms):
        sharing = [each.key for each in estimate.mechanisms if lands_in(each.key, ENTRY_EXIT)]
        notes.append(
            f"The lower bound is paid on entering and leaving the kernel, by {names_of(sharing)} "
            "together. Only a sweep can divide it."
        )
    if estimate.cpu_lower_ns > estimate.total.lower_ns:
        notes.append(
            f"They still take at least {duration(estimate.cpu_lower_ns)} of CPU time per "
            f"{estimate.subject.unit} in a working thread."
        )
    if prediction and prediction.not_covered:
        notes.append(
            f"The prediction leaves out {names_of(prediction.not_covered)}, which the sweep's "
            f"baseline, {prediction.baseline}, has too."
        )
    return notes


def estimate_document(estimate: Estimate, prediction: Prediction | None) -> dict[str, Any]:
    subject = estimate.subject
    return {
        "summary": summary(estimate, prediction),
        **describe_side(subject.side),
        "unit": subject.unit,
        "time_ns": subject.time_ns,
        **vars(estimate.total),
        "cpu_lower_ns": estimate.cpu_lower_ns,
        "mechanisms": estimate.mechanisms,
        "prediction": prediction,
        "unseen": estimate.unseen,
        "notes": _notes(estimate, prediction),
    }


def print_estimate(console: Console, estimate: Estimate, prediction: Prediction | None) -> None:
    subject = estimate.subject
    console.print(plain(summary(estimate, prediction), "bold"))
    console.print()
    console.print(plain(f"{subject.side.name}: {describe_runs(subject.side)}", "dim"))
    if estimate.mechanisms:
        _print_bounds(console, estimate)
    print_notes(console, estimate.unseen, "What this cannot see")
    print_notes(console, _notes(estimate, prediction))


def _print_bounds(console: Console, estimate: Estimate) -> None:
    scale = TimeScale(estimate.subject.time_ns)
    heading(console, f"Bounds: {scale.unit} per {estimate.subject.unit}")
    table = make_table("mechanism", ">at least", ">at most", ">in own code", ">share of the time")

    def row(name: str, bounds: Bounds, style: str = "") -> None:
        times = map(scale, (bounds.lower_ns, bounds.upper_ns, bounds.own_code_ns))
        shares = f"{_share(bounds.lower_pct)} to {_share(bounds.upper_pct)}"
        add_row(table, name, *times, shares, style=style)

    for each in estimate.mechanisms:
        row(each.name + " (if on)" * (each.status == Status.UNKNOWN), each)
    row("together", estimate.total, "bold")
    console.print(table)
    console.print(
        plain(
            "Mechanisms share places, so the rows do not add up. `in own code` is the most that "
            "a mechanism's own instructions took, without the code that it slows.",
            "dim",
        )
    )
