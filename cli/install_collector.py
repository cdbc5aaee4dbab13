"""`kptiprof install-collector`: prepares nodes for users who cannot log in as root."""

import re
from collections import defaultdict
from pathlib import Path

import click

from kptiprof.analysis.text import printable
from kptiprof.cli.given import allow_only, given_options
from kptiprof.tracer.backends.collector import TraceOptions
from kptiprof.tracer.backends.probing import choose_probes, facts_of
from kptiprof.tracer.cluster.installing import (
    KIT_SCRIPT,
    Installation,
    install_here,
    install_on,
    write_kit,
)
from kptiprof.tracer.cluster.plan import expand
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.recording.nodes import node_set
from kptiprof.tracer.system.bundled import INSTALLED_COLLECTOR

_HERE = "this node"


def sudoers_line(who: str, path: Path) -> str:
    return f"{who} ALL=(root) NOPASSWD:NOSETENV: {path} --own-jobs *"


@click.command()
@click.option(
    "--nodes", metavar="NODES", help="Install on these, over ssh as root. [default: here]"
)
@click.option(
    "--to",
    type=Path,
    default=INSTALLED_COLLECTOR,
    show_default=True,
    metavar="PATH",
    help="Elsewhere than this, `record` needs --collector.",
)
@click.option(
    "--capabilities",
    "group",
    default="",
    metavar="GROUP",
    help="Let this group trace its own jobs, by file capabilities and without sudo.",
)
@click.option(
    "--kit",
    type=Path,
    metavar="DIR",
    help="Install nothing. Make a folder with which a server records itself, for `merge`.",
)
@click.option(
    "--probes", default="lustre", show_default=True, metavar="PACK[:SET],...", help="For --kit."
)
def command(nodes: str | None, to: Path, group: str, kit: Path | None, probes: str) -> None:
    """Put a copy of the collector that only root can change on this node, or on others.

    It grants nothing unless asked to, and prints the sudoers line that would.

    \b
    Examples:
      sudo kptiprof install-collector --nodes 'c[01-64]'
      kptiprof install-collector --kit server-kit
    """
    if kit:
        allow_only("--kit", "--probes")
        _make_kit(kit, probes)
        return
    if "--probes" in given_options():
        raise click.UsageError("--probes needs --kit. An installed collector can use every pack.")
    # A sudoers file would read anything else as syntax.
    if not re.fullmatch(r"(/[\w+@-][\w.+@-]*)+", str(to), re.ASCII):
        raise click.UsageError("--to must be a full path, of letters, digits and . _ + @ -.")
    if not re.fullmatch(r"[\w.@ -]*", group):
        raise click.UsageError(f"{group!r} cannot name a group.")
    installation = Installation(to, group)
    if nodes is None:
        failures = {_HERE: install_here(installation)}
    else:
        failures = install_on(expand(nodes), installation)
    _report(installation, failures)


def _make_kit(folder: Path, probes: str) -> None:
    # Of a node with no modules, so that the packs' points for every role are kept.
    probing = choose_probes(probes, kernel_threads=False, node=facts_of("", ""))
    write_kit(folder, TraceOptions(probing=probing))
    click.echo(printable(f"Copy {folder} to each server. There, as root, from before the job:"))
    click.echo(f'  ./{KIT_SCRIPT} > "$(hostname).capture"')
    click.echo("End it with Ctrl-C after the job, and give the files to `kptiprof merge`.")


def _report(installation: Installation, failures: dict[str, str | None]) -> None:
    names = defaultdict(list)
    for name, failure in failures.items():
        names[failure].append(name)
    if installed := names.pop(None, None):
        click.echo(f"Installed {installation.path} on {node_set(installed)}.")
        if installation.group:
            click.echo(f"Members of {installation.group} can trace their own jobs.")
        else:
            click.echo("To let a group trace its own jobs, add this to sudoers there:")
            click.echo(f"  {sudoers_line('%GROUP', installation.path)}")
    if names:
        raise KptiprofError(
            "The collector could not be installed everywhere." if installed else "Not installed.",
            "\n".join(f"{node_set(alike)}: {reason}." for reason, alike in names.items()),
        )
