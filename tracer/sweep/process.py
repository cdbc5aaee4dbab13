"""What a sweep does with its own streams and signals while workloads run."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from kptiprof.tracer.errors import KptiprofError

CARRY_ON = "Run the same command line again to carry on; the finished rounds are kept."


@contextmanager
def workload_streams() -> Iterator[None]:
    """stdout carries the result, so the workload's joins stderr. A file on stdin is rewound."""
    position = None
    with suppress(OSError):
        position = os.lseek(0, 0, os.SEEK_CUR)
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
        if position is not None:
            os.lseek(0, position, os.SEEK_SET)


def interrupted(number: int, _frame: object = None) -> None:
    raise KptiprofError("The sweep was interrupted.", CARRY_ON, 128 + number)


@contextmanager
def signals_as_errors() -> Iterator[None]:
    """Between runs and in a guest, so that the guest is stopped and its runs are kept."""
    earlier = {
        number: signal.signal(number, interrupted)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        if signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
