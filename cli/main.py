"""The entry point: finds the subcommand, and turns expected failures into messages."""

import errno
import gc
import importlib
import io
import os
import signal
import sys
import traceback
from contextlib import suppress

import click
from click.shell_completion import CompletionItem

from kptiprof.analysis.text import printable
from kptiprof.cli.completion import offer_files
from kptiprof.cli.output import silence, to_stderr
from kptiprof.tracer.errors import EXIT_FAILURE, KptiprofError
from kptiprof.tracer.version import VERSION

_WRITE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EBADF)
_OBJECTS_PER_COLLECTION = 200_000
# These keep what they make until they end, so no search for cycles would find much.
_KEEPING_ALL = {"diff", "report", "flamegraph", "estimate"}
_ONLY_READING = {*_KEEPING_ALL, "import", "trend"}
# Name -> (module, summary). A module is imported only when its command runs, to start quickly.
COMMANDS = {
    "record": ("record", "Run a command and record where its time goes."),
    "diff": ("diff", "Say what was lost between two recordings, and where."),
    "report": ("report", "Show one recording."),
    "flamegraph": ("flamegraph", "Draw one recording, or the difference between two."),
    "sweep": ("sweep", "Run a command in several mitigation states, and cost each one."),
    "estimate": ("estimate", "Bound the mitigations' cost from one mitigated recording."),
    "import": ("import_logs", "Make a recording of benchmarks' old logs, or of profiles."),
    "merge": ("merge", "Join servers' own captures to a job's recording."),
    "trend": ("trend", "Follow many runs by date or by node count."),
    "redact": ("redact", "Copy recordings without host names, paths and arguments."),
    "state": ("state", "Say which mitigations run on a host."),
    "probes": ("probes", "List the function probes, and whether they can attach here."),
    "doctor": ("doctor", "Say what can be traced here, and how to get the rest."),
    "install-collector": ("install_collector", "Prepare nodes for users who are not root there."),
    "completion": ("completion", "Print the script that completes commands in a shell."),
}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"kptiprof.cli.{COMMANDS[cmd_name][0]}")
        command: click.Command = module.command
        if ctx.resilient_parsing:  # a shell is asking what may come next
            offer_files(command)
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # click would exit with 1, which `diff` keeps for a regression
            return _end_quietly()

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        """Without importing every command for its summary."""
        names = (name for name in COMMANDS if name.startswith(incomplete))
        options = click.Command.shell_complete(self, ctx, incomplete)
        return [CompletionItem(name, help=COMMANDS[name][1]) for name in names] + options

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="kptiprof", message="%(prog)s %(version)s")
def kptiprof() -> None:
    """Shows where the time went when CPU mitigations slow a workload.

    \b
    Example:
      kptiprof record --repeat 5 -o before.kprof -- mpirun ior -w -r
      (change the mitigations)
      kptiprof record --repeat 5 -o after.kprof -- mpirun ior -w -r
      kptiprof diff before.kprof after.kprof
    """


def main(argv: list[str]) -> int:
    """Runs one command line. A command's return value, if any, is the exit status."""
    try:
        status = kptiprof.main(argv, prog_name="kptiprof", standalone_mode=False)
        sys.stdout.flush()
    except KptiprofError as error:
        to_stderr(f"kptiprof: error: {printable(error.problem)}")
        for line in error.cure.splitlines():
            to_stderr(f"  {printable(line)}")
        return error.exit_code
    except click.ClickException as error:
        with suppress(OSError):
            error.show()
        return error.exit_code
    except click.Abort:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        return _end_quietly()
    except OSError as error:
        if error.errno not in _WRITE_ERRORS:
            raise
        silence(sys.stdout)
        to_stderr(f"kptiprof: error: Could not write the output: {error.strerror}.")
        return EXIT_FAILURE
    return status if isinstance(status, int) else 0


def _end_quietly() -> int:
    silence(sys.stdout)
    return 128 + signal.SIGPIPE


def _fill_closed_streams() -> None:
    """Otherwise the next file to be opened would be taken for stdin, stdout or stderr."""
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            os.dup2(os.open(os.devnull, os.O_RDWR), number)
            os.set_inheritable(number, True)
            setattr(sys, name, os.fdopen(number, "w" if number else "r", closefd=False))


def _report_fault(error: Exception) -> int:
    if isinstance(error, MemoryError):
        to_stderr("kptiprof: error: There is not enough memory for this.")
        to_stderr("  Raise the limit (ulimit -v, Slurm's --mem), or use a larger machine.")
    else:
        for line in "".join(traceback.format_exception(error)).splitlines():
            to_stderr(printable(line))
        to_stderr(f"kptiprof: error: This is a fault in kptiprof {VERSION}.")
        to_stderr("  Please report it, with the lines above.")
    return EXIT_FAILURE


def run() -> None:
    _fill_closed_streams()
    # Under an ASCII locale, a name with an accent must not end in a traceback.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Libraries make many objects that last, and searching them for cycles is a tenth of a `diff`.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    if _KEEPING_ALL.intersection(sys.argv[1:2]):
        gc.disable()
    if _ONLY_READING.intersection(sys.argv[1:2]):
        # No matrix here repays a thread for each CPU. A workload must not inherit this.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        status = main(sys.argv[1:])
    except Exception as error:  # Python would exit with 1, which `diff` keeps for a regression
        status = _report_fault(error)
    gc.freeze()
    sys.exit(status)


if __name__ == "__main__":
    run()
