"""The probed functions of a side: counts, times and callers."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

import pandas as pd

from kptiprof.analysis.cluster.callers import Caller, sampled_callers
from kptiprof.analysis.cluster.crosscheck import counted_calls
from kptiprof.analysis.cluster.silence import SAMPLER, SHED, silent_probes
from kptiprof.analysis.runs.spans import Span
from kptiprof.analysis.runs.sums import run_table
from kptiprof.analysis.stacks.frames import Frames
from kptiprof.analysis.stacks.places import places_of
from kptiprof.analysis.stats.histogram import bin_rows, quantile_ns

BY_COUNTER = "counter"
_FUNCTION = ["function", "module"]
_TIMES = ["total_ns", "self_ns", "blocked_ns"]


@dataclass(frozen=True, kw_only=True)
class CallRow:
    """The calls under one chain of probed callers, by one role, during one syscall."""

    frames: Frames
    role: str
    syscall: str
    count: float
    total_ns: float | None
    self_ns: float | None


@dataclass(frozen=True, kw_only=True)
class FunctionRow:
    """Means per traced run. A time is None if no call was seen to return.

    `total_ns` counts a call within another call of the same function once. `self_ns` leaves out
    probed callees only.
    """

    name: str
    module: str
    layer: str | None
    mechanism: str
    count: float | None = None  # None where its probe never fired, though it had cause to
    returns: float | None = None
    total_ns: float | None = None
    self_ns: float | None = None
    blocked_ns: float | None = None
    p50_ns: float | None = None
    p99_ns: float | None = None
    latency: list[dict[str, float]] = field(default_factory=list)
    calls: list[CallRow] = field(default_factory=list)
    callers: list[Caller] = field(default_factory=list)
    in_a_pack: bool = True  # or else it was asked for with --probe


def function_rows(spans: list[Span]) -> list[FunctionRow]:
    """Every function that was probed, called or not."""
    mechanisms = {
        (point.function, point.module): point.mechanism
        for span in spans
        for capture in span.record.run.captures
        for point in capture.points
        if point.mechanism
    }
    if not mechanisms:
        return []
    catalog = places_of(spans[0].record.recording).catalog
    calls = pd.concat(map(_calls, spans))
    by_function = dict(list(calls.groupby(_FUNCTION)))
    latency = pd.concat(run_table(span.record, "function_latency") for span in spans)
    histograms: dict[tuple[str, str], dict[int, float]] = defaultdict(dict)
    for (*key, log2_ns), count in latency.groupby([*_FUNCTION, "log2_ns"])["count"].sum().items():
        histograms[key[0], key[1]][log2_ns] = count / len(spans)
    callers = sampled_callers((span.record for span in spans), {name for name, _ in mechanisms})
    in_packs = {point.function for pack in catalog.packs.values() for point in pack.points}
    rows = []
    for (name, module), mechanism in mechanisms.items():
        own, bins = by_function.get((name, module), calls[:0]), histograms[name, module]
        outermost = own[~own["is_reentry"].astype(bool)]
        is_known = bool(own["returns"].sum()) or not own["entries"].sum()
        rows.append(
            FunctionRow(
                name=name,
                module=module,
                layer=catalog.layer_of(name, module),
                mechanism=mechanism,
                count=_mean(own["entries"], spans),
                returns=_mean(own["returns"], spans),
                total_ns=_mean(outermost["total_ns"], spans) if is_known else None,
                self_ns=_mean(own["self_ns"], spans) if is_known else None,
                blocked_ns=_mean(outermost["blocked_ns"], spans) if is_known else None,
                p50_ns=quantile_ns(bins, 0.5),
                p99_ns=quantile_ns(bins, 0.99),
                latency=bin_rows(bins),
                calls=_call_rows(own, len(spans)),
                callers=callers.get(name, []),
                in_a_pack=name in in_packs,
            )
        )
    if silent := {each.probe for each in silent_probes(s.record for s in spans)} - {SAMPLER}:
        rows = [_withheld(row, row.name in silent or SHED in silent) for row in rows]
    rows += _from_counters(spans, {name for name, _ in mechanisms})
    return sorted(rows, key=lambda row: (-(row.total_ns or 0), -(row.count or 0), row.name))


def _from_counters(spans: list[Span], probed: set[str]) -> list[FunctionRow]:
    """Those that are too hot to probe by default, and that the file system counts anyway."""
    packs = places_of(spans[0].record.recording).catalog.packs.values()
    points = {point.function: point for pack in packs for point in pack.points}
    counts = counted_calls(span.record for span in spans)
    callers = sampled_callers((span.record for span in spans), set(+counts) - probed)
    return [
        FunctionRow(
            name=name,
            module=points[name].module,
            layer=points[name].layer,
            mechanism=BY_COUNTER,
            count=count / len(spans),
            callers=callers.get(name, []),
        )
        for name, count in counts.items()
        if count and name in points.keys() - probed
    ]


def _withheld(row: FunctionRow, is_silent: bool) -> FunctionRow:
    """Any function's self time may hold that of a callee whose probe never fired."""
    if not is_silent:
        return replace(row, self_ns=None, calls=[replace(each, self_ns=None) for each in row.calls])
    return FunctionRow(name=row.name, module=row.module, layer=row.layer, mechanism=row.mechanism)


def _mean(column: pd.Series, spans: list[Span]) -> float:
    mean = float(column.sum()) / len(spans)
    return int(mean) if mean.is_integer() else mean


def _calls(span: Span) -> pd.DataFrame:
    places, pool = places_of(span.record.recording), span.record.pool
    key = ["node", *_FUNCTION, "stack", "kind", "thread_class", "syscall"]
    rows = run_table(span.record, "functions").groupby(key)[["entries", "returns", *_TIMES]].sum()
    rows = rows.reset_index()
    # Where not every call was timed, those that were stand for the rest.
    clients = set(pool.clients)
    holders = {node: first for first, nodes in pool.crowds.items() for node in nodes}
    partly_timed = [
        pool.home if capture.node in clients else holders.get(capture.node, capture.node)
        for capture in span.record.run.captures
        if "turns" in capture.fallbacks
        or any(map(capture.lost.get, ("function_returns", "return_probes")))
    ]
    totals = rows.groupby(["node", *_FUNCTION])[["entries", "returns"]].transform("sum")
    stands_for = totals["entries"] / totals["returns"].clip(lower=1)
    rows[_TIMES] = rows[_TIMES].mul(stands_for.where(rows["node"].isin(partly_timed), 1.0), axis=0)
    # And a call that was only counted has no known callers.
    timed = rows["returns"] * stands_for
    is_spread = rows["node"].isin(partly_timed) & (totals["returns"] > 0)
    paths = [places.stacks[stack] for stack in rows["stack"]]
    return rows.assign(
        count=timed.where(is_spread, rows["entries"]),
        frames=pd.Series(paths, dtype=object),
        is_reentry=[bool(path) and path[-1] in path[:-1] for path in paths],
        role=[
            places.role(*each)[0] for each in zip(rows["kind"], rows["thread_class"], strict=True)
        ],
    )


def _call_rows(rows: pd.DataFrame, runs: int) -> list[CallRow]:
    columns = ["count", "returns", "total_ns", "self_ns"]
    means = rows.groupby(["frames", "role", "syscall"], sort=False)[columns].sum() / runs
    return [
        CallRow(
            frames=path,
            role=role,
            syscall=syscall,
            count=row["count"],
            total_ns=row["total_ns"] if row["returns"] else None,
            self_ns=row["self_ns"] if row["returns"] else None,
        )
        for (path, role, syscall), row in means.sort_values("total_ns", ascending=False).iterrows()
        if row["count"] or row["returns"]
    ]
