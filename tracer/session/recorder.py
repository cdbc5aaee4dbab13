"""Carries out a plan run by run, and saves the recording however that ends."""

import os
import random
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from kptiprof.tracer.backends.choice import check_tracing
from kptiprof.tracer.capture.spool import RawRun, Spool, SpooledPlan
from kptiprof.tracer.cluster.nodes import Nodes
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.files.output import NameTaken, check_writable, numbered
from kptiprof.tracer.recording.manifest import Manifest, Node, Run
from kptiprof.tracer.session.runs import Plan, run_once, timestamp
from kptiprof.tracer.session.watching import watch_once
from kptiprof.tracer.system.host import storable
from kptiprof.tracer.system.interrupts import Interrupts, catching_interrupts
from kptiprof.tracer.system.privilege import give_to_caller, user_names
from kptiprof.tracer.system.workload import resolve_command
from kptiprof.tracer.version import VERSION

if TYPE_CHECKING:
    from kptiprof.tracer.recording.archive import Recording

_MOST_REPEATS = 3
# Called before each run with the finished runs, the number planned, and whether it is traced.
Progress = Callable[[list[Run], int, bool], None]


class Extender(Protocol):
    """Reads the runs as they end. The tracer stores raw facts, and does not know their meaning."""

    def note(self, run: Run, output: bytes) -> None: ...

    def more_pairs(self, pairs: int) -> int: ...


@dataclass(frozen=True)
class Outcome:
    runs: list[Run]
    signal: int | None
    nodes: list[Node] = field(default_factory=list)
    deleted_runs: int = 0  # by the workload, with the spool that held them
    renamed: Path | None = None  # where it was saved, if its name was taken meanwhile

    @property
    def partial(self) -> bool:
        return self.signal is not None or any(run.cut_short for run in self.runs)

    @property
    def exit_code(self) -> int:
        """That of the first run that failed."""
        codes = (run.exit_code for run in self.runs if run.exit_code)
        return next(codes, 128 + self.signal if self.signal else 0)


def schedule(repeat: int | None, first: int = 0) -> list[tuple[int, bool]]:
    """Each run's pair and whether it is traced. Random order keeps warm-up out of the contrast."""
    if repeat is None:
        return [(0, True)]
    pairs = range(first, first + repeat)
    return [(pair, traced) for pair in pairs for traced in random.sample([False, True], 2)]


def record(
    plan: Plan,
    path: Path,
    force: bool,
    progress: Progress,
    raw: bool = False,
    may_rename: bool = False,
    extender: Extender | None = None,
    plain_runs: Sequence[RawRun] = (),
) -> Outcome:
    """With `raw`, `path` becomes the spool folder, and is not packed.

    `plain_runs` were made already, one for each pair.
    """
    if raw and os.path.lexists(path):
        raise KptiprofError(f"{path} already exists.", "--raw needs the name of a new folder.")
    check_writable(path, force)
    order = [(window, True) for window in range(plan.repeat or 1)]
    if plan.command:
        resolve_command(plan.command)
        order = schedule(plan.repeat)
    saved = place = path.absolute()  # the workload may delete the working folder
    with catching_interrupts() as interrupts, closing(plan.nodes(interrupts)) as nodes:
        spool = _open_spool(place, raw)
        try:
            nodes.connect()
            if not order[0][1]:
                _check_tracing(nodes)  # before a plain run of any length is wasted
            spool.begin(SpooledPlan(_describe(plan, nodes), len(order)))
            _run_all(plan, order, nodes, spool, interrupts, progress, extender, plain_runs)
        except KptiprofError as error:
            if not interrupts.received:
                error.cure += f"\nThe runs so far are kept in {path}." if spool.runs else ""
                raise
        finally:
            nodes.close()
            if not spool.runs:
                spool.remove()
            elif raw:
                give_to_caller(spool.folder, plan.user)
                _put_back(spool, place)
                give_to_caller(place, plan.user)
            else:
                names = numbered(place) if may_rename else iter([place])
                saved = _save(spool, plan, names, force and not may_rename)
    if not spool.runs:
        raise KptiprofError(
            "Interrupted before the first run, so nothing was saved.",
            exit_code=128 + (interrupts.received or 0),
        )
    ends_by_signal = not plan.command and plan.duration_s is None
    signal = None if ends_by_signal else interrupts.received
    renamed = None if saved == place else path.with_name(saved.name)
    return Outcome(spool.runs, signal, nodes.described, spool.deleted_runs, renamed)


def _check_tracing(nodes: Nodes) -> None:
    if nodes.scope_here:
        check_tracing(nodes.trace_here)
    if nodes.has_agents:
        nodes.try_tracing()


def _open_spool(path: Path, raw: bool) -> Spool:
    try:
        if raw:
            path.mkdir()
            return Spool(path)
        return Spool.beside(path)
    except OSError as error:
        raise KptiprofError(
            f"Cannot write in {path.parent}: {error.strerror}.", "Choose another folder."
        ) from error


def _put_back(spool: Spool, path: Path) -> None:
    """It has moved if the workload deleted it."""
    if spool.folder == path:
        return
    try:
        shutil.copytree(spool.folder, path)
    except OSError as error:
        raise KptiprofError(
            f"Could not write {path}: {error.strerror}.", f"The runs are kept in {spool.folder}."
        ) from error
    spool.remove()


def _describe(plan: Plan, nodes: Nodes) -> Manifest:
    return Manifest(
        written_by=VERSION,
        created=timestamp(),
        source=plan.trace.backend,
        label=storable(plan.label),
        users=[storable(name) for name in user_names(plan.user)],
        command=[storable(word) for word in plan.command],
        prepare=plan.prepare and storable(plan.prepare),
        mitigate=list(plan.mitigate),
        packs=list(nodes.packs),
        own_packs=[(storable(name), text) for name, text in plan.trace.probing.own_packs],
        metric_patterns=[storable(pattern) for pattern in plan.metric_patterns],
        nodes=[Node(name=storable(node.name), roles=node.roles) for node in nodes.described],
    )


def _run_all(
    plan: Plan,
    order: list[tuple[int, bool]],
    nodes: Nodes,
    spool: Spool,
    interrupts: Interrupts,
    progress: Progress,
    extender: Extender | None,
    plain_runs: Sequence[RawRun],
) -> None:
    """`order` grows as the extender asks, and by each run that a node dropped out of."""
    repeats = 0
    for position, (pair, traced) in enumerate(order):
        progress(spool.runs, len(order), traced)
        is_last = position + 1 == len(order)
        with _stdin_rewound(bool(extender) or nodes.has_agents or not is_last):
            if plain_runs and not traced:
                plain_runs[pair].facts.run.pair = pair
                raw: RawRun | None = plain_runs[pair]
            elif plan.command:
                raw = run_once(plan, pair, traced, interrupts, nodes, spool)
            else:
                raw = watch_once(plan, pair, interrupts, nodes, spool)
        if raw:
            spool.add(raw)
        if interrupts.received:
            return
        is_spoilt = bool(raw and raw.facts.run.partial and raw.facts.run.absent)
        if is_spoilt and repeats < _MOST_REPEATS and nodes.reconnect():
            repeats += 1
            order.insert(position + 1, (pair, traced))
            continue
        if extender and raw:
            extender.note(raw.facts.run, b"".join(text for text, _ in raw.output.pieces()))
            order += schedule(extender.more_pairs(pair + 1), pair + 1) if is_last else []


@contextmanager
def _stdin_rewound(wanted: bool) -> Iterator[None]:
    """Each run reads the same input, where stdin is a file."""
    position = None
    with suppress(OSError):
        position = os.lseek(0, 0, os.SEEK_CUR)
    yield
    if wanted and position is not None:
        os.lseek(0, position, os.SEEK_SET)


def _save(spool: Spool, plan: Plan, names: Iterator[Path], force: bool) -> Path:
    """Under the first of the names that is free."""
    # Imported here, so that loading pyarrow neither delays nor disturbs the workload.
    from kptiprof.tracer.capture.packing import pack

    kept = f"The runs are kept: `kptiprof import {spool.folder} -o FILE` packs them."
    try:
        recording = pack(spool)
        path = _write(recording, names, force)
    except KptiprofError as error:
        give_to_caller(spool.folder, plan.user)
        error.cure += f"\n{kept}"
        raise
    except MemoryError:
        give_to_caller(spool.folder, plan.user)
        raise KptiprofError("There is not enough memory to pack the recording.", kept) from None
    spool.remove()
    spool.runs = recording.manifest.runs
    give_to_caller(path, plan.user)
    if not recording.table("threads"):
        _explain_no_threads(plan, spool.runs, path)
    return path


def _write(recording: "Recording", names: Iterator[Path], force: bool) -> Path:
    from kptiprof.tracer.recording.archive import write_recording

    for path in names:
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)  # if the workload deleted it
        with suppress(NameTaken):
            write_recording(recording, path, force)
            return path
    raise NameTaken(path)


def _explain_no_threads(plan: Plan, runs: list[Run], path: Path) -> None:
    if plan.pids:
        raise KptiprofError(
            f"The processes slept throughout, so {path} holds nothing of them.",
            "Check --pid, or record for longer.",
        )
    if any(run.traced and not run.partial for run in runs) and not plan.cluster.roles:
        raise KptiprofError(
            f"The probes saw nothing of the workload, so {path} holds only its timings.",
            "In a container, mount a /proc that belongs to its own pid namespace.",
        )
