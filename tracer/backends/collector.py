"""Starts and stops the collector, and keeps what it streams."""

import subprocess
import tempfile
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from types import TracebackType
from typing import IO, Self

from kptiprof.tracer.backends.probing import REFUSALS, Probing
from kptiprof.tracer.backends.refusals import Conditions, explain
from kptiprof.tracer.capture import stream
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.system.privilege import own_collector, privileged_command

FAST_PATHS = (
    "task-btf",
    "mmap",
    "batch",
    "cycles",
    "fentry",
    "kprobes",
    "shared-events",
    "task-iterator",
)
DEFAULT_FREQUENCY_HZ = 997  # prime, so that it does not beat with a timer
DEFAULT_SLICE_MS = 100
# Each second, over all the CPUs of a machine that is traced as a whole.
MOST_SERVER_SAMPLES = 4000
# Each sample, and each window's attaching, interrupts the workload.
LIGHT_FREQUENCY_HZ, LIGHT_SLICE_MS = 127, 500


@dataclass(frozen=True)
class TraceOptions:
    frequency_hz: int = DEFAULT_FREQUENCY_HZ
    slice_ms: int = DEFAULT_SLICE_MS
    map_entries: int | None = None
    without: tuple[str, ...] = ()
    probing: Probing = field(default_factory=Probing)
    light: bool = False
    job_of: int | None = None  # also follow what this user starts
    events: tuple[str, ...] | None = None  # to count; None for the hardware's, where there is a PMU
    backend: str = "libbpf"
    may_fall_back: bool = False  # to the best other back end that works
    user_stacks: bool = False
    budget_pct: float | None = None
    frequency_was_chosen: bool = False  # so that it holds on the largest server too

    def arguments(self) -> list[str]:
        return [
            f"--frequency={self.frequency_hz}",
            *[f"--most-samples={MOST_SERVER_SAMPLES}"] * (not self.frequency_was_chosen),
            f"--slice-ms={self.slice_ms}",
            *([f"--map-entries={self.map_entries}"] if self.map_entries else []),
            *["--light"] * self.light,
            *([f"--budget-ppm={self.budget_pct * 1e4:.0f}"] if self.budget_pct else []),
            *["--user-stacks"] * self.user_stacks,
            *(f"--without={feature}" for feature in self.without),
            *([] if self.job_of is None else [f"--job-of={self.job_of}"]),
            *self.probing.arguments(),
        ]


class Tracing:
    """A running collector, attached by the time the constructor returns.

    It watches its stdin, so it detaches and exits if this process dies.
    """

    def __init__(self, arguments: list[str], capture: IO[bytes]) -> None:
        self._program = own_collector()
        self.command = privileged_command(self._program)
        self.fallbacks: list[str] = []
        self.points: list[stream.Point] = []
        self._capture = capture
        self._copier: threading.Thread | None = None
        self._messages = tempfile.TemporaryFile()  # noqa: SIM115 (closed in `stop`)
        try:
            self._process = subprocess.Popen(
                [*self.command, "--watch-stdin", *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._messages,
            )
        except OSError as error:
            raise KptiprofError(
                f"Could not start {self._program}: {error.strerror}.",
                "Install kptiprof for this CPU, on a file system that is not mounted noexec.",
            ) from error
        assert self._process.stdin
        assert self._process.stdout
        self._requests, self._lines = self._process.stdin, self._process.stdout
        try:
            self.ready = self._await_ready()
        except BaseException:
            self.stop(calibrate=False)
            raise
        self._copier = threading.Thread(target=self._copy, daemon=True)
        self._copier.start()

    @property
    def through_sudo(self) -> bool:
        return len(self.command) > 1

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def _await_ready(self) -> stream.Ready:
        for text in self._lines:
            with suppress(OSError):  # see `_copy`
                self._capture.write(text)
            match line := stream.decode_line(text):
                case stream.Ready(version=stream.STREAM_VERSION):
                    return line
                case stream.Ready():
                    raise KptiprofError(
                        f"{self._program} belongs to another version of kptiprof.",
                        "Install kptiprof again.",
                    )
                case stream.Error():
                    raise explain(line, Conditions.here(self.through_sudo))
                case stream.Fallback():
                    self.fallbacks.append(line.feature)
                case stream.Point():
                    self.points.append(line)
        status = self._process.wait()
        self._messages.seek(0)
        raise KptiprofError(
            f"The collector ended with status {status} before it could trace.",
            self._messages.read(2000).decode(errors="replace") + "Try `kptiprof doctor`.",
        )

    def require(self, requests: Iterable[str]) -> None:
        """Fails unless each of these function probes attached, before a run is wasted."""
        require_probes(self.points, requests)

    def align_slices(self) -> None:
        """Counts the slices' length from now, as other nodes do at the same moment."""
        with suppress(BrokenPipeError):
            self._requests.write(b"a")
            self._requests.flush()

    def _copy(self) -> None:
        # On a full disk the capture lacks its end, and its run is marked partial.
        with suppress(OSError), self._lines:
            while piece := self._lines.read1(1 << 16):  # type: ignore[attr-defined]
                self._capture.write(piece)
                self._capture.flush()

    def stop(self, calibrate: bool) -> None:
        """Returns once the probes are detached and the capture is whole."""
        if self._requests.closed:
            return
        with suppress(BrokenPipeError), self._requests:
            self._requests.write(b"\n" if calibrate else b"")
        if self._copier:
            self._copier.join()
        self._lines.close()
        self._process.wait()
        self._messages.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.stop(calibrate=False)


def require_probes(all_points: Sequence[stream.Point], requests: Iterable[str]) -> None:
    for request in requests:
        points = [point for point in all_points if point.request == request]
        refusals = [point.refusal for point in points if not point.mechanism]
        if "too-many" in refusals or (points and len(refusals) == len(points)):
            reason = "too-many" if "too-many" in refusals else refusals[0]
            raise KptiprofError(
                f"Cannot probe {request}: {REFUSALS.get(reason, reason)}.",
                "Correct --probe, or leave it out. /proc/kallsyms lists the functions.",
            )


def try_tracing(options: TraceOptions) -> Tracing:
    """Attaches what a recording would use, traces nothing, and detaches. Raises if it cannot."""
    with (
        tempfile.TemporaryFile() as capture,
        Tracing(["--check", *options.arguments()], capture) as tracing,
    ):
        tracing.require(options.probing.own)
        return tracing
