"""A folder that runs are written to as they go, and that is packed into a recording afterwards.

It outlives a kill, and making it needs none of the large libraries, which an emulated guest takes
minutes to load.
"""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import msgspec

from kptiprof.tracer.capture.clocks import Alignment
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.files.scratch import abandoned_with_suffix, owner_mark
from kptiprof.tracer.recording.manifest import HostSnapshots, Manifest, Run, Scope
from kptiprof.tracer.recording.nodes import MOST_WHOLE_NODES
from kptiprof.tracer.recording.states import SharedStates
from kptiprof.tracer.system.relay import OutputLog

_PLAN = "plan.json"
_SUFFIX = ".partial"
# The controller's own capture, and those that came from other nodes.
OWN, SENT = ".capture", ".nodes"
_HOSTS = ".hosts"


class SpooledCapture(msgspec.Struct):
    node: int
    scope: Scope
    alignment: Alignment
    sent: bool = False


class SpooledRun(msgspec.Struct):
    run: Run
    start_ns: int
    hosts: list[HostSnapshots]
    captures: list[SpooledCapture]
    # The length of a piece of output, and when it came.
    output_times: list[tuple[int, int]] = []


class SpooledPlan(msgspec.Struct):
    manifest: Manifest  # without its runs
    planned_runs: int


@dataclass
class RawRun:
    facts: SpooledRun
    output: OutputLog = field(default_factory=OutputLog)
    files: dict[str, IO[bytes]] = field(default_factory=dict)  # by OWN and SENT


def pieces_of(file: IO[bytes]) -> Iterator[bytes]:
    """What reached the file, without the flush that a full disk would refuse again."""
    position = 0
    while piece := os.pread(file.fileno(), 1 << 16, position):
        position += len(piece)
        yield piece


class Spool:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.runs: list[Run] = []
        self.deleted_runs = 0
        self._plan: SpooledPlan | None = None

    @classmethod
    def beside(cls, output: Path) -> "Spool":
        """Hidden, so that a workload's `rm -r *` spares it."""
        name = os.fsdecode(os.fsencode(output.name)[:200])
        return cls(Path(tempfile.mkdtemp(_SUFFIX, f".{name}.{owner_mark()}", output.parent)))

    @staticmethod
    def is_at(folder: Path) -> bool:
        return (folder / _PLAN).is_file()

    def begin(self, plan: SpooledPlan) -> None:
        self._plan = plan
        self._write(_PLAN, [msgspec.json.encode(plan)])

    def open_capture(self, suffix: str) -> IO[bytes]:
        """For the run that is about to start."""
        with self._writing():
            self._move_if_deleted()
            return (self.folder / f"{len(self.runs)}{suffix}").open("w+b")

    def note_start(self, facts: SpooledRun) -> None:
        """Lets the run's finished slices be packed if it never ends."""
        # The workload is running. If there is no room, `add` will say so.
        with suppress(KptiprofError):
            facts = self._without_many_hosts(len(self.runs), facts)
            self._write(f"{len(self.runs)}.json", [msgspec.json.encode(facts)])

    def add(self, raw: RawRun) -> None:
        with self._writing():
            self._move_if_deleted()
        index, pieces = len(self.runs), raw.output.pieces()
        self._write(f"{index}.output", (text for text, _ in pieces))
        for suffix, file in raw.files.items():
            if not self._holds(file, f"{index}{suffix}"):
                self._write(f"{index}{suffix}", pieces_of(file))
            with suppress(OSError):
                file.close()
        facts = self._without_many_hosts(index, raw.facts)
        facts.output_times = [(len(text), time_ns) for text, time_ns in pieces]
        # Last, so that a run counts as finished only once all of it is there.
        self._write(f"{index}.json", [msgspec.json.encode(facts)])
        self.runs.append(raw.facts.run)

    def _without_many_hosts(self, index: int, facts: SpooledRun) -> SpooledRun:
        """A large cluster's get a line each in a file of their own, to be read one at a time."""
        if len(facts.hosts) <= MOST_WHOLE_NODES:
            return facts
        self._write(f"{index}{_HOSTS}", (msgspec.json.encode(h) + b"\n" for h in facts.hosts[1:]))
        return msgspec.structs.replace(facts, hosts=facts.hosts[:1])

    def _holds(self, file: IO[bytes], name: str) -> bool:
        try:
            return os.path.samestat(os.fstat(file.fileno()), (self.folder / name).stat())
        except OSError:
            return False

    def _move_if_deleted(self) -> None:
        """A workload that cleared our folder once would do so again."""
        if self._plan is None or self.is_at(self.folder):
            return
        self.remove()
        self.folder = Path(tempfile.mkdtemp(_SUFFIX, "kptiprof-"))
        self.deleted_runs += len(self.runs)
        self.runs = []
        self.begin(self._plan)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise KptiprofError(
                f"Could not write in {self.folder}: {error.strerror}.", "Free some space there."
            ) from error

    def _write(self, name: str, pieces: Iterable[bytes]) -> None:
        draft = self.folder / f"{name}.draft"
        with self._writing():
            with draft.open("wb") as file:
                file.writelines(pieces)
            draft.replace(self.folder / name)

    def read_plan(self) -> SpooledPlan:
        return msgspec.json.decode((self.folder / _PLAN).read_bytes(), type=SpooledPlan)

    def read_runs(self) -> Iterator[tuple[SpooledRun, bytes, Path]]:
        """Each run, its output, and a path that leads to its captures by OWN and SENT."""
        index, shared = 0, SharedStates()
        while (path := self.folder / f"{index}.json").exists():
            run = msgspec.json.decode(path.read_bytes(), type=SpooledRun)
            if path.with_suffix(_HOSTS).exists():
                with path.with_suffix(_HOSTS).open("rb") as lines:
                    decode = msgspec.json.Decoder(HostSnapshots).decode
                    run.hosts += (shared.of(decode(line)) for line in lines)
            output = path.with_suffix(".output").read_bytes() if run.output_times else b""
            yield run, output, path
            index += 1

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def tidy_abandoned_spools(folder: Path) -> list[Path]:
    """Removes those that hold no run, and returns the others, which are the user's to pack."""
    found = abandoned_with_suffix(folder, _SUFFIX)
    with_runs = [spool for spool in found if (spool / "0.json").exists()]
    for empty in set(found) - set(with_runs):
        Spool(empty).remove()
    return with_runs
