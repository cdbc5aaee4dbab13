"""Turns Ctrl-C and SIGTERM into an orderly end, and passes other signals on to the workload."""

import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from types import FrameType

_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_PASSED_ON = (signal.SIGUSR1, signal.SIGUSR2, signal.SIGQUIT)
# Slurm, sudo and timeout signal a whole job, and a wrapper then passes the same signal on to us.
_ECHO_S = 1.0


@dataclass
class Interrupts:
    received: int | None = None
    insistent: bool = False  # it was asked to end a second time
    continued: bool = False  # it has been stopped, as by Ctrl-Z
    forward_to: Callable[[int], None] | None = None
    _last_s: dict[int, float] = field(default_factory=dict)

    def end(self, number: int, _frame: FrameType | None) -> None:
        """The first signal is passed on to the workload; a second one kills it."""
        if self._is_echo(self.received or number):
            return
        self.insistent, self.received = self.received is not None, self.received or number
        self._forward(signal.SIGKILL if self.insistent else number)

    def pass_on(self, number: int, _frame: FrameType | None) -> None:
        if not self._is_echo(number):
            self._forward(number)

    def note_continuing(self, _number: int, _frame: FrameType | None) -> None:
        self.continued = True

    def note_exit(self, exit_code: int) -> None:
        """SIGQUIT asks some programs for a report. Where it ends the workload, it ends us too."""
        if exit_code == 128 + signal.SIGQUIT and signal.SIGQUIT in self._last_s:
            self.received = self.received or signal.SIGQUIT

    def _is_echo(self, number: int) -> bool:
        if time.monotonic() - self._last_s.get(number, -_ECHO_S) < _ECHO_S:
            return True
        self._last_s[number] = time.monotonic()
        return False

    def _forward(self, number: int) -> None:
        if self.forward_to and not _terminal_sent_it_too(number):
            with suppress(ProcessLookupError):
                self.forward_to(number)


def _terminal_sent_it_too(number: int) -> bool:
    for descriptor in range(3):
        with suppress(OSError):
            in_foreground = os.tcgetpgrp(descriptor) == os.getpgrp()
            return in_foreground and number in (signal.SIGINT, signal.SIGQUIT)
    return False


@contextmanager
def catching_interrupts() -> Iterator[Interrupts]:
    interrupts = Interrupts()
    handlers = {
        **dict.fromkeys(_ENDING, interrupts.end),
        **dict.fromkeys(_PASSED_ON, interrupts.pass_on),
        signal.SIGCONT: interrupts.note_continuing,
    }
    # What was ignored, as under nohup, stays ignored for the workload too.
    earlier = {
        number: signal.signal(number, handler)
        for number, handler in handlers.items()
        if signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield interrupts
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
