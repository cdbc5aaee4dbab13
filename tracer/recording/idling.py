"""What a rank does while it waits for the others. Both packing and the analysis ask."""

import re

# In these a thread sleeps until another has something to say.
IDLE_CALLS = (
    *("futex", "poll", "ppoll", "select", "pselect6", "wait4", "waitid"),
    *("epoll_wait", "epoll_pwait", "epoll_pwait2", "recvfrom", "recvmsg"),
)
CHILD_WAITS = ("wait4", "waitid")
# Of its life. A parent that waits this long for its children did no more than start them.
ONLY_WAITING = 0.8
_SPINNING_CALLS = frozenset({"sched_yield", "poll", "ppoll", "epoll_wait", "epoll_pwait"})
_MPI_LIBRARY = re.compile(
    r"lib(mpi|mpich|mpi_cray|mpi_gnu\w*|open-pal|ucp|uct|ucs|fabric|psm2?|psm_infinipath|hcoll)"
    r"[.-]|mca_(btl|pml|mtl|coll|osc)_"
)
_MPI_IO = re.compile(r"(?i)adio|mpi_file|romio|ompio|fcoll")


def is_mpi_progress(function: str, library: str) -> bool:
    """MPI libraries wait for a slow rank by polling, which looks like work."""
    return bool(_MPI_LIBRARY.match(library)) and not _MPI_IO.search(function)


def is_spinning(syscall: str, place: str, function: str, library: str) -> bool:
    """Of a sample, by its columns."""
    return is_mpi_progress(function, library) if place == "user" else syscall in _SPINNING_CALLS
