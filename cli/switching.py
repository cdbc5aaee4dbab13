"""The options of `sweep` that say which of a cluster's nodes change state, and how."""

from dataclasses import dataclass

import click

from kptiprof.cli.cluster_options import ROLES
from kptiprof.cli.workload_options import option_group
from kptiprof.tracer.cluster.plan import ClusterPlan, names_this_node
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.sweep.cluster import SiteCommands

_USUAL_TIMEOUT_S = 1800
# A role may be given as its option, or as recordings name it.
_ROLE_NAMES = {word: role for option, (role, _) in ROLES.items() for word in (option, role)}


@dataclass(frozen=True)
class SwitchOptions:
    switch: str | None
    reboot: bool
    reboot_command: str | None
    failover_command: str | None
    failback_command: str | None
    ready_command: str | None
    boot_timeout: int | None
    restore: bool

    def nodes_in(self, cluster: ClusterPlan) -> tuple[str, ...]:
        """Those that change state; none unless --switch was given."""
        if self.switch is None:
            own = (name for name, value in vars(self).items() if value and name != "reboot_command")
            if stray := next(own, None):
                raise click.UsageError(f"--{stray.replace('_', '-')} needs --switch ROLES.")
            return ()
        if self.reboot and not self.reboot_command:
            raise click.UsageError(
                "--reboot needs a --reboot-command, which sets the parameters and reboots."
            )
        names: list[str] = []
        for word in self.switch.lower().replace(",", " ").split() or [""]:
            if word not in _ROLE_NAMES:
                raise click.UsageError(f"--switch takes {', '.join(ROLES)}, not {word!r}.")
            if not (
                found := [n for n, roles in cluster.roles.items() if _ROLE_NAMES[word] in roles]
            ):
                option = next(each for each in ROLES if _ROLE_NAMES[each] == _ROLE_NAMES[word])
                raise click.UsageError(f"--switch {word} needs those nodes: give --{option}.")
            names += found
        if own_name := next(
            (n for n in names if names_this_node(n) or n in cluster.through_slurm), None
        ):
            raise KptiprofError(
                f"{own_name} cannot be switched: its reboot would end the sweep, or its Slurm job.",
                "Run the sweep on a node that stays up, and outside an allocation of those nodes.",
            )
        return tuple(dict.fromkeys(names))

    @property
    def site(self) -> SiteCommands:
        return SiteCommands(
            may_reboot=self.reboot,
            reboot=self.reboot_command,
            failover=self.failover_command,
            failback=self.failback_command,
            ready=self.ready_command,
            timeout_s=self.boot_timeout or _USUAL_TIMEOUT_S,
        )


_OPTIONS = (
    click.option(
        "--switch",
        metavar="ROLES",
        help=f"Change these nodes' state, not this one's: {', '.join(ROLES)}.",
    ),
    click.option(
        "--reboot",
        is_flag=True,
        help="With --switch: do reboot them. Without it, only the plan is shown.",
    ),
    click.option(
        "--reboot-command",
        metavar="CMD",
        help="A shell command that applies $KPTIPROF_REMOVE and $KPTIPROF_ADD, and reboots "
        "this machine or $KPTIPROF_NODES.",
    ),
    click.option("--failover-command", metavar="CMD", help="Runs before $KPTIPROF_NODES reboot."),
    click.option("--failback-command", metavar="CMD", help="Runs once they are up again."),
    click.option(
        "--ready-command",
        metavar="CMD",
        help="After Lustre's recovery, wait until this succeeds too.",
    ),
    click.option(
        "--boot-timeout",
        type=click.IntRange(min=1),
        metavar="SECONDS",
        help=f"For a reboot, and for the recovery after it. [default: {_USUAL_TIMEOUT_S}]",
    ),
    click.option(
        "--restore", is_flag=True, help="With --switch: only put the nodes' boot settings back."
    ),
)

switch_options = option_group("switching", SwitchOptions, _OPTIONS)
