"""What every back end is asked, and what it gives back."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from kptiprof.tracer.capture import stream


@dataclass(frozen=True)
class Target:
    """A launcher from its `exec` on, or running processes, or with neither the whole machine."""

    launcher: int | None = None
    pids: tuple[int, ...] = ()
    mitigate: tuple[str, ...] = ()

    @property
    def roots(self) -> tuple[int, ...]:
        return (self.launcher,) if self.launcher else self.pids

    def arguments(self) -> list[str]:
        """For the collector."""
        if self.launcher:
            return [f"--await-exec={self.launcher}", *(f"--mitigate={m}" for m in self.mitigate)]
        return [f"--pid={pid}" for pid in self.pids] or ["--everything"]


class Tracer(Protocol):
    """Attached from the moment that it is made. Its capture holds the lines of `stream`."""

    ready: stream.Ready

    @property
    def running(self) -> bool: ...

    def require(self, requests: Iterable[str]) -> None:
        """Fails unless each of these function probes attached."""

    def stop(self, calibrate: bool) -> None:
        """Returns once nothing is attached and the capture is whole. May be called again."""
