"""One side of a comparison: the runs of a recording, or of a folder of them."""

import hashlib
import shlex
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path

import pandas as pd

from kptiprof.analysis.benchmarks import BenchmarkResult, run_results
from kptiprof.analysis.runs.cold import stands_apart
from kptiprof.analysis.runs.pooling import PooledRun
from kptiprof.analysis.stacks.source_lines import DebugInfo
from kptiprof.analysis.state import HostState
from kptiprof.analysis.state.fleet import Fleet, fleet_of
from kptiprof.analysis.state.names import brief
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.recording.archive import SUFFIX, Recording, read_recording
from kptiprof.tracer.recording.manifest import Capture, Run
from kptiprof.tracer.recording.nodes import node_set


@dataclass(eq=False)
class RunRecord:
    recording: Recording
    index: int
    every_stack: bool = False  # no light callees are merged, however many stacks there are

    @cached_property
    def pool(self) -> PooledRun:
        return PooledRun(self.recording, self.index)

    def table(self, name: str) -> pd.DataFrame:
        """This run's rows, from the nodes that ran the workload. Shared: do not change it."""
        return self.pool.table(name)

    @property
    def run(self) -> Run:
        return self.recording.manifest.runs[self.index]

    @cached_property
    def capture(self) -> Capture | None:
        """That of the node that stands for the clients."""
        captures = self.run.captures
        own = (each for each in captures if len(captures) == 1 or each.node == self.pool.home)
        return next(own, None)

    @cached_property
    def results(self) -> list[BenchmarkResult]:
        return run_results(self.recording, self.index)

    @property
    def main_figures(self) -> dict[str, float]:
        figures = {each.name: each.value for result in self.results for each in result.headlines}
        return figures or {"": self.run.wall_s or 0.0}

    @cached_property
    def fleet(self) -> Fleet:
        return fleet_of(self.recording, self.index)

    @property
    def state(self) -> HostState | None:
        """That of a typical client."""
        return self.fleet.state

    @property
    def boot(self) -> str | None:
        return self.fleet.boot

    @property
    def started(self) -> float | None:
        """In seconds since the epoch."""
        try:
            return datetime.fromisoformat(self.run.started or "").timestamp()
        except (ValueError, OverflowError):
            return None

    @property
    def failure(self) -> str | None:
        """Why the run is kept out of the statistics."""
        if self.run.partial and (lost := self._lost_nodes):
            return f"The recording lost {lost} during it."
        if self.run.partial and self.run.wall_s is not None:
            return "It was cut short."
        if reported := next((each.failure for each in self.results if each.failure), None):
            return reported
        if self.run.exit_code:
            return f"The command exited with status {self.run.exit_code}."
        return "It was cut short." if self.run.partial else None

    @property
    def _lost_nodes(self) -> str:
        lost = {each.node for each in self.run.absent} & {each.node for each in self.run.captures}
        return brief(node_set(map(self.node_name, lost)))

    def node_name(self, node: int) -> str:
        nodes = self.recording.manifest.nodes
        return nodes[node].name if 0 <= node < len(nodes) else f"node {node}"

    @property
    def work(self) -> tuple[float, str] | None:
        """The amount and unit of work done, where the output settles it."""
        parts = [result.work for result in self.results if result.work and result.work[0] > 0]
        if not parts or len(parts) < len(self.results) or len({unit for _, unit in parts}) > 1:
            return None
        return sum(amount for amount, _ in parts), parts[0][1]


@dataclass
class Side:
    name: str
    recordings: list[Recording]
    runs: list[RunRecord]
    duplicates: list[str] = field(default_factory=list)  # the files that were left out as copies
    debuginfo: DebugInfo = field(default_factory=DebugInfo)

    @classmethod
    def of(cls, name: str, recordings: list[Recording]) -> "Side":
        runs = [
            RunRecord(recording, index)
            for recording in recordings
            for index in range(len(recording.manifest.runs))
        ]
        return cls(name, recordings, runs)

    def keep_every_stack(self) -> None:
        for record in self.runs:
            record.every_stack = True

    @cached_property
    def usable(self) -> list[RunRecord]:
        return [run for run in self.runs if run.failure is None and run not in self.cold]

    @cached_property
    def cold(self) -> set[RunRecord]:
        """Each recording's first run, where it is unlike the later ones of its kind."""
        found = set()
        for first in (run for run in self.runs if not (run.index or run.failure)):
            later = [
                run.main_figures
                for run in self.runs
                if run.recording is first.recording and run.index and not run.failure
                if run.run.traced == first.run.traced
            ]
            if first.run.wall_s and stands_apart(first.main_figures, later):
                found.add(first)
        return found

    @property
    def plain(self) -> list[RunRecord]:
        return [record for record in self.usable if not record.run.traced]

    @property
    def traced(self) -> list[RunRecord]:
        return [record for record in self.usable if record.capture]

    @property
    def label(self) -> str:
        labels = {recording.manifest.label for recording in self.recordings}
        return labels.pop() if len(labels) == 1 else ""

    @property
    def commands(self) -> list[str]:
        return list(dict.fromkeys(shlex.join(each.manifest.command) for each in self.recordings))

    @property
    def fleet(self) -> Fleet:
        fleets = (record.fleet for record in self.usable or self.runs if record.state)
        return next(fleets, Fleet())

    @property
    def state(self) -> HostState | None:
        return self.fleet.state

    @property
    def emulated(self) -> bool:
        return any(record.fleet.emulated for record in self.usable or self.runs)

    @property
    def counts_instructions(self) -> bool:
        return any(record.fleet.counts_instructions for record in self.usable or self.runs)


def load_side(path: Path) -> Side:
    if not path.is_dir():
        return Side.of(str(path), [read_recording(path)])
    files = recordings_in(path)
    if not files:
        raise KptiprofError(
            f"There is no {SUFFIX} file in {path}.",
            "Give a recording or a folder of them. `kptiprof import` packs raw captures and logs.",
        )
    distinct: dict[bytes, Recording] = {}
    for file in files:
        recording = read_recording(file)
        distinct.setdefault(identity(recording), recording)
    side = Side.of(str(path), list(distinct.values()))
    kept = {recording.path for recording in side.recordings}
    side.duplicates = [file.name for file in files if file not in kept]
    return side


def identity(recording: Recording) -> bytes:
    """The same for two copies of a recording, and for two imports of one log."""
    digest = hashlib.sha256(repr(recording.manifest.command).encode())
    for run, output in zip(recording.manifest.runs, recording.outputs, strict=True):
        digest.update(repr((run.started, run.wall_s)).encode() + output)
    return digest.digest()


def recordings_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob(f"*{SUFFIX}") if path.is_file())
