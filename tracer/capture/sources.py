"""Where one node's capture lies in a spool, and all that another process needs to read it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from kptiprof.tracer.capture.clocks import Alignment
from kptiprof.tracer.capture.storage import lines_of, read_pieces
from kptiprof.tracer.recording.manifest import Scope


@dataclass(frozen=True, kw_only=True)
class Source:
    path: Path
    places: Sequence[int] | None  # as `CaptureReader` gives them; None for the whole file
    run: int
    run_ns: int | None
    node: int
    scope: Scope
    clock: Alignment
    has_programs: bool

    @property
    def size(self) -> int:
        return self.path.stat().st_size if self.places is None else sum(self.places[::2])

    def lines(self) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            yield from file if self.places is None else lines_of(read_pieces(file, self.places))
