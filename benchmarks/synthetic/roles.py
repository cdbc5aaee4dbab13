"""Takes one real run apart into a client, an MDS and an OSS, and draws varied nodes from those."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kptiprof.analysis.stacks.places import places_of
from kptiprof.tracer.capture.coarsening import amounts_of
from kptiprof.tracer.capture.crowds.columns import numbers, with_columns
from kptiprof.tracer.recording.archive import Recording
from kptiprof.tracer.recording.tables import CROWD_TABLES, SCHEMAS

CLIENT, MDS, OSS = "client", "mds", "oss"
_COUNTERS = {CLIENT: "/(llite|mdc)/", MDS: "/(mds|mdt|mgs)/", OSS: "/ost/"}
_COPY_SHIFT = 20
_SLICE_JITTER_NS = 2_000_000
_SAMPLED_RPCS_PER_SLICE = 256


def nid_of(node: int) -> str:
    return f"10.{node >> 16}.{node >> 8 & 255}.{node & 255}@tcp"


def real_node(real: Recording, role: str) -> int:
    return next(at for at, node in enumerate(real.manifest.nodes) if role in node.roles)


def real_ranks(real: Recording, run: int) -> np.ndarray:
    """The workload's threads that took a fair part of its CPU time, but for their parent."""
    threads, times = (
        real.rows_of_run(name, run).filter(pc.field("node") == real_node(real, CLIENT))
        for name in ("threads", "thread_time")
    )
    own = numbers(threads.filter(pc.field("kind") == "workload"), "thread")
    cpu_ns = np.bincount(numbers(times, "thread"), numbers(times, "cpu_ns"), own.max() + 1)[own]
    busy = own[cpu_ns >= cpu_ns.max() / 3]
    return busy[1:] if len(busy) > 1 and busy[0] == own.min() else busy


class Role:
    """A node of it does `load` times the real one's work.

    A client has so many `threads` as ranks, and a server so many for each real service thread.
    """

    def __init__(self, real: Recording, run: int, role: str, load: float, threads: int) -> None:
        self._threads = threads
        self.role, self._load, self._places = role, load, places_of(real)
        node = real_node(real, role)
        self.capture = next(each for each in real.manifest.runs[run].captures if each.node == node)
        own = {
            name: real.rows_of_run(name, run).cast(schema).filter(pc.field("node") == node)
            for name, schema in SCHEMAS.items()
            if "node" in schema.names and name not in CROWD_TABLES
        }
        ours = own["threads"].filter(self._are_ours(own["threads"], "name"))
        self._copies = self._copies_of(ours, real_ranks(real, run))
        self._models = {name: self._model(name, rows) for name, rows in own.items() if len(rows)}

    def _tiers(self, rows: pa.Table, column: str) -> list[str | None]:
        threads = list(zip(rows["kind"].to_pylist(), rows[column].to_pylist(), strict=True))
        tiers = {thread: self._places.role(*thread)[1] for thread in set(threads)}
        return list(map(tiers.get, threads))

    def _are_ours(self, rows: pa.Table, column: str) -> pa.Array:
        others = set(_COUNTERS) - {self.role}
        return pa.array([tier not in others for tier in self._tiers(rows, column)], pa.bool_())

    def _copies_of(self, threads: pa.Table, ranks: np.ndarray) -> dict[int, tuple[int, float]]:
        """By real thread: how many stand for it, and the load of each."""
        copies = {}
        columns = threads["thread"].to_pylist(), threads["kind"].to_pylist()
        for thread, kind, tier in zip(*columns, self._tiers(threads, "name"), strict=True):
            if kind == "workload":
                at = np.flatnonzero(ranks == thread)
                copies[thread] = len(range(at[0], self._threads, len(ranks))) if len(at) else 1, 1.0
            else:
                count = self._threads if tier == self.role != CLIENT else 1
                copies[thread] = count, self._load / count
        return copies

    def _model(self, name: str, rows: pa.Table) -> tuple[pa.Table, np.ndarray]:
        """One node's rows, and the factor for the amounts in each."""
        if "thread_class" in rows.column_names:
            rows = rows.filter(self._are_ours(rows, "thread_class"))
        elif name == "counters":
            wanted = f"{_COUNTERS[self.role]}|/nis$|/jobid_var$"
            rows = rows.filter(pc.match_substring_regex(rows["source"], wanted))
        elif name.startswith("syscall") and self.role != CLIENT:
            rows = rows[:0]
        is_work = name not in ("slices", "windows", "collector_time")
        factors = np.full(len(rows), self._load if is_work else 1.0)
        if "thread" in rows.column_names and len(rows):
            own = np.array([self._copies.get(each, (0, 0.0)) for each in numbers(rows, "thread")])
            at = np.repeat(np.arange(len(rows)), own[:, 0].astype(int))
            copy = np.arange(len(at)) - np.searchsorted(at, at)
            rows, factors = rows.take(at), own[at, 1]
            ids = {"thread", "pid", "tid"}.intersection(rows.column_names)
            rows = with_columns(rows, **{n: numbers(rows, n) + (copy << _COPY_SHIFT) for n in ids})
        return rows.combine_chunks(), factors

    def draw(
        self, nodes: np.ndarray, slowness: np.ndarray, clients: int, chance: np.random.Generator
    ) -> dict[str, pa.Table]:
        """Each thread and each row has noise of its own. A node's times grow by its `slowness`."""
        tables, threads = {}, np.sort(numbers(self._models["threads"][0], "thread"))
        paces = chance.uniform(0.85, 1.15, (len(nodes), len(threads)))
        for name, (model, factors) in self._models.items():
            which, at = np.divmod(np.arange(len(nodes) * len(model)), max(len(model), 1))
            if name == "rpc_samples" and self.role != CLIENT:
                tables[name] = self._served(model, nodes, clients, chance)
                continue
            if name in ("samples", "thunks"):
                count = chance.poisson((numbers(model, "count") * factors)[at] * slowness[which])
                which, at = which[count > 0], at[count > 0]
                varied = {"count": count[count > 0]}
            elif name == "slices":
                shift = chance.integers(_SLICE_JITTER_NS, size=len(nodes))[which]
                varied = {n: numbers(model, n)[at] - shift for n in ("start_ns", "end_ns")}
            elif name == "rpc_samples":
                varied = {"xid": numbers(model, "xid")[at] + (nodes[which] << 32)}
            elif "slice" in model.column_names:
                noisy = factors[at] * chance.uniform(0.95, 1.05, len(at))
                if "thread" in model.column_names:
                    noisy *= paces[which, threads.searchsorted(numbers(model, "thread"))[at]]
                by_kind, rounding = (noisy, noisy * slowness[which]), chance.random(len(at))
                varied = {
                    n: (numbers(model, n)[at] * by_kind["_ns" in n] + rounding).astype(np.int64)
                    for n in amounts_of(name)
                }
            else:
                varied = {}
            kept = model.drop_columns(["node", *varied]).take(at)
            tables[name] = with_columns(kept, node=nodes[which], **varied).select(
                model.schema.names
            )
        return (
            tables | {"counters": self._counters(tables["counters"])}
            if "counters" in tables
            else tables
        )

    def _served(
        self, model: pa.Table, nodes: np.ndarray, clients: int, chance: np.random.Generator
    ) -> pa.Table:
        """Each sampled RPC is of one client or another."""
        most = _SAMPLED_RPCS_PER_SLICE * len(self._models["slices"][0])
        each = min(round(len(model) * self._load), most)
        rows = model.take(chance.integers(max(len(model), 1), size=each * len(nodes)))
        senders = chance.integers(clients, size=len(rows))
        xids = numbers(rows, "xid") + (senders << 32)
        rows = with_columns(rows, node=np.repeat(nodes, each), xid=xids)
        peers = pa.array(map(nid_of, senders.tolist()), pa.string())
        return rows.set_column(rows.column_names.index("peer"), "peer", peers)

    def _counters(self, rows: pa.Table) -> pa.Table:
        def scaled(line: str) -> str:
            words = line.split()
            if words[2:3] != ["samples"]:
                return line
            return " ".join([words[0], str(round(int(words[1]) * self._load)), *words[2:]])

        texts = rows["text"].to_pylist()
        known = {text: "\n".join(map(scaled, text.split("\n"))) for text in set(texts)}
        own = zip(rows["node"].to_pylist(), rows["source"].to_pylist(), texts, strict=True)
        texts = [
            f"{nid_of(node)} up\n" if source.endswith("/nis") else known[text]
            for node, source, text in own
        ]
        return rows.set_column(
            rows.column_names.index("text"), "text", pa.array(texts, pa.string())
        )
