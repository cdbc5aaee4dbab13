"""Chooses the function probes for this node, from what is loaded and mounted and what was asked."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from kptiprof.probes.catalog import (
    KERNEL,
    SETS,
    Catalog,
    Mount,
    PackError,
    ProbeSet,
)
from kptiprof.probes.pack_files import load_catalog, pack_name
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.files.text import read_or_empty
from kptiprof.tracer.system.host import MOUNTS

AUTOMATIC = "auto"
NO_PACKS = "none"
_GLOB = r"[\w*?\[\]!-]+"
_REQUEST = re.compile(rf"(?:({_GLOB}):)?({_GLOB})", re.ASCII)
MOST_REQUESTS = 1024  # MAX_REQUESTS in the collector
# By the collector's word for it: why a point cannot be attached.
REFUSALS = {
    "no-module": "its module is not loaded",
    "no-symbol": "this build has no such symbol: it is inlined, or from another version",
    "not-traceable": "the kernel does not allow a probe there",
    "too-many": "too many functions match; the limit is about 1,000",
    "no-kprobes": "this kernel has no kprobes, and fentry cannot attach there",
    "kprobes-off": "kprobes are turned off, and fentry cannot attach there",
    "no-tracefs": "tracefs is not mounted on /sys/kernel/tracing",
    "tracefs-denied": "tracefs may not be written: that needs root, and no lockdown",
    "not-loaded": "the kernel would not load the probe program",
    "shed": "it was detached to keep to the budget",
    "silent": "it attached but did not fire; kernel.ftrace_enabled or kprobes/enabled may be 0",
}
# The modules that a node has loaded, and its mounts.
NodeFacts = tuple[frozenset[str], frozenset[Mount]]


@dataclass(frozen=True)
class Probing:
    """`functions` and `own` are MODULE:FUNCTION; `own` are the user's, and must exist."""

    functions: tuple[str, ...] = ()
    own: tuple[str, ...] = ()
    protocols: tuple[str, ...] = ()
    kernel_threads: bool = False
    packs: tuple[str, ...] = ()
    roles: tuple[str, ...] = ()
    own_packs: tuple[tuple[str, str], ...] = ()

    def arguments(self) -> list[str]:
        return [
            *(f"--function={name}" for name in dict.fromkeys((*self.own, *self.functions))),
            *(f"--rpcs={protocol}" for protocol in self.protocols),
            *(["--kernel-threads"] if self.kernel_threads else []),
        ]


@contextmanager
def explaining_packs() -> Iterator[None]:
    try:
        yield
    except PackError as error:
        raise KptiprofError(error.problem, error.cure) from error


def detect_here(catalog: Catalog) -> dict[str, tuple[str, ...]]:
    """The packs that apply to this node, each with the node's roles."""
    return catalog.detect(*facts_of(read_or_empty("/proc/modules"), read_or_empty(MOUNTS)))


def facts_of(modules: str, mountinfo: str) -> NodeFacts:
    """From a node's /proc/modules and /proc/self/mountinfo."""
    rows = (line.partition(" - ")[2].split() for line in mountinfo.splitlines())
    return (
        frozenset(line.partition(" ")[0] for line in modules.splitlines()),
        frozenset(Mount(row[0], row[1]) for row in rows if len(row) > 1),
    )


def load_packs(
    choices: Sequence[str], keywords: Sequence[str] = (AUTOMATIC, NO_PACKS)
) -> tuple[Catalog, list[tuple[str, ProbeSet]]]:
    """Each choice is a pack's name or a .toml file, with or without `:SET` after it."""
    parsed = [_split_set(choice) for choice in choices]
    files = [Path(name) for name, _ in parsed if name.endswith(".toml")]
    with explaining_packs():
        catalog = load_catalog(files)
        named = [(pack_name(Path(n)) if n.endswith(".toml") else n, s) for n, s in parsed]
        for name, _ in named:
            if name not in keywords:
                catalog.pack(name)
    return catalog, named


def _split_set(choice: str) -> tuple[str, ProbeSet]:
    name, colon, probe_set = choice.rpartition(":")
    if not colon or choice.endswith(".toml"):
        return choice, "default"
    if probe_set not in SETS:
        raise KptiprofError(
            f"There is no set of probes called {probe_set!r}.", f"Choose from {', '.join(SETS)}."
        )
    return name, probe_set


def choose_probes(
    packs: str = AUTOMATIC,
    own: Sequence[str] = (),
    kernel_threads: bool | None = None,
    node: NodeFacts | None = None,
) -> Probing:
    """For this node, unless another is given."""
    catalog, named = load_packs([part.strip() for part in packs.split(",") if part.strip()])
    detected = catalog.detect(*node) if node else detect_here(catalog)
    automatic = [name for name in detected if not catalog.pack(name).on_request]
    sets: dict[str, ProbeSet] = {}
    for name, probe_set in sorted(named, key=lambda choice: choice[0] != AUTOMATIC):
        sets |= dict.fromkeys({AUTOMATIC: automatic, NO_PACKS: []}.get(name, [name]), probe_set)
    chosen = [catalog.pack(name) for name in sets]
    if kernel_threads is None:
        kernel_threads = bool(automatic) or any(not pack.on_request for pack in chosen)
    probing = Probing(
        functions=tuple(
            f"{point.module}:{point.function}"
            for pack in chosen
            for point in pack.select(sets[pack.name], detected.get(pack.name))
        ),
        own=tuple(map(_request, own)),
        protocols=tuple(sorted({pack.rpcs for pack in chosen if pack.rpcs})),
        kernel_threads=kernel_threads,
        packs=tuple(sets),
        own_packs=catalog.own_files,
        roles=tuple(dict.fromkeys(role for name in automatic for role in detected[name])),
    )
    if len({*probing.functions, *probing.own}) > MOST_REQUESTS:
        raise KptiprofError(
            f"More than {MOST_REQUESTS} function probes were asked for.", "Choose fewer."
        )
    return probing


def _request(text: str) -> str:
    """A function with no module is looked for in all of them, and in the core kernel."""
    found = _REQUEST.fullmatch(text)
    if not found:
        raise KptiprofError(
            f"--probe {text} does not name a function.",
            f"Give MODULE:FUNCTION, such as 'mdt:mdt_reint_*' or {KERNEL}:vfs_read.\n"
            "Leave out a suffix such as .isra.0: clones are found by themselves.",
        )
    module = found[1] or "*"
    return f"{module if '[' in module else module.replace('-', '_')}:{found[2]}"
