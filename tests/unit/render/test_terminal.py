"""Help, completion, pipes, colour and narrow terminals."""

import os
import pty
import re
import shlex
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import click
import pytest

from kptiprof.cli.main import COMMANDS, kptiprof, run
from tests.support import DATA, EXAMPLES

PROGRAM = Path(sys.executable).with_name("kptiprof")
OFF, ON = EXAMPLES / "kpti/off.kprof", EXAMPLES / "kpti/on.kprof"


@pytest.mark.parametrize("name", COMMANDS)
def test_help_fits_80_columns_and_has_examples_that_parse(cli, name):
    shown = cli(name, "--help").out
    assert max(map(len, shown.splitlines())) <= 80
    examples = re.findall(
        rf'kptiprof {name}\b(.*?)(?:\)"|$|  | [|>] )', shown.partition("Example")[2], re.M
    )
    assert examples
    context = click.Context(kptiprof)
    for example in examples:
        kptiprof.get_command(context, name).make_context(name, shlex.split(example), context)


@pytest.mark.parametrize(
    "argv",
    [
        ["diff", DATA / "cluster-base.kprof", DATA / "cluster-slow-n2.kprof"],
        ["report", DATA / "mdtest-short.kprof"],
        ["state", "--from", ON],
        ["estimate", ON],
    ],
    ids=lambda argv: argv[0],
)
def test_views_fit_80_columns_and_cut_no_figure(cli, monkeypatch, argv):
    monkeypatch.setenv("COLUMNS", "80")
    shown = cli(*argv).out
    assert 40 < max(map(len, shown.splitlines())) <= 80
    assert not {"\x1b", "…"} & set(shown)


@pytest.mark.parametrize(("variables", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_on_a_terminal(cli, monkeypatch, tmp_path, variables, coloured):
    table = tmp_path / "means.csv"
    columns = "name,unit,before_mean,before_sd,before_n,after_mean,after_sd,after_n"
    table.write_text(f"{columns}\nwrite,MiB/s,100,1,9,50,1,9\n")
    for name in ("NO_COLOR", "FORCE_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)
    for name, value in {"TERM": "xterm", **variables}.items():
        monkeypatch.setenv(name, value)
    screen, terminal = pty.openpty()
    with (
        open(screen, "rb", 0) as reader,
        open(terminal, "w") as writer,
        monkeypatch.context() as own,
    ):
        own.setattr(sys, "stdout", writer)
        assert cli("diff", "--summary", table).status == 0
        writer.write("the end\n")
        writer.flush()
        shown = b""
        while b"the end" not in shown:
            shown += reader.read(4096)
    assert b"worse" in shown
    assert (b"\x1b[31m" in shown) == coloured


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_closed_pipe_ends_the_output_quietly(options):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([PROGRAM, "state", *options], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize(
    ("fault", "message"), [(KeyError("\x1b"), "Please report it"), (MemoryError(), "enough memory")]
)
def test_a_fault_of_our_own_is_not_the_status_of_a_regression(monkeypatch, capsys, fault, message):
    monkeypatch.setattr("kptiprof.cli.main.main", Mock(side_effect=fault))
    monkeypatch.setattr("kptiprof.cli.main.gc", Mock())
    with pytest.raises(SystemExit, match="125"):
        run()
    assert message in capsys.readouterr().err


def test_a_flame_graph_is_not_written_under_a_pictures_name(cli, tmp_path):
    assert cli("flamegraph", ON, "-o", tmp_path / "graph.PNG").status == 2
    assert not list(tmp_path.iterdir())


def test_bash_completes_commands_options_choices_and_files(cli):
    script = (
        cli("completion", "bash").out
        + """
        compopt() { echo "$2"; }
        offer() {
            COMP_WORDS=(kptiprof "$@") COMP_CWORD=$# COMPREPLY=()
            echo $(_kptiprof_completion "$0"; echo "${COMPREPLY[@]}")
        }
        offer fl; offer record --rep; offer completion z; offer import -o ""
    """
    )
    shown = subprocess.check_output(["bash", "-c", script, PROGRAM], text=True)
    assert shown.splitlines() == ["flamegraph", "--repeat", "zsh", "default"]
