"""The options that say which other nodes are recorded."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import click

from kptiprof.cli.output import tell
from kptiprof.cli.workload_options import Decorator, WorkloadOptions, option_group
from kptiprof.tracer.cluster.plan import (
    DEFAULT_TIMEOUT_S,
    ClusterPlan,
    allocated_nodes,
    expand,
    roles_by_name,
    steps_wait_for_ours,
)
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.recording.nodes import CLIENT, ROUTER, node_set
from kptiprof.tracer.session.runs import Plan

# Option -> its role, and what those nodes are.
ROLES = {
    "clients": (CLIENT, "nodes that run the job"),
    "mds": ("mds", "metadata servers"),
    "oss": ("oss", "object or other file servers"),
    "routers": (ROUTER, "LNet routers"),
}


def role_options(template: str) -> Decorator:
    def decorate(function: Callable[..., int]) -> Callable[..., int]:
        for name, (_, nodes) in reversed(ROLES.items()):
            text = template.format(nodes)
            function = click.option(f"--{name}", multiple=True, metavar="NODES", help=text)(
                function
            )
        return function

    return decorate


def named_roles(given: Mapping[str, tuple[str, ...]]) -> dict[str, list[str]]:
    """From the options' node sets to each role's names."""
    return {
        role: [name for text in given[option] for name in expand(text)]
        for option, (role, _) in ROLES.items()
    }


@dataclass(frozen=True)
class ClusterOptions:
    clients: tuple[str, ...]
    mds: tuple[str, ...]
    oss: tuple[str, ...]
    routers: tuple[str, ...]
    via: str | None
    local: bool
    allow_missing: bool
    collector: str | None
    node_timeout: int

    def added_to(self, plan: Plan, workload: WorkloadOptions) -> Plan:
        names = named_roles(vars(self))
        self._check(plan, any(names.values()))
        if self.local or plan.trace.backend != "libbpf":
            return plan
        allocation = allocated_nodes()
        if plan.command and not self.clients:
            names[CLIENT] = allocation
        if self.via == "srun" and (outside := set(names[CLIENT]) - set(allocation)):
            raise KptiprofError(
                f"srun cannot reach {node_set(outside)}, which is not in this Slurm allocation.",
                "Record inside sbatch or salloc, or leave out --via.",
            )
        if not any(names.values()):
            return plan
        cluster = ClusterPlan(
            roles=roles_by_name(names),
            through_slurm=frozenset(() if self.via == "ssh" else {*names[CLIENT]} & {*allocation}),
            collector=self.collector,
            allow_missing=self.allow_missing,
            timeout_s=self.node_timeout,
            probes=workload.probes,
            kernel_threads=workload.kernel_threads,
        )
        if cluster.through_slurm and plan.command and steps_wait_for_ours():
            tell("setting SLURM_OVERLAP=1, or this Slurm's steps would wait for the collectors")
            os.environ["SLURM_OVERLAP"] = "1"
        return replace(plan, cluster=cluster, trace=replace(plan.trace, may_fall_back=False))

    def _check(self, plan: Plan, names_nodes: bool) -> None:
        if names_nodes and self.local:
            raise click.UsageError("--local records this node alone; leave out the other nodes.")
        if names_nodes and plan.trace.backend != "libbpf":
            raise click.UsageError("Other nodes can be recorded only with --backend libbpf.")
        if self.clients and plan.pids:
            raise click.UsageError("--pid follows processes on this node; leave out --clients.")
        if self.collector is not None and not re.fullmatch(r"/[^\n]*\S", self.collector):
            raise click.UsageError("--collector must be the full path of a file on the nodes.")


_OPTIONS = (
    role_options("Record these {} too."),
    click.option(
        "--via",
        type=click.Choice(["ssh", "srun"]),
        help="How to reach the clients. [default: srun inside a Slurm allocation]",
    ),
    click.option("--local", is_flag=True, help="Record this node alone, even in an allocation."),
    click.option("--allow-missing", is_flag=True, help="Go on without nodes that fail."),
    click.option(
        "--collector", metavar="PATH", help="Where the nodes have it, if not in the usual place."
    ),
    click.option(
        "--node-timeout",
        type=click.IntRange(1, 3600),
        default=DEFAULT_TIMEOUT_S,
        show_default=True,
        metavar="SECONDS",
        help="How long a node, or this one, may be silent before it counts as lost.",
    ),
)

cluster_options = option_group("cluster", ClusterOptions, _OPTIONS)
