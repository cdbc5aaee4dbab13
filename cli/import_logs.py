"""kptiprof import"""

import os
from pathlib import Path

import click

from kptiprof.analysis.benchmarks.importing import Import, ImportedRun, import_logs
from kptiprof.analysis.benchmarks.patterns import parse_patterns
from kptiprof.analysis.render.blocks import Table, View
from kptiprof.analysis.render.documents.host import (
    BpftraceDocument,
    LoggedRunDoc,
    LogsDocument,
    PackedDocument,
    ProfileFileDoc,
    ProfilesDocument,
)
from kptiprof.analysis.render.formats.terminal import print_view
from kptiprof.analysis.render.prose.losses import describe_losses
from kptiprof.analysis.state.dumps import MAX_DUMP_BYTES, read_dump
from kptiprof.analysis.text import counted, first_few, printable, quantity
from kptiprof.cli.import_traces import TraceImport, kind_of
from kptiprof.cli.output import force_option, json_option, print_json, tell
from kptiprof.tracer.capture.spool import Spool
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.files.output import check_writable
from kptiprof.tracer.files.text import read_bounded
from kptiprof.tracer.importers.kinds import Kind
from kptiprof.tracer.recording.archive import write_recording
from kptiprof.tracer.recording.manifest import Snapshot
from kptiprof.tracer.system.privilege import user_names

_MAX_ROWS = 40
_MAX_FIGURES = 4
_MAX_RUN_WARNINGS = 20
_path = click.Path(path_type=Path, readable=False)


@click.command("import")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=_path)
@click.option("-o", "--output", required=True, type=_path, help="The recording to write.")
@force_option
@click.option("--label", default="", help="A name for these runs, such as 'before'.")
@click.option(
    "--metric",
    "metrics",
    multiple=True,
    metavar="NAME[:OPTION,...]=REGEX",
    help="Read a figure from any output. Options: a unit, higher or lower, work, "
    "and mean, sum, first or last.",
)
@click.option("--state", type=_path, help="The host's lscpu output or sysfs dump at the time.")
@click.option(
    "--event", metavar="NAME", help="Of a profile: the event to keep, or the one that it was of."
)
@click.option(
    "--every-node",
    is_flag=True,
    help="Of a large cluster's raw captures: keep each node's rows, and do not sum them by role.",
)
@json_option
def command(
    files: tuple[Path, ...],
    output: Path,
    force: bool,
    label: str,
    metrics: tuple[str, ...],
    state: Path | None,
    event: str | None,
    every_node: bool,
    as_json: bool,
) -> None:
    """Make a recording of benchmarks' old logs, or of profiles. Each run or profile is one repeat.

    A profile is perf.data, folded stacks, or what `perf script`, `perf report`, BCC's profile or
    bpftrace printed. Text may be compressed, or - for standard input. FILE may also be the
    folder that `record --raw`, or a `record` that was killed, left behind.

    \b
    Example:
      kptiprof import --state lscpu-2017.txt -o before.kprof ior-2017-*.out
      kptiprof import --metric 'copy:MiB/s=copied at ([0-9.]+)' -o cp.kprof cp.log
      kptiprof import -o before.kprof before-*.perf.data
    """
    check_writable(output, force)
    for path in (*files, state):
        if path and os.path.exists(path) and output.exists() and output.samefile(path):
            raise KptiprofError(f"{output} is also an input.", "Choose another name for -o.")
    if any(Spool.is_at(path) for path in files):
        if len(files) > 1 or state:
            raise click.UsageError("Import a folder of raw captures by itself, without --state.")
        _pack_raw_captures(Spool(files[0]), output, force, label, metrics, every_node, as_json)
        return
    if every_node:
        raise click.UsageError("--every-node is for the folder that `record --raw` leaves.")
    snapshot = _read_state(state) if state else None
    paths = [Path("/dev/stdin") if str(path) == "-" else path for path in files]
    kinds = [(path, Kind.LOG if metrics else kind_of(path)) for path in paths]
    if any(kind is not Kind.LOG for _, kind in kinds):
        traces = TraceImport(label, snapshot)
        write_recording(traces.read(kinds, event), output, force)
        _describe_traces(traces, output, as_json)
        return
    if event:
        raise click.UsageError("--event is for profiles, and these files are not.")
    with import_logs(paths, label, metrics, snapshot, user_names()) as imported:
        write_recording(imported.recording, output, force)
    if as_json:
        print_json(_document(imported, output))
    else:
        _print_runs(imported, output)
    for warning in _run_warnings(imported.described) + imported.warnings:
        tell(f"warning: {warning}")


def _describe_traces(traces: TraceImport, output: Path, as_json: bool) -> None:
    count = len(traces.runs)
    if as_json:
        is_profile = isinstance(traces.runs[0], ProfileFileDoc)
        kind = ProfilesDocument if is_profile else BpftraceDocument
        print_json(kind.of(traces, output=printable(str(output)), run_count=count))
    else:
        for line in [*traces.lines[:_MAX_ROWS], f"Wrote {counted(count, 'run')} to {output}."]:
            click.echo(printable(line))
    for warning in traces.warnings:
        tell(f"warning: {warning}")


def _pack_raw_captures(
    spool: Spool,
    output: Path,
    force: bool,
    label: str,
    metrics: tuple[str, ...],
    every_node: bool,
    as_json: bool,
) -> None:
    from kptiprof.tracer.capture.packing import (
        pack,  # it loads numpy and pyelftools, which logs never need
    )

    recording = pack(spool, every_node)
    manifest = recording.manifest
    manifest.label = label or manifest.label
    manifest.metric_patterns += metrics
    parse_patterns(manifest.metric_patterns)
    write_recording(recording, output, force)
    notes = describe_losses(manifest.runs) + ["The recording is partial."] * manifest.partial
    count = len(manifest.runs)
    if as_json:
        print_json(
            PackedDocument.of(output=printable(str(output)), run_count=count, warnings=notes)
        )
    else:
        click.echo(printable(f"Wrote {counted(count, 'run')} to {output}."))
    for note in notes:
        tell(f"warning: {note}")


def _read_state(path: Path) -> Snapshot:
    data = read_bounded(path, MAX_DUMP_BYTES, "Give --state a file of lscpu's output.")
    return read_dump(data, str(path))


def _run_warnings(runs: list[ImportedRun]) -> list[str]:
    failures = [(n, run, run.result.failure) for n, run in enumerate(runs, 1) if run.result.failure]
    notes = [(n, run, note) for n, run in enumerate(runs, 1) for note in run.result.warnings]
    lines = [f"run {number} ({run.path}): {text}" for number, run, text in failures + notes]
    if len(lines) > _MAX_RUN_WARNINGS:
        lines[_MAX_RUN_WARNINGS:] = [f"{len(lines) - _MAX_RUN_WARNINGS} more; see --json."]
    return lines


def _document(imported: Import, output: Path) -> LogsDocument:
    return LogsDocument.of(
        imported,
        output=printable(str(output)),
        run_count=len(imported.recording.manifest.runs),
        runs=[LoggedRunDoc.of(e.result, file=printable(str(e.path))) for e in imported.described],
    )


def _print_runs(imported: Import, output: Path) -> None:
    table = Table(">run", "file", "benchmark", "started", "figures")
    for number, run in enumerate(imported.described[:_MAX_ROWS], 1):
        result = run.result
        figures = [f"{each.name} {quantity(each.value, each.unit)}" for each in result.headlines]
        figures = first_few(figures, _MAX_FIGURES, "and {} more")
        missing = "none: failed" if result.exit_code else "none: incomplete"
        table.add(
            str(number),
            run.path.name,
            f"{result.tool} {result.version or ''}".strip(),
            f"{result.started:%Y-%m-%d %H:%M}" if result.started else "",
            missing if result.failure else ", ".join(figures),
        )
    print_view(View("kptiprof import", [table]))
    count = len(imported.recording.manifest.runs)
    shown = f" (the first {_MAX_ROWS} are shown)" if count > _MAX_ROWS else ""
    click.echo(printable(f"Wrote {counted(count, 'run')}{shown} to {output}."))
