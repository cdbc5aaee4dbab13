"""`diff --format mail`, and the commands in it."""

import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kptiprof.analysis.render.shell import command_lines, one_line
from kptiprof.tracer.recording.archive import write_recording
from tests.simulation import PTI, plus, simulate
from tests.support import DATA, EXAMPLES

KPTI = EXAMPLES / "kpti/off.kprof", EXAMPLES / "kpti/on.kprof"


def mailed(cli, *arguments):
    outcome = cli("diff", *arguments, "--format", "mail")
    lines = outcome.out.splitlines()
    assert (outcome.status, outcome.out.isascii()) == (0, True)
    assert max(map(len, lines)) <= 72
    assert not [line for line in lines if line != line.rstrip() or line.startswith("---")]
    return " ".join(outcome.out.replace("\\\n", "").split())


def test_it_has_the_verdict_the_set_up_the_table_and_the_commands(cli):
    text = mailed(cli, *KPTI, "--by", "function")
    assert text.startswith(cli("diff", *KPTI, "--json").json["verdict"]["text"])
    for words in (
        "Kernel: 6.1.0",
        "base: pti=off new: pti=on",
        "entry-exit",
        "__task_pid_nr_ns",
        "-- kptiprof-workload null --seconds 1",
        "kptiprof diff base.kprof new.kprof --by function",
        "the emulator's, not hardware's",
    ):
        assert words in text


def test_a_servers_ledger_and_a_script_of_several_lines_fit_too(cli):
    text = mailed(cli, *(DATA / f"lustre-planted-{name}.kprof" for name in ("base", "oss")))
    assert "Ledger, OSS handling ost_write" in text


def test_users_words_are_escaped_before_the_layout(cli, tmp_path):
    command = ["größe" * 30, "a b"]
    slow = plus({"user:größe@bench": 900}, name="bénch")
    sides = simulate(command=command), simulate(slow, host=PTI, seed=1, command=command)
    for name, side in zip("ab", sides, strict=True):
        write_recording(side.recordings[0], tmp_path / f"{name}.kprof")
    assert "gr\\xf6\\xdfe" in mailed(cli, tmp_path / "a.kprof", tmp_path / "b.kprof")


@pytest.mark.parametrize("other", [["--json"], ["--markdown", "-"]])
def test_it_shares_stdout_with_no_other_format(cli, other):
    assert cli("diff", *KPTI, "--format", "mail", *other).status == 2


def test_markdown_is_narrow_enough_to_read_unrendered(cli):
    lines = cli("diff", *KPTI, "--markdown", "-").out.splitlines()
    assert lines[0].endswith("because of KPTI.**")
    assert max(map(len, lines)) <= 120


@given(st.lists(st.text("ab '\"\\$`&;\né", max_size=60), max_size=4))
def test_a_shell_reads_the_words_back_however_they_are_broken(words):
    steps = [["true"], ["printf", r"%s\0", "first", *words]]
    lines = command_lines(steps, 30, indent=2)
    assert max(map(len, lines)) <= 30
    script = "\n".join([*lines, one_line(steps)])
    printed = subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout
    assert printed.decode().split("\0")[:-1] == ["first", *words] * 2
