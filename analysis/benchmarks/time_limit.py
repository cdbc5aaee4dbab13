"""A recording brings its own --metric patterns, and one that backtracks could run for years."""

import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from kptiprof.tracer.errors import KptiprofError

LEAST_SECONDS = 5.0
_BYTES_PER_SECOND = 100_000  # far slower than any sane pattern


@contextmanager
def limited_matching(patterns: Sequence[str], text_bytes: int) -> Iterator[None]:
    """Counts CPU time, so a busy machine changes nothing. Only the main thread gets signals."""
    if not patterns or threading.current_thread() is not threading.main_thread():
        yield
        return
    seconds = LEAST_SECONDS + text_bytes / _BYTES_PER_SECOND

    def give_up(*_: object) -> None:
        raise KptiprofError(
            f"The recording's --metric patterns took over {seconds:.0f} s to match its output.",
            f"One of these backtracks without end: {' '.join(patterns)[:300]}",
        )

    previous = signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
