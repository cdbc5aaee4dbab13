"""`kptiprof redact`: copies of recordings that may leave the site."""

import os
from pathlib import Path

import click

from kptiprof.analysis.runs.redaction.recordings import Redactor
from kptiprof.analysis.runs.sides import recordings_in
from kptiprof.analysis.text import counted
from kptiprof.cli.output import tell
from kptiprof.cli.redaction import make_redactor
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.files.output import check_writable
from kptiprof.tracer.files.scratch import scratch_folder
from kptiprof.tracer.recording.archive import SUFFIX, read_recording, write_recording
from kptiprof.tracer.recording.sweep_folder import SWEEP_FILE, read_sweep, write_sweep


@click.command()
@click.argument("paths", metavar="FILE...", nargs=-1, required=True, type=Path)
@click.option("-o", "--output", required=True, type=Path, metavar="DIR", help="A new folder.")
def command(paths: tuple[Path, ...], output: Path) -> None:
    """Copy recordings without their host names, user names, paths and arguments.

    Each FILE is a recording, a folder of them or a sweep. Redact in one command all that will be
    compared: the stand-ins for arguments differ from one command to the next.

    \b
    Example:
      kptiprof redact before.kprof after.kprof -o for-vendor
    """
    if os.path.lexists(output):
        raise KptiprofError(f"{output} already exists.", "Give -o the name of a new folder.")
    check_writable(output, force=False)
    redactor = make_redactor()
    files = [(path, file) for path in paths for file in _recordings(path)]
    for _, file in files:
        redactor.learn(read_recording(file))
    try:
        with scratch_folder("draft", output.parent) as scratch:
            draft = scratch / "draft"
            _copy(redactor, files, draft)
            draft.rename(output)
    except OSError as error:
        raise KptiprofError(
            f"Could not write {output}: {error.strerror}.",
            "Free some space or choose another folder.",
        ) from error
    tell(f"wrote {counted(len(files), 'recording')} to {output}")
    for name, alias in redactor.aliases.hosts.items():
        tell(f"for you alone: {alias} is {name}")


def _recordings(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    folders = [path]
    if (path / SWEEP_FILE).exists():
        sweep = read_sweep(path)
        folders = [path / s.name / name for s in sweep.states for name in sweep.workload_names]
    if found := [file for folder in folders for file in recordings_in(folder)]:
        return found
    raise KptiprofError(
        f"There is no {SUFFIX} file in {path}.", "Give recordings or their folders."
    )


def _copy(redactor: Redactor, files: list[tuple[Path, Path]], folder: Path) -> None:
    for path, file in files:
        target = top = folder / redactor.file_name(path.resolve() if path.is_dir() else path)
        if file != path:
            names = (redactor.file_name(Path(part)) for part in file.relative_to(path).parts)
            target = top.joinpath(*names)
        if target.exists():
            raise KptiprofError(
                f"Two of the inputs would both be {target.relative_to(folder)}.",
                "Give their folders, or rename one.",
            )
        target.parent.mkdir(parents=True, exist_ok=True)
        write_recording(redactor.recording(read_recording(file)), target)
        if (path / SWEEP_FILE).exists() and not (top / SWEEP_FILE).exists():
            write_sweep(redactor.sweep(read_sweep(path)), top)
