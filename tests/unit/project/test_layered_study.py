"""What examples/layered-study/run would do, and what it refuses."""

import os
import subprocess

import pytest

from tests.support import EXAMPLES


@pytest.fixture
def study(tmp_path):
    """Runs the script with stand-ins for kptiprof and fio; kptiprof's leaves a file and fails."""
    programs = tmp_path / "bin"
    programs.mkdir()
    (tmp_path / "my store").mkdir()
    for name in ("kptiprof", "fio"):
        (programs / name).write_text("#!/bin/sh\ntouch my*/kptiprof-layered-study/data; exit 3\n")
        (programs / name).chmod(0o755)

    def run(*arguments):
        return subprocess.run(
            [EXAMPLES / "layered-study" / "run", *arguments],
            cwd=tmp_path,
            env={"PATH": f"{programs}:{os.environ['PATH']}"},
            capture_output=True,
            text=True,
            timeout=30,
        )

    return run


def test_a_dry_run_lists_every_layer_and_writes_nothing(study, tmp_path):
    layers = ["--store", "my store", "--osts", "fs-OST0000", "--client", "my store"]
    done = study("out", *layers, "--lnet", "a@tcp", "b@tcp", "--compare", ".", "--dry-run")
    assert done.stdout.count("kptiprof record") == 6
    assert done.stdout.splitlines()[-1].startswith("kptiprof diff")
    assert not (tmp_path / "out").exists()
    assert not [*(tmp_path / "my store").iterdir()]


@pytest.mark.parametrize(
    "arguments", ["", "--store missing", "--store", "--store . --size 1g", "--lnet one", "--wipe"]
)
def test_bad_arguments_start_nothing(study, tmp_path, arguments):
    assert study("out", *arguments.split()).returncode == 2
    assert not (tmp_path / "out").exists()


def test_a_folder_that_it_did_not_make_is_left_alone(study, tmp_path):
    theirs = tmp_path / "my store" / "kptiprof-layered-study"
    theirs.mkdir()
    assert "exists" in study("out", "--store", "my store").stderr
    assert theirs.exists()


def test_a_failed_layer_is_named_and_cleaned_up(study, tmp_path):
    (tmp_path / "my store" / "precious").touch()
    done = study("out", "--store", "my store")
    assert done.returncode == 1
    assert "these failed: store" in done.stderr
    assert [path.name for path in (tmp_path / "my store").iterdir()] == ["precious"]
