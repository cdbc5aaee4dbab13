"""Presents the nodes that ran the workload as one, so that one ledger covers all its ranks.

Their rows get one node number and the time slices of that node. Servers keep their own.
In a large cluster some nodes were summed as they were packed: a crowd goes by its first node.
"""

from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kptiprof.analysis.runs.crowds import Integers, crowds_of, positions_in, threads_in, with_node
from kptiprof.analysis.runs.windows import ESTIMATED_TABLES, Windows
from kptiprof.analysis.stacks.samples import Samples
from kptiprof.tracer.recording.archive import Recording
from kptiprof.tracer.recording.manifest import Capture
from kptiprof.tracer.recording.nodes import CLIENT
from kptiprof.tracer.recording.tables import SCHEMAS

# The tables without a thread, whose rows merge, and the columns that then add up.
_AMOUNTS = {
    "syscalls": "count errors bytes timed total_ns",
    "syscall_latency": "count",
    "functions": "entries returns total_ns self_ns blocked_ns",
    "function_latency": "count",
    "rpcs": "count total_ns client_ns waited_ns queued queue_ns",
    "handlers": "count total_ns queue_ns cpu_ns runnable_ns switches kprobe_hits fentry_hits",
    "rpc_latency": "count",
}
_MOST_ROWS_KEPT = 100_000


class PooledRun:
    def __init__(self, recording: Recording, index: int) -> None:
        self._recording, self._index = recording, index
        self._run = recording.manifest.runs[index]
        self._run_ns = (self._run.wall_s or 0.0) * 1e9
        self._tables: dict[str, pd.DataFrame] = {}
        self._small: dict[str, pd.DataFrame] = {}

    @cached_property
    def crowds(self) -> dict[int, list[int]]:
        return crowds_of(self._run)

    @cached_property
    def with_rows(self) -> list[Capture]:
        """The captures of whole nodes, and of the first of each crowd."""
        return [capture for capture in self._run.captures if capture.has_rows]

    def nodes_in(self, node: int) -> list[int]:
        """Those that the rows of this one stand for."""
        return self.crowds.get(node) or [node]

    @cached_property
    def busy(self) -> set[int]:
        """The nodes on which the workload was seen."""
        threads = self.rows("threads")
        seen = threads["node"].filter(pc.equal(threads["kind"], "workload")).unique()
        return {node for first in seen.to_pylist() for node in self.nodes_in(first)}

    @property
    def missed_the_job(self) -> bool:
        """The command ran, but none of the nodes saw it."""
        manifest = self._recording.manifest
        return bool(manifest.command) and len(manifest.nodes) > 1 and not self.busy

    @cached_property
    def clients(self) -> list[int]:
        """The nodes that ran the workload, else those named as clients, else the first traced."""
        traced = [capture.node for capture in self._run.captures]
        if len(traced) < 2:
            return traced or [0]
        nodes = self._recording.manifest.nodes
        named = {at for at, node in enumerate(nodes) if CLIENT in node.roles}
        return [node for node in traced if node in (self.busy or named)] or traced[:1]

    @cached_property
    def home(self) -> int:
        """The node that stands for all the clients: one whose slices cover the whole run."""
        if len(self.clients) == 1:
            return self.clients[0]
        own = self._slices[self._slices["node"].isin(self.clients)]
        covered = own["end_ns"].clip(0, self._run_ns) - own["start_ns"].clip(0, self._run_ns)
        return int(covered.groupby(own["node"]).sum().idxmax()) if len(own) else self.clients[0]

    def table(self, name: str) -> pd.DataFrame:
        """The clients' rows. Shared: do not change it."""
        if name not in self._tables:
            rows = self.everywhere(name)
            at_home = rows["node"].to_numpy() == self.home
            self._tables[name] = rows if at_home.all() else rows[at_home].reset_index(drop=True)
        return self._tables[name]

    def everywhere(self, name: str) -> pd.DataFrame:
        """The clients' rows and the servers'. A row about a thread names its true node, `host`.

        A row of `threads` says how many `threads` it stands for.
        """
        if name == "slices":
            return self._pooled_slices
        if (rows := self._small.get(name)) is None:
            rows = self._everywhere(name)
            if len(rows) <= _MOST_ROWS_KEPT:
                self._small[name] = rows
        return rows.copy(deep=False)

    def _everywhere(self, name: str) -> pd.DataFrame:
        rows = self.rows(name)
        if name == "threads":
            rows = rows.append_column(
                "threads", pa.array(threads_in(self._recording, self._index, rows))
            )
        rows = self._pooled(rows)
        if name in _AMOUNTS and len(self.clients) > 1:
            rows = _merged(rows, _AMOUNTS[name].split())
        kinds = {field.name: field.type for field in SCHEMAS[name]}
        plain = pa.schema(each.with_type(kinds.get(each.name, each.type)) for each in rows.schema)
        return (rows if plain == rows.schema else rows.cast(plain)).to_pandas(use_threads=False)

    @cached_property
    def threads(self) -> pd.DataFrame:
        """Those of all the nodes, each once. Shared: do not change it."""
        return self.everywhere("threads").drop_duplicates(["node", "thread"])

    def of_each_node(self, name: str) -> pd.DataFrame:
        """A table that a crowd's nodes keep for themselves. Shared: do not change it."""
        if name not in self._tables:
            rows = self.rows(name).cast(SCHEMAS[name]).to_pandas(use_threads=False)
            if "thread" in rows:  # as the pooled tables number them
                firsts = {node: first for first, nodes in self.crowds.items() for node in nodes}
                holders = rows["node"].map(firsts).fillna(-1).to_numpy(np.int64)
                rows["thread"] = with_node(
                    holders * (len(self.clients) > 1), rows["thread"].to_numpy()
                )
            self._tables[name] = rows
        return self._tables[name]

    @cached_property
    def samples(self) -> Samples:
        return Samples(self.rows("samples"), self._pooled)

    @cached_property
    def windows(self) -> Windows | None:
        """None where every syscall was counted."""
        is_light = any(capture.light for capture in self._run.captures)
        return Windows(self._recording, self._index) if is_light else None

    def rows(self, name: str) -> pa.Table:
        """Those of every node, not pooled."""
        if name in ESTIMATED_TABLES and self.windows:
            rows = self.windows.estimated(name)
        else:
            rows = self._recording.rows_of_run(name, self._index)
        if name in _AMOUNTS and len(self._outside):
            slices = with_node(rows["node"].to_numpy(), rows["slice"].to_numpy())
            return rows.filter(~np.isin(slices, self._outside))
        return rows

    @cached_property
    def _outside(self) -> Integers:
        """The slices in which a whole machine worked on while others attached or detached."""
        machines = [capture.node for capture in self.with_rows if capture.scope == "machine"]
        if not (machines and self._run_ns):
            return np.zeros(0, np.int64)
        slices = self._slices[self._slices["node"].isin(machines)]
        slices = slices[(slices["end_ns"] <= 0) | (slices["start_ns"] >= self._run_ns)]
        return with_node(slices["node"].to_numpy(), slices["slice"].to_numpy())

    def _pooled(self, rows: pa.Table) -> pa.Table:
        if "thread" in rows.column_names:
            rows = rows.append_column("host", rows["node"])
        if len(self.clients) == 1:
            return rows
        nodes = rows["node"].to_numpy()
        is_client = np.isin(nodes, self.clients)
        columns = {"node": np.where(is_client, self.home, nodes)}
        for name in {"thread", "waker"}.intersection(rows.column_names):
            columns[name] = with_node(nodes, rows[name].to_numpy())
        if "slice" in rows.column_names:
            known, slots = self._slots
            own = rows["slice"].to_numpy()
            moved = np.append(slots, -1)[known.get_indexer(with_node(nodes, own))]
            columns["slice"] = np.where(is_client, moved, own)
        for name, values in columns.items():
            rows = rows.set_column(rows.column_names.index(name), name, pa.array(values))
        return rows

    @cached_property
    def _slices(self) -> pd.DataFrame:
        return self.rows("slices").to_pandas(use_threads=False).drop_duplicates(["node", "slice"])

    @cached_property
    def _slots(self) -> tuple[pd.Index, Integers]:
        """Each node's slice, and the slice of `home` that holds the middle of it."""
        slices = self._slices
        grid = slices[slices["node"] == self.home].sort_values("end_ns")
        start, end = (
            slices[edge].to_numpy().clip(0, self._run_ns) for edge in ("start_ns", "end_ns")
        )
        found = np.searchsorted(grid["end_ns"].to_numpy(), (start + end) / 2)
        slots = np.append(grid["slice"].to_numpy(), -1)[found.clip(max=len(grid) - 1)]
        keys = with_node(slices["node"].to_numpy(), slices["slice"].to_numpy())
        # One that lies wholly outside the run holds none of it.
        return pd.Index(keys), np.where(end > start, slots, -1)

    @cached_property
    def _pooled_slices(self) -> pd.DataFrame:
        """A slice holds what happened from `earliest_ns` to `latest_ns` on one node or another."""
        slices = self._slices
        slices = slices.assign(earliest_ns=slices["start_ns"], latest_ns=slices["end_ns"])
        if self.crowds:
            reach = self.rows("crowd_slices")
            at = positions_in(reach, pa.Table.from_pandas(slices), "slice")
            for ours, theirs in (("earliest_ns", "start_ns"), ("latest_ns", "end_ns")):
                known = np.append(reach[theirs].to_numpy(), 0)[at]
                slices[ours] = np.where(at < 0, slices[ours], known)
        if len(self.clients) == 1:
            return slices
        is_client = slices["node"].isin(self.clients).to_numpy()
        is_moved = is_client & (self._slots[1] >= 0)
        slots = np.where(is_moved, self._slots[1], slices["slice"])
        together = slices.groupby([np.where(is_moved, -1, slices["node"]), slots])
        slices = slices.assign(
            earliest_ns=together["earliest_ns"].transform("min"),
            latest_ns=together["latest_ns"].transform("max"),
        )
        return slices[~is_client | (slices["node"] == self.home)]


def _merged(rows: pa.Table, amounts: list[str]) -> pa.Table:
    keys = [name for name in rows.column_names if name not in amounts]
    sums = rows.group_by(keys, use_threads=False).aggregate([(name, "sum") for name in amounts])
    return sums.rename_columns([name.removesuffix("_sum") for name in sums.column_names])
