"""`kptiprof merge`: joins what servers recorded by themselves to a job's recording."""

from pathlib import Path

import click

from kptiprof.analysis.render.prose.losses import describe_losses
from kptiprof.analysis.text import counted, duration, printable
from kptiprof.cli.cluster_options import named_roles, role_options
from kptiprof.cli.output import force_option, tell
from kptiprof.tracer.cluster.plan import roles_by_name
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.files.output import check_writable
from kptiprof.tracer.importers.captures import open_input
from kptiprof.tracer.importers.joining import Joined, Merger, choose_job, given_for
from kptiprof.tracer.recording.archive import write_recording
from kptiprof.tracer.recording.manifest import Manifest

_MOST_SKEW_S = 1e9


def _skews(
    _context: click.Context, _option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, float]:
    skews = {}
    for text in texts:
        name, _, seconds = text.partition("=")
        try:
            skews[name] = float(seconds)
        except ValueError:
            raise click.BadParameter(f"{text!r} is not NODE=SECONDS.") from None
        if not abs(skews[name]) < _MOST_SKEW_S:
            raise click.BadParameter(f"{seconds} is not a clock's error in seconds.")
    return skews


@click.command()
@click.argument("files", nargs=-1, required=True, type=Path, metavar="FILE...")
@click.option("-o", "--output", required=True, type=Path, metavar="FILE")
@force_option
@role_options("These are {}. [default: by their modules]")
@click.option(
    "--skew",
    multiple=True,
    callback=_skews,
    metavar="NODE=SECONDS",
    help="How far this node's clock was ahead. [default: measured from RPCs, or else 0]",
)
def command(
    files: tuple[Path, ...],
    output: Path,
    force: bool,
    skew: dict[str, float],
    **node_sets: tuple[str, ...],
) -> int:
    """Join servers' own captures to the recording of a job that ran meanwhile.

    `kptiprof install-collector --kit` makes what a server needs for that.

    \b
    Example:
      kptiprof merge job.kprof mds1.capture oss*.capture -o all.kprof
    """
    if len(files) < 2 and files[0].suffix == ".kprof":
        raise click.UsageError("Give the job's recording, and at least one capture to join to it.")
    check_writable(output, force)
    if output.exists() and any(path.exists() and output.samefile(path) for path in files):
        raise KptiprofError(f"{output} is also an input.", "Choose another name for -o.")
    roles = roles_by_name(named_roles(node_sets))
    inputs = [open_input(path) for path in files]
    job = choose_job(inputs)
    _check_names([*roles, *skew], [each.manifest for each in inputs])
    if any(given_for(node.name, list(skew)) for node in job.manifest.nodes):
        raise click.UsageError(f"--skew counts from the clock of {job.path}; name another's node.")
    merger = Merger(job)
    joined = [node for each in inputs if each is not job for node in merger.add(each, skew)]
    _assign_roles(job.manifest, roles, joined)
    write_recording(merger.result(), output, force)
    traced = sum(run.traced for run in job.manifest.runs)
    for each in joined:
        click.echo(printable(_describe(each, traced)))
    click.echo(printable(f"Wrote {counted(len(job.manifest.nodes), 'node')} to {output}."))
    for note in describe_losses(job.manifest.runs):
        tell(f"warning: {note}")
    return 0


def _check_names(names: list[str], manifests: list[Manifest]) -> None:
    known = [node.name for manifest in manifests for node in manifest.nodes]
    for name in names:
        if not any(given_for(each, [name]) for each in known):
            raise KptiprofError(f"No input holds a node {name}.", f"They hold {', '.join(known)}.")


def _assign_roles(
    manifest: Manifest, roles: dict[str, tuple[str, ...]], joined: list[Joined]
) -> None:
    for node in manifest.nodes:
        if name := given_for(node.name, list(roles)):
            node.roles = list(dict.fromkeys([*roles[name], *node.roles]))
    if unknown := [each.node.name for each in joined if not each.node.roles]:
        raise KptiprofError(
            f"The modules of {', '.join(unknown)} do not say what it serves.",
            "Name it with --mds, --oss or --routers.",
        )


def _describe(joined: Joined, traced_runs: int) -> str:
    node, skew = joined.node, joined.skew
    clock = f"{duration(abs(skew.ahead_ns))} {'behind' if skew.ahead_ns < 0 else 'ahead'}"
    if skew.error_ns is not None:
        clock += f" (within {duration(skew.error_ns)}, by {counted(skew.matches, 'RPC')})"
    elif not skew.ahead_ns:
        clock = "taken to be right"
    runs = f"{joined.covered_runs} of {counted(traced_runs, 'traced run')}"
    return f"{node.name} ({', '.join(node.roles)}): {runs}; its clock was {clock}."
