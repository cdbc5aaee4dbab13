"""`kptiprof flamegraph`: one recording, or the difference between two."""

import glob
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import click

from kptiprof.analysis.ledger.selection import NodeChoice
from kptiprof.analysis.render.flame import Profile, filters
from kptiprof.analysis.render.flame.formats import FORMATS, format_of
from kptiprof.analysis.render.flame.sources import TIMES, Reach, paired_profiles, single_profile
from kptiprof.analysis.runs.sides import Side
from kptiprof.analysis.runs.spans import WHOLE_RUN
from kptiprof.cli.output import force_option, tell
from kptiprof.cli.redaction import load_sides, redact_option
from kptiprof.tracer.cluster.plan import expand
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.files.output import check_writable, whole_file
from kptiprof.tracer.recording.nodes import node_set

_PICTURES = (".png", ".jpg", ".jpeg", ".gif", ".pdf")


@dataclass(frozen=True)
class _NodesAsGiven(NodeChoice):
    """A graph's title has the node set, not each of its names."""

    given: tuple[str, ...] = ()

    @property
    def text(self) -> str:
        return NodeChoice(self.given, self.roles).text


@click.command()
@click.argument("file", type=Path)
@click.argument("new", type=Path, required=False)
@click.option("-o", "--output", metavar="OUT", help="- for stdout. [default: from FILE's name]")
@click.option(
    "--format",
    "kind",
    type=click.Choice(list(FORMATS)),
    help="[default: by OUT's ending, else svg]",
)
@click.option(
    "--time",
    type=click.Choice(list(TIMES)),
    default="all",
    show_default=True,
    help="The workload's on-CPU time, its waiting, both, or the CPU time of other threads.",
)
@click.option(
    "--phase", metavar="NAME", default=WHOLE_RUN, help="Only this phase, such as `write`."
)
@click.option(
    "--node", "nodes", multiple=True, metavar="NODES", help="Only these, as in c[01-16] or oss*."
)
@click.option(
    "--role",
    "roles",
    multiple=True,
    metavar="ROLE",
    help="Only this role: client, mds, oss, lnet (routers) or server.",
)
@click.option("--joined", is_flag=True, help="Go on from the client's waits into the servers.")
@click.option("--rpc", metavar="NAME", help="The servers' handlers of one kind, such as ost_write.")
@click.option("--syscall", "syscalls", multiple=True, metavar="GLOB", help="Only these syscalls.")
@click.option("--frame", "frames", multiple=True, metavar="GLOB", help="Only stacks with these.")
@click.option("--inverted", is_flag=True, help="Start from where the time is spent, not the roots.")
@redact_option
@force_option
def command(
    file: Path,
    new: Path | None,
    output: str | None,
    kind: str | None,
    time: str,
    phase: str,
    nodes: tuple[str, ...],
    roles: tuple[str, ...],
    joined: bool,
    rpc: str | None,
    syscalls: tuple[str, ...],
    frames: tuple[str, ...],
    inverted: bool,
    redact: bool,
    force: bool,
) -> None:
    """Draw FILE's time per unit of work, or with NEW the change from FILE to NEW.

    A filter can be repeated, and then takes what matches any of its values.

    \b
    Examples:
      kptiprof flamegraph before.kprof after.kprof -o change.svg
      kptiprof flamegraph after.kprof --syscall write --inverted -o write.svg
      kptiprof flamegraph before.kprof after.kprof --joined -o cluster.svg
      kptiprof flamegraph before.kprof after.kprof -o change.pb.gz
    """
    if not kind and (output or "").lower().endswith(_PICTURES):
        raise click.UsageError(
            f"A flame graph cannot be written as {output}. Give -o a name that ends in .svg, which "
            "a browser opens and prints; `kptiprof diff --html` makes a page."
        )
    if joined and (rpc or nodes or roles or time != "all"):
        raise click.UsageError(
            "--joined draws all the time: leave out --rpc, --node, --role and --time."
        )
    if rpc and time == "helpers":
        raise click.UsageError("With --rpc, --time is all, cpu or wait.")
    form = FORMATS[kind or format_of(output or "")]
    inputs = [path for path in (file, new) if path]
    sides = load_sides(inputs, redact)
    name = "-vs-".join(Path(side.name).resolve().stem for side in sides)
    target = None if output == "-" else Path(output or name + form.endings[0])
    if target:
        if target.exists() and any(path.samefile(target) for path in inputs):
            raise KptiprofError(f"{target} is also an input.", "Choose another name for -o.")
        check_writable(target, force)
    elif form is FORMATS["pprof"] and sys.stdout.isatty():
        raise click.UsageError("A pprof file is binary. Give -o a file name, or use a pipe.")

    # A plain graph is too narrow to show what merging light callees takes away.
    for side in sides if form is not FORMATS["svg"] or syscalls or frames or inverted else ():
        side.keep_every_stack()
    choice = _NodesAsGiven(_node_globs(nodes, sides), roles, given=nodes)
    if new:
        profiles = list(
            paired_profiles(sides[0], sides[1], time, phase, choice, Reach(joined, rpc))
        )
    else:
        profiles = [single_profile(sides[0], time, phase, choice, Reach(joined, rpc))]
    profiles = _filtered(profiles, syscalls, frames)
    if inverted:
        profiles = [filters.inverted(each) for each in profiles]

    content = form.write(profiles)
    if target is None:
        sys.stdout.buffer.write(content)
    else:
        with whole_file(target, force) as draft:
            draft.write_bytes(content)
        tell(f"wrote {target}")
    if form.weights:
        notes = (note for profile in profiles for note in profile.notes)
        for note in dict.fromkeys((f"weights are {form.weights(profiles[-1])}", *notes)):
            tell(note)


def _node_globs(texts: tuple[str, ...], sides: Sequence[Side]) -> tuple[str, ...]:
    """Brackets make a node set, as for `record`. As a glob, oss[1-12] would be oss1 and oss2."""
    known = {
        node.name for side in sides for each in side.recordings for node in each.manifest.nodes
    }
    globs = []
    for text in texts:
        if text in known:
            globs.append(glob.escape(text))
        elif "*" not in text and "?" not in text:
            globs += (names := expand(text))
            if unknown := known.intersection(names) and set(names) - known:
                tell(f"warning: {node_set(unknown)} of --node {text} is not in the recording")
        elif "[" in text:
            raise click.UsageError(f"--node {text}: give a node set or a glob, not both in one.")
        else:
            globs.append(text)
    return tuple(globs)


def _filtered(
    profiles: list[Profile], syscalls: tuple[str, ...], frames: tuple[str, ...]
) -> list[Profile]:
    for option, patterns, keep in (
        ("--syscall", syscalls, filters.in_syscalls),
        ("--frame", frames, filters.through_frames),
    ):
        profiles = [keep(each, patterns) for each in profiles] if patterns else profiles
        if patterns and not any(each.stacks for each in profiles):
            raise KptiprofError(
                f"No stack matches {option} {' or '.join(patterns)}.",
                "A name must match whole, as the graph shows it; * stands for any text.",
            )
    return profiles
