"""Says what tracing cost, what a budget shed, and when the cost is large beside a loss."""

from collections.abc import Sequence

from kptiprof.analysis.cluster import names
from kptiprof.analysis.cluster.tracing_cost import TracingCost
from kptiprof.analysis.text import listed

_SHED = {
    "functions": "detached the function probes",
    "syscalls": "counted syscalls only in brief windows",
    "scheduler": "polled the threads",
    "slices": "lengthened the slices",
    "samples": "sampled less often",
}


def _node(cost: TracingCost) -> str:
    return "+".join(map(names.role_title, cost.role.split("+")))


def _cost(cost: TracingCost) -> str:
    own = f" (the collector {cost.collector_pct:.1f}% of a core)" if cost.collector_pct else ""
    return f"{cost.cost_pct:.1f}% on the {_node(cost)}{own}"


def cost_notes(costs: Sequence[TracingCost], loss_pct: float | None = None) -> list[str]:
    if not costs:
        return []
    note = f"Tracing added CPU time: {listed(list(map(_cost, costs)))}."
    if loss_pct and max(each.cost_pct for each in costs) > abs(loss_pct):
        note += (
            " That is more than the change being explained. It is taken out of the ledger, but "
            "only as well as it was calibrated; --light or --budget makes it smaller."
        )
    return [note, *filter(None, map(_budget_note, costs))]


def _budget_note(cost: TracingCost) -> str:
    if not (cost.shed or cost.is_over_budget):
        return ""
    done = listed([_SHED.get(what, f"shed {what}") for what in cost.shed]) or "shed nothing"
    outcome = " It still went over, as it can in a short run." * cost.is_over_budget
    return f"For a budget of {cost.budget_pct:g}%, the {_node(cost)}'s collector {done}.{outcome}"
