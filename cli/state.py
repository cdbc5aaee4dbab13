"""kptiprof state"""

import sys
from pathlib import Path
from zipfile import is_zipfile

import click

from kptiprof.analysis.render.documents.host import StateDocument, host_fields
from kptiprof.analysis.render.formats.terminal import print_view
from kptiprof.analysis.render.views.state import state_notes, state_view
from kptiprof.analysis.state import (
    HostState,
    changed_during_run,
    interpret,
    run_state,
    state_changes,
)
from kptiprof.analysis.state.dumps import MAX_DUMP_BYTES, read_dump
from kptiprof.cli.output import json_option, print_json
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.system.host import read_snapshot

_ZIP_MAGIC = b"PK\x03\x04"


@click.command("state")
@click.option(
    "--from",
    "source",
    metavar="FILE",
    help="Read a recording, or the output of lscpu, inxi and the like. - is standard input.",
)
@click.option(
    "--node", metavar="NAME", help="Which node of a recording. [default: a typical client]"
)
@json_option
def command(source: str | None, node: str | None, as_json: bool) -> None:
    """Say which mitigations run on a host, and where each one's cost lands.

    \b
    Examples:
      kptiprof state
      kptiprof state --from before.kprof
      ssh oss1 lscpu | kptiprof state --from -
    """
    if node and not (source and is_zipfile(source)):
        raise click.UsageError("--node needs a recording: give one with --from.")
    state, notes = (interpret(read_snapshot()), []) if source is None else _read(source, node)
    notes += state_notes(state)
    if as_json:
        print_json(StateDocument.of(state, **host_fields(state), notes=notes))
    else:
        print_view(state_view(state, notes))


def _read(source: str, node: str | None) -> tuple[HostState, list[str]]:
    name = "Standard input" if source == "-" else source
    try:
        with sys.stdin.buffer if source == "-" else open(source, "rb") as file:
            data = file.read(MAX_DUMP_BYTES + 1)
    except OSError as error:
        raise KptiprofError(
            f"Cannot read {name}: {error.strerror}.",
            "Give a file that holds lscpu's output, a sysfs listing or a recording.",
        ) from error
    if data.startswith(_ZIP_MAGIC):
        if source == "-":
            raise KptiprofError("A recording cannot be piped in.", "Give its path to --from.")
        return _recorded_state(Path(source), node)
    return interpret(read_dump(data, name)), []


def _recorded_state(path: Path, name: str | None) -> tuple[HostState, list[str]]:
    # pyarrow is slow to import.
    from kptiprof.analysis.render.prose.nodes import odd_note
    from kptiprof.analysis.state.fleet import fleet_of, typical
    from kptiprof.analysis.state.fleet_changes import odd_nodes
    from kptiprof.analysis.state.names import brief
    from kptiprof.tracer.recording.archive import read_recording
    from kptiprof.tracer.recording.nodes import node_set

    recording = read_recording(path)
    names, runs = [each.name for each in recording.manifest.nodes], range(len(recording.hosts))
    if name and name not in names:
        raise KptiprofError(
            f"{path} has no node called {name}.", f"Its nodes are {brief(node_set(names))}."
        )
    fleet = next((each for run in runs if (each := fleet_of(recording, run)).members), None)
    usual = typical(next(iter(fleet.groups.values()))).node if fleet else 0
    node = names.index(name) if name else usual
    states = [state for run in runs if (state := run_state(recording, run, node))]
    if not states:
        raise KptiprofError(
            f"{path} holds no host state.", "Give lscpu's output from the host that it describes."
        )
    # A run that failed to start has no task status, and would seem to lack per-task mitigations.
    states = [state for state in states if state.task_status] or states
    changes = [change for later in states[1:] for change in state_changes(states[0], later)]
    for snapshots in recording.hosts:
        changes += [c for each in snapshots if each.node == node for c in changed_during_run(each)]
    notes = [
        f"The state changed while recording: {change.name} went from {change.base} to {change.new}."
        for change in dict.fromkeys(changes)
    ]
    if fleet and fleet.is_cluster:
        notes.append(f"This is {names[node]}, of {len(names)} nodes; --node chooses another.")
        notes += map(odd_note, odd_nodes(fleet))
    return states[0], notes
