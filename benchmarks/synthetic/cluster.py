"""A synthetic cluster: its nodes, their states and captures, and what its benchmark printed."""

import math
import re
from collections.abc import Iterator
from copy import deepcopy
from functools import cached_property

import numpy as np
import pyarrow as pa
from msgspec.structs import asdict, replace

from benchmarks.synthetic.roles import CLIENT, MDS, OSS, Role, real_node, real_ranks
from kptiprof.tracer.recording.archive import Recording
from kptiprof.tracer.recording.manifest import Capture, HostSnapshots, Manifest, Node, Snapshot

BOOT_ID = "/proc/sys/kernel/random/boot_id"
SLOW_CLIENT, SLOWNESS = 7, 1.5
_ROWS_AT_ONCE = 300_000
# What the benchmarks say about the size of their job.
_JOB_SIZE = re.compile(
    rb"(?<= ops=)\d+|\d+(?= total task| tasks, | files)"
    rb"|(?<=^tasks {15}: )\d+|(?<=^aggregate filesize  : )[\d.]+",
    re.MULTILINE,
)
_NODES = re.compile(rb"(?m)\d+(?= node\(s\))|(?<=^nodes {15}: )\d+")
# By the width of IOR's row: the columns of its results, and of its summary, that grow with it.
_IOR_COLUMNS = {11: (1, 2), 27: (1, 2, 3, 5, 6, 7, 13, 24)}


class Cluster:
    """The clients come first. Each node is a little faster or slower, and one client lags."""

    def __init__(
        self, real: Recording, clients: int, mds: int = 4, oss: int = 32, ranks: int = 32
    ) -> None:
        self._threads = {CLIENT: ranks} | dict.fromkeys((MDS, OSS), math.ceil(ranks / 4))
        self.real, self.counts = real, {CLIENT: clients, MDS: mds, OSS: oss}
        self.roles = [role for role, count in self.counts.items() for _ in range(count)]
        traced = next(at for at, run in enumerate(real.manifest.runs) if run.traced)
        self._work = clients * ranks / len(real_ranks(real, traced))
        self._slowness = np.random.default_rng(0).lognormal(0, 0.02, len(self.roles))
        self._slowness[SLOW_CLIENT] = SLOWNESS

    @cached_property
    def nodes(self) -> list[Node]:
        return [Node(name=f"{role}{at:05}", roles=[role]) for at, role in enumerate(self.roles)]

    def manifest(self) -> Manifest:
        """Without captures."""
        real = self.real.manifest
        runs = [replace(deepcopy(run), captures=[]) for run in real.runs]
        return replace(real, label=f"synthetic, from {real.label}", nodes=self.nodes, runs=runs)

    def hosts(self, run: int) -> Iterator[HostSnapshots]:
        real = {hosts.node: hosts for hosts in self.real.hosts[run]}
        models = {role: real[real_node(self.real, role)] for role in self.counts}
        for at, role in enumerate(self.roles):
            states = enumerate((models[role].before, models[role].after))
            before, after = (self._own(each, at, f"{run}{when}") for when, each in states)
            yield HostSnapshots(node=at, before=before, after=after)

    def _own(self, state: Snapshot, node: int, reading: str) -> Snapshot:
        system, _, *rest = state["uname"].split("\n")
        name, cpus = self.nodes[node].name, math.ceil(self._load(self.roles[node]))
        speed = f"cpu MHz\t: {2000 + node}.{reading}"
        return state | {
            "uname": "\n".join([system, name, *rest]),
            "/proc/cpuinfo": re.sub("cpu MHz.*", speed, state["/proc/cpuinfo"]),
            "/sys/devices/system/cpu/online": f"0-{cpus - 1}\n",  # enough for its load
            BOOT_ID: f"{name} {state[BOOT_ID]}",
        }

    def _load(self, role: str) -> float:
        return self._work / self.counts[role]

    def output(self, run: int) -> tuple[bytes, list[tuple[int, int]]]:
        """With the length and the time of each piece."""
        text, pieces, start = self.real.outputs[run], [], 0
        for row in self.real.rows_of_run("output_times", run).to_pylist():
            pieces.append((self._scaled(text[start : row["end_offset"]]), row["time_ns"]))
            start = row["end_offset"]
        return b"".join(text for text, _ in pieces), [(len(text), ns) for text, ns in pieces]

    def _scaled(self, text: bytes) -> bytes:
        """That of a built-in workload, mdtest or IOR."""

        def more(number: bytes) -> bytes:
            value = float(number) * self._work
            return b"%.3f" % value if b"." in number else b"%d" % round(value)

        def mdtest_row(row: re.Match[bytes]) -> bytes:
            return re.sub(rb"[\d.]+", lambda number: more(number[0]), row[0])

        def ior_row(row: re.Match[bytes]) -> bytes:
            cells = row[0].split()
            grown = _IOR_COLUMNS.get(len(cells), ())
            return b" ".join(more(cell) if at in grown else cell for at, cell in enumerate(cells))

        text = _JOB_SIZE.sub(lambda number: more(number[0]), text)
        text = _NODES.sub(b"%d" % self.counts[CLIENT], text)
        text = re.sub(rb"(?m)^ +File .*", mdtest_row, text)
        return re.sub(rb"(?m)^(write|read) .*", ior_row, text)

    def captures(self, run: int, role: str) -> Iterator[tuple[list[Capture], dict[str, pa.Table]]]:
        """A few nodes at a time. The first is alone."""
        model = Role(self.real, run, role, self._load(role), self._threads[role])
        started = self.real.manifest.runs[run].started or ""
        chance = np.random.default_rng([*started.encode(), *role.encode()])
        left, count = np.flatnonzero(np.array(self.roles) == role), 1
        while len(left):
            nodes, left = left[:count], left[count:]
            tables = model.draw(nodes, self._slowness[nodes], self.counts[CLIENT], chance)
            yield [_varied(model.capture, role, node, chance) for node in nodes.tolist()], tables
            count = max(_ROWS_AT_ONCE * len(nodes) // sum(map(len, tables.values())), 1)


def _varied(capture: Capture, role: str, node: int, chance: np.random.Generator) -> Capture:
    calibration, factor = capture.calibration, chance.uniform(0.97, 1.03)
    if calibration:
        costs = {name: ns and round(ns * factor, 3) for name, ns in asdict(calibration).items()}
        calibration = replace(calibration, **costs)
    return replace(
        capture,
        node=node,
        scope="job" if role == CLIENT else "machine",
        clock_error_ns=int(chance.integers(100_000)),
        lost=dict(capture.lost),
        calibration=calibration,
    )
