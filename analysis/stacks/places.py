"""Gives a recording's frames their layers, and its threads their roles."""

from functools import cached_property, lru_cache

from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.chains import Positions, groups_of
from kptiprof.analysis.stacks.frames import Frames
from kptiprof.analysis.stacks.table import stacks_of
from kptiprof.tracer.recording.archive import Recording
from kptiprof.tracer.recording.nodes import CLIENT
from kptiprof.tracer.recording.packs import catalog_of

WORKLOAD = "workload"
OTHER_PROCESSES = "other processes"
OTHER_KERNEL_THREADS = "other kernel threads"
COLLECTOR = "kptiprof's collector"
# Neither the workload, nor at work for it.
BYSTANDERS = (OTHER_PROCESSES, COLLECTOR)
COLLECTOR_THREAD = "kptiprof-collec"


class Places:
    def __init__(self, recording: Recording) -> None:
        self.catalog = catalog_of(recording.manifest)
        self.stacks = stacks_of(recording)
        self._roles: dict[tuple[str, str], tuple[str, str | None]] = {}

    @cached_property
    def layers(self) -> dict[str, str]:
        """By function, for those that have one."""
        found = {name: self.catalog.layer_of(name, at) for name, at in self.stacks.modules.items()}
        return {name: layer for name, layer in found.items() if layer}

    @cached_property
    def main_functions(self) -> set[str]:
        """Those that run about once for a syscall or an RPC, probed or not."""
        packs = self.catalog.packs.values()
        return {point.function for pack in packs for point in pack.select("calls")}

    @cached_property
    def _network_file_systems(self) -> set[str]:
        return {layer for pack in self.catalog.packs.values() if pack.rpcs for layer in pack.layers}

    @cached_property
    def alike(self) -> Positions:
        """For each row of `stacks`, the id of one that has the same bucket and layers."""
        layers = self.stacks.chains.shapes(lambda n: (frames.kind_of(n), self.layers.get(n)))
        groups, examples = groups_of(layers, self.stacks.lone_thunk_callers, self.stacks.wake_ups)
        return self.stacks.ids[examples][groups]

    def is_in_network_file_system(self, path: Frames) -> bool:
        return any(self.layers.get(name) in self._network_file_systems for name in path)

    def innermost_layer(self, path: Frames) -> str | None:
        return next((self.layers[name] for name in reversed(path) if name in self.layers), None)

    def passes_through(self, tier: str, path: Frames) -> bool:
        return any(self.catalog.tier_of(self.layers.get(name)) == tier for name in path)

    def role(self, kind: str, name: str) -> tuple[str, str | None]:
        """What a thread is for, and its tier if it works for only one."""
        if (kind, name) not in self._roles:
            self._roles[kind, name] = self._role(kind, name)
        return self._roles[kind, name]

    def _role(self, kind: str, name: str) -> tuple[str, str | None]:
        if kind == WORKLOAD:
            return WORKLOAD, CLIENT
        if name == COLLECTOR_THREAD:
            return COLLECTOR, None
        threads = self.catalog.threads_of(name)
        if threads is None:
            return OTHER_KERNEL_THREADS if kind == "kernel" else OTHER_PROCESSES, None
        tiers = {self.catalog.tier_of(None, role) for role in threads.roles}
        return threads.name, tiers.pop() if len(tiers) == 1 else None

    def is_helpers_job(self, job: str) -> bool:
        """Lustre's own threads have job ids too: their name and uid, as in `ll_sa.1000`."""
        return self.catalog.threads_of(job.rpartition(".")[0]) is not None

    def is_client_helpers_job(self, job: str) -> bool:
        return self.role("kernel", job.rpartition(".")[0])[1] == CLIENT


@lru_cache(maxsize=4)
def places_of(recording: Recording) -> Places:
    return Places(recording)
