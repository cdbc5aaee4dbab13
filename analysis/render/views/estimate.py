"""`kptiprof estimate`: the bounds on what the mitigations cost."""

from kptiprof.analysis.cluster.names import role_title
from kptiprof.analysis.render.blocks import Blocks, Heading, Items, Paragraph, Table, View
from kptiprof.analysis.render.prose.estimate import (
    estimate_notes,
    estimate_sentences,
    share_range,
    unseen_costs,
)
from kptiprof.analysis.render.scales import TimeScale
from kptiprof.analysis.render.views.parts import aside, describe_runs
from kptiprof.analysis.results.estimate.bounds import Bounds, Estimate
from kptiprof.analysis.results.estimate.prediction import Prediction
from kptiprof.analysis.state.names import names_of
from kptiprof.analysis.state.status import Status


def estimate_view(estimate: Estimate, prediction: Prediction | None) -> View:
    side = estimate.subject.side
    answer, more = estimate_sentences(estimate, prediction)
    unseen = Items("What this cannot see", list(unseen_costs(estimate)))
    return View(
        f"kptiprof estimate: {side.name}",
        [Paragraph(answer, "bold"), Paragraph(more), aside(f"{side.name}: {describe_runs(side)}")],
        {
            "Bounds": [
                *(_bounds(estimate) if estimate.mechanisms else ()),
                *_servers(estimate),
                unseen,
            ]
        },
        list(estimate_notes(estimate, prediction)),
    )


def _bounds(estimate: Estimate) -> Blocks:
    scale = TimeScale(estimate.subject.time_ns)
    yield Heading(f"Cost: {scale.unit} per {estimate.subject.unit}")
    table = Table(
        "mechanism", ">likely", ">share of the time", ">at least", ">at most", ">in own code"
    )

    def cells(bounds: Bounds) -> list[str]:
        likely = f"{scale(bounds.lower_ns)} to {scale(bounds.upper_ns)}"
        limits = map(scale, (bounds.floor_ns, bounds.ceiling_ns, bounds.own_code_ns))
        return [likely, share_range(bounds.lower_pct, bounds.upper_pct), *limits]

    for each in estimate.mechanisms:
        table.add(each.name + " (if on)" * (each.status == Status.UNKNOWN), *cells(each))
    table.add("together", *cells(estimate.total), style="bold")
    yield table
    yield aside(
        "Mechanisms share places, so the rows do not add up. `at least` and `at most` hold on any "
        "CPU. `in own code` is the most that a mechanism's own instructions took."
    )


def _servers(estimate: Estimate) -> Blocks:
    if not estimate.servers:
        return
    scale = TimeScale(max(each.cpu_ns for each in estimate.servers.roles))
    table = Table("role", ">CPU time", ">likely", ">share of it", "running")
    for each in estimate.servers.roles:
        table.add(
            role_title(each.role),
            scale(each.cpu_ns),
            f"{scale(each.lower_ns)} to {scale(each.upper_ns)}",
            share_range(each.lower_pct, each.upper_pct),
            names_of(each.mechanisms) or "none",
        )
    yield from (Heading(f"Cost on the servers: {scale.unit} per RPC"), table)
