"""Probe packs: which kernel functions to probe, and what their modules and threads are for."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, get_args

import msgspec

BUILT_IN = Path(__file__).with_name("packs")
KERNEL = "vmlinux"
FORMAT_CURE = f"Correct the pack; those in {BUILT_IN} show the format."

# Each set includes those before it.
ProbeSet = Literal["default", "calls", "full", "per-page"]
SETS: tuple[ProbeSet, ...] = get_args(ProbeSet)
Tier = Literal["client", "network", "mds", "oss", "server", "backing-store"]
TIERS: tuple[Tier, ...] = get_args(Tier)
# Those whose RPCs the collector can time.
Protocol = Literal["lustre", "nfs"]

# Function and module names are written to tracefs, so they may hold nothing but a name.
FunctionName = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*\Z")]
ModuleName = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9_-]+\Z")]
Prefix = Annotated[str, msgspec.Meta(pattern=r"^([A-Za-z0-9_-]+:)?[A-Za-z0-9_]+\Z")]
Label = Annotated[str, msgspec.Meta(pattern=r"^\w[\w ./+-]*\Z")]


class PackError(Exception):
    """Says what is wrong with a pack (`problem`), and what to do about it (`cure`)."""

    def __init__(self, problem: str, cure: str = FORMAT_CURE) -> None:
        super().__init__(f"{problem} {cure}")
        self.problem = problem
        self.cure = cure


class Mount(NamedTuple):
    type: str
    source: str = ""


class PackTable(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Role(PackTable, frozen=True):
    """A node has the role if it has loaded any of `modules` or mounted any of `filesystems`."""

    tier: Tier | None = None
    modules: tuple[ModuleName, ...] = ()
    filesystems: tuple[str, ...] = ()
    # A glob that the mount's source must match too.
    source: str = ""

    def is_present(self, modules: Collection[str], mounts: Iterable[Mount]) -> bool:
        return any(as_loaded(module) in modules for module in self.modules) or any(
            mount.type in self.filesystems and fnmatchcase(mount.source, self.source or "*")
            for mount in mounts
        )


class Layer(PackTable, frozen=True):
    # None for code that clients and servers share.
    tier: Tier | None = None
    modules: tuple[ModuleName, ...] = ()
    # PREFIX for functions built into the kernel, MODULE:PREFIX for a part of a module.
    prefixes: tuple[Prefix, ...] = ()


class Threads(PackTable, frozen=True):
    """Helper threads of one kind. They work for one of `roles`; if that is empty, for anyone."""

    name: Label
    # Globs for the whole name, which the kernel cuts to 15 characters.
    patterns: tuple[str, ...]
    roles: tuple[Label, ...] = ()


class Wait(PackTable, frozen=True):
    """What a thread is waiting for when it sleeps beneath, or directly in, one of these."""

    name: Label
    beneath: tuple[FunctionName, ...] = ()
    directly_in: tuple[FunctionName, ...] = ()
    # Applies only where LNet has this kind of network and no other.
    network: Label | None = None


@dataclass(frozen=True)
class Point:
    function: str
    # KERNEL for the core kernel. Some kernels build in a module too, such as ext4.
    module: str
    layer: str
    roles: tuple[str, ...]
    set: ProbeSet
    # Only some versions or builds have the function; `note` says which.
    optional: bool
    note: str


@dataclass(frozen=True)
class Pack:
    name: str
    description: str = ""
    roles: Mapping[str, Role] = field(default_factory=dict)
    layers: Mapping[str, Layer] = field(default_factory=dict)
    threads: tuple[Threads, ...] = ()
    points: tuple[Point, ...] = ()
    files: tuple[Path, ...] = ()
    # Being detected is not enough to attach its probes.
    on_request: bool = False
    rpcs: Protocol | None = None
    waits: tuple[Wait, ...] = ()

    def detect(self, modules: Collection[str], mounts: Collection[Mount]) -> tuple[str, ...]:
        """The roles that a node has. With none, the pack does not apply to it."""
        return tuple(name for name, role in self.roles.items() if role.is_present(modules, mounts))

    def select(
        self, probe_set: ProbeSet = "default", roles: Collection[str] | None = None
    ) -> tuple[Point, ...]:
        return tuple(
            point
            for point in self.points
            if SETS.index(point.set) <= SETS.index(probe_set)
            and (roles is None or any(role in roles for role in point.roles))
        )


class Catalog:
    """All packs. Where two of them claim a frame or a thread, the one read later wins."""

    def __init__(self, packs: Iterable[Pack], own_files: Iterable[tuple[str, str]] = ()) -> None:
        # The name and text of each file that is not ours, in the order that they were applied.
        self.own_files = tuple(own_files)
        self.packs = {pack.name: pack for pack in packs}
        self._function_layers: dict[tuple[str, str], str] = {}
        # A whole module is its empty prefix.
        self._prefix_layers: dict[str, dict[str, str]] = {}
        self._layer_tiers: dict[str, Tier] = {}
        self._role_tiers: dict[str, Tier] = {}
        self._threads: list[Threads] = []
        self._waits: dict[str, list[Wait]] = {}
        for pack in self.packs.values():
            self._index(pack)

    def _index(self, pack: Pack) -> None:
        self._function_layers |= {(p.module, p.function): p.layer for p in pack.points}
        self._layer_tiers |= {name: item.tier for name, item in pack.layers.items() if item.tier}
        self._role_tiers |= {name: item.tier for name, item in pack.roles.items() if item.tier}
        self._threads += pack.threads
        for wait in pack.waits:
            for function in (*wait.beneath, *wait.directly_in):
                self._waits.setdefault(function, []).insert(0, wait)
        for name, layer in pack.layers.items():
            for claim in (*(f"{module}:" for module in layer.modules), *layer.prefixes):
                module, _, prefix = claim.rpartition(":")
                self._prefix_layers.setdefault(as_loaded(module), {})[prefix] = name

    def pack(self, name: str) -> Pack:
        if name not in self.packs:
            raise PackError(
                f"There is no probe pack called {name!r}.",
                f"Choose from {', '.join(sorted(self.packs))}, or give the path of a .toml file.",
            )
        return self.packs[name]

    def detect(
        self, modules: Collection[str], mounts: Collection[Mount]
    ) -> dict[str, tuple[str, ...]]:
        """The packs that apply to a node, each with the node's roles."""
        found = {name: pack.detect(modules, mounts) for name, pack in self.packs.items()}
        return {name: roles for name, roles in found.items() if roles}

    def layer_of(self, function: str, module: str = KERNEL) -> str | None:
        """By probe point, else by longest prefix, else by module. Clone suffixes are ignored."""
        function, module = function.partition(".")[0], as_loaded(module)
        if layer := self._function_layers.get((module, function)):
            return layer
        layers = self._prefix_layers.get(module, {})
        matches = [prefix for prefix in layers if function.startswith(prefix)]
        return layers[max(matches, key=len)] if matches else None

    def tier_of(self, layer: str | None, role: str | None = None) -> Tier | None:
        """The layer's own tier; for shared code, that of the role that ran it."""
        return self._layer_tiers.get(layer or "") or self._role_tiers.get(role or "")

    def threads_of(self, comm: str) -> Threads | None:
        for threads in reversed(self._threads):
            if any(fnmatchcase(comm, pattern) for pattern in threads.patterns):
                return threads
        return None

    def wait_of(self, path: Sequence[str], networks: Collection[str] = ()) -> str | None:
        """`path` ends at the function that slept. The innermost frame that has a name gives it."""
        for depth, function in enumerate(reversed(path)):
            for wait in self._waits.get(function, ()):
                on_network = wait.network is None or set(networks) == {wait.network}
                if on_network and (not depth or function in wait.beneath):
                    return wait.name
        return None


def as_loaded(module: str) -> str:
    """The kernel spells a module's dashes as underscores."""
    return module.replace("-", "_") or KERNEL
