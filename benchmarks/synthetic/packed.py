"""Packs a synthetic cluster from its rows. Ten thousand nodes' lines would take hours to parse."""

from collections.abc import Iterator
from itertools import accumulate, chain

import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.synthetic.cluster import Cluster
from kptiprof.tracer.capture.coarsening import SlicedRows
from kptiprof.tracer.capture.crowds.batch import sum_nodes
from kptiprof.tracer.capture.crowds.gathering import gather
from kptiprof.tracer.capture.crowds.grid import Grid
from kptiprof.tracer.capture.crowds.reading import Result
from kptiprof.tracer.capture.packing import MOST_WHOLE_PEERS
from kptiprof.tracer.capture.table_builder import TableBuilder
from kptiprof.tracer.recording.archive import Recording
from kptiprof.tracer.recording.manifest import Capture
from kptiprof.tracer.recording.states import SharedStates

Drawn = Iterator[tuple[list[Capture], dict[str, pa.Table]]]


class Packer:
    """The same steps as those of `pack`, but for the parsing."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._builder, self.rows = cluster, TableBuilder(), 0
        for row in cluster.real.table("stacks").to_pylist():
            frames = tuple(zip(row["frames"], row["modules"], strict=True))
            assert self._builder.stack_id(frames) == row["stack"]
        self._stacks = self._builder.stacks

    def recording(self) -> Recording:
        cluster, builder, shared = self._cluster, self._builder, SharedStates()
        recording = Recording(cluster.manifest(), [], [])
        for at, run in enumerate(recording.manifest.runs):
            output, pieces = cluster.output(at)
            recording.outputs.append(output)
            recording.hosts.append(list(map(shared.of, cluster.hosts(at))))
            ends = accumulate(length for length, _ in pieces)
            builder.rows["output_times"] += [
                (at, end, ns) for end, (_, ns) in zip(ends, pieces, strict=True)
            ]
            for role, count in cluster.counts.items() if run.traced else ():
                add = self._summed if count > MOST_WHOLE_PEERS else self._whole
                run.captures += add(at, int(run.wall_s * 1e9), count, self._counted(at, role))
            run.captures.sort(key=lambda capture: capture.node)
            builder.end_run(at)
        recording.tables = builder.tables()
        return recording

    def _counted(self, run: int, role: str) -> Drawn:
        for captures, tables in self._cluster.captures(run, role):
            self.rows += sum(map(len, tables.values()))
            yield captures, tables

    def _summed(self, run: int, run_ns: int, count: int, drawn: Drawn) -> list[Capture]:
        first = next(drawn)
        grid = Grid.of(first[1]["slices"], run_ns, count)
        results = (Result(sum_nodes(*each, grid), self._stacks) for each in chain([first], drawn))
        return gather(self._builder, run, grid, results)

    def _whole(self, run: int, run_ns: int, _: int, drawn: Drawn) -> list[Capture]:
        found = []
        for captures, tables in drawn:
            for capture in captures:
                is_own = pc.field("node") == capture.node
                own = {name: rows.filter(is_own) for name, rows in tables.items()}
                unsliced = {n: own.pop(n) for n in list(own) if "slice" not in own[n].column_names}
                sliced = SlicedRows(run_ns)
                sliced.add(own)
                self._builder.add_sliced(run, [capture], sliced, unsliced.copy)
            found += captures
        return found
