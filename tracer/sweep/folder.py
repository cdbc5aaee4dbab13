"""Starts a sweep's folder, or takes up the sweep that is already in it."""

import errno
import fcntl
import itertools
import os
import random
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.recording.sweep_folder import (
    SET_ASIDE,
    SWEEP_FILE,
    State,
    Sweep,
    read_sweep,
    round_path,
    write_sweep,
)
from kptiprof.tracer.system.privilege import give_to_caller

_ELSEWHERE = "Repeat the first command line to carry on, or start another sweep with -o DIR."


@contextmanager
def open_sweep(wanted: Sweep, folder: Path) -> Iterator[Sweep]:
    """Yields the sweep to carry out, and keeps other sweeps out of `folder` meanwhile."""
    try:
        folder.mkdir(exist_ok=True)
        handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise KptiprofError(
            f"Cannot use {folder} as a folder: {error.strerror}.", "Choose another with -o."
        ) from error
    try:
        _lock(handle, folder)
        if (folder / SWEEP_FILE).exists():
            wanted = _resumed(read_sweep(folder), wanted, folder)
        elif any(folder.iterdir()):
            raise KptiprofError(
                f"{folder} is not empty, and holds no sweep.", "Choose a new folder with -o."
            )
        write_sweep(wanted, folder)
        for state, workload in itertools.product(wanted.states, wanted.workload_names):
            (folder / state.name / workload).mkdir(parents=True, exist_ok=True)
        try:
            yield wanted
        finally:
            give_to_caller(folder)
    finally:
        os.close(handle)


def _lock(handle: int, folder: Path) -> None:
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        # Other errors mean a file system without locks, as Lustre can be mounted.
        if error.errno == errno.EWOULDBLOCK:
            raise KptiprofError(
                f"Another sweep is running in {folder}.", "Wait for it to end."
            ) from error


def _resumed(earlier: Sweep, wanted: Sweep, folder: Path) -> Sweep:
    """Rounds and states may be added or dropped. Anything else would mix two experiments."""
    if earlier.mode in ("machine", "cluster"):
        words = (w for s in earlier.states if s not in wanted.states for w in s.parameters)
        wanted = replace(
            wanted,
            original_parameters=earlier.original_parameters,
            original_microcode=earlier.original_microcode or wanted.original_microcode,
            dropped_parameters=sorted({*earlier.dropped_parameters, *words}),
            reboot=earlier.reboot,
            switched=earlier.switched,
            rebooting=earlier.rebooting,
            failed_over=earlier.failed_over,
        )
    if not any(folder.glob("[!_]*/**/*.kprof")):
        return wanted
    was, now = ({"way of changing state": s.mode, **s.settings} for s in (earlier, wanted))
    for name in was:
        if name in now and was[name] != now[name]:
            raise KptiprofError(
                f"The sweep in {folder} has a different {name}: "
                f"{was[name] or 'none'}, not {now[name] or 'none'}.",
                _ELSEWHERE,
            )
    known = {state.name: state for state in earlier.states}
    for state in wanted.states:
        if known.get(state.name) != state and any((folder / state.name).rglob("*.kprof")):
            raise KptiprofError(
                f"{folder / state.name} holds recordings of another state of that name.", _ELSEWHERE
            )
    added = [state.name for state in wanted.states if state.name not in known]
    return replace(wanted, seed=earlier.seed, added_later=earlier.added_later + added)


def pending(sweep: Sweep, folder: Path) -> list[tuple[int, State]]:
    """Each round has every state once, in its own order, so that drift favours none of them."""
    steps = []
    for number in range(1, sweep.rounds + 1):
        order = random.Random(sweep.seed + number).sample(sweep.states, len(sweep.states))
        if number == 1:
            order = sweep.states  # the others are checked against the baseline
        steps += [(number, each) for each in order if unrecorded(sweep, folder, each, number)]
    return steps


def unrecorded(sweep: Sweep, folder: Path, state: State, number: int) -> dict[str, Path]:
    """The workloads that a round still lacks, and where their recordings go."""
    paths = {name: round_path(folder, state, number, name) for name in sweep.workload_names}
    return {name: path for name, path in paths.items() if not path.exists()}


def set_aside(draft: Path, folder: Path, name: str) -> Path:
    """Keeps a recording where no comparison will pick it up."""
    (folder / SET_ASIDE).mkdir(exist_ok=True)
    paths = (folder / SET_ASIDE / f"{name}-{count}.kprof" for count in itertools.count(1))
    return draft.rename(next(path for path in paths if not path.exists()))
