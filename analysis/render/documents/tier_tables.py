"""The tiers' figures as flat rows, for the API and for CSV and Markdown."""

from collections.abc import Iterator
from typing import Any

from kptiprof.analysis.cluster.compare import TierLedger
from kptiprof.analysis.cluster.crosscheck import CounterCheck
from kptiprof.analysis.cluster.functions import FunctionRow
from kptiprof.analysis.cluster.summary import RPC_FIGURES, TierBreakdown

Row = dict[str, Any]
# A table's title, its columns, and its rows.
Table = tuple[str, str, list[Row]]

CHANGE = "base_ns new_ns extra_ns ci_ns_low ci_ns_high significant"
_JOB = "job tier is_workload is_housekeeping count handling_ns"


def ledger_tables(ledger: TierLedger) -> Iterator[Table]:
    yield "tiers", f"name {CHANGE}", list(map(vars, ledger.tiers))
    yield "tier_parts", f"tier name {CHANGE}", list(map(vars, ledger.parts))
    yield "wait", f"name {CHANGE}", list(map(vars, ledger.wait))
    figures = [
        vars(rpc) | vars(change) | {"figure": figure}
        for rpc in ledger.rpcs
        for figure, change in ({"wait": rpc.wait} | rpc.per_rpc).items()
    ]
    yield "rpcs", f"tier name base_per_unit new_per_unit figure {CHANGE}", figures
    paths = [vars(rpc) | vars(path) for rpc in ledger.rpcs for path in rpc.paths]
    yield "server_paths", f"tier name frames {CHANGE}", paths
    yield "layers", f"name tier {CHANGE}", list(map(vars, ledger.layers))
    yield "helpers", f"name tier {CHANGE}", list(map(vars, ledger.helpers))
    yield "helper_waits", f"name threads tier {CHANGE}", list(map(vars, ledger.helper_waits))
    sides = (("base", ledger.base_jobs), ("new", ledger.new_jobs))
    yield "jobs", f"side {_JOB}", [vars(job) | {"side": s} for s, jobs in sides for job in jobs]


def breakdown_tables(tiers: TierBreakdown) -> Iterator[Table]:
    yield "tier_parts", "tier name ns", tiers.parts
    figures = " ".join(f"{name}_ns" for name in RPC_FIGURES)
    yield "rpcs", f"tier name count wait_ns {figures}", tiers.rpcs
    paths = [rpc | path for rpc in tiers.rpcs for path in rpc["paths"]]
    yield "server_paths", "tier name frames self_ns", paths
    yield "layers", "name tier cpu_ns", tiers.layers
    yield "helpers", "name tier threads cpu_ns runnable_ns wakeups", tiers.helpers
    yield "helper_waits", "name threads tier ns", tiers.helper_waits
    yield "jobs", _JOB, list(map(vars, tiers.jobs))


def function_tables(functions: list[FunctionRow], checks: list[CounterCheck]) -> Iterator[Table]:
    if not functions:
        return
    figures = "count returns total_ns self_ns blocked_ns p50_ns p99_ns"
    yield "functions", f"name module layer mechanism {figures}", list(map(vars, functions))
    calls = [vars(each) | vars(call) for each in functions for call in each.calls]
    yield "function_calls", "name module frames role syscall count total_ns self_ns", calls
    yield "counter_checks", "function counter probed counted agrees", list(map(vars, checks))
