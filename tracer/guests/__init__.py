"""Runs a command in a QEMU guest that boots a chosen kernel on this machine's own files."""

from kptiprof.tracer.guests.boot import run_in_guest
from kptiprof.tracer.guests.kernels import SERIES, fetched_kernel
from kptiprof.tracer.guests.model import (
    Cable,
    Guest,
    GuestError,
    GuestLost,
    GuestPanic,
    GuestResult,
    GuestSetupFailed,
    GuestStuck,
    GuestTimeout,
    GuestUnavailable,
)
from kptiprof.tracer.guests.qemu import check_guest

__all__ = [
    "SERIES",
    "Cable",
    "Guest",
    "GuestError",
    "GuestLost",
    "GuestPanic",
    "GuestResult",
    "GuestSetupFailed",
    "GuestStuck",
    "GuestTimeout",
    "GuestUnavailable",
    "check_guest",
    "fetched_kernel",
    "run_in_guest",
]
