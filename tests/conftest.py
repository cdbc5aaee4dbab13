import subprocess
from dataclasses import dataclass

import pytest
from hypothesis import settings

from kptiprof.cli.main import main
from tests.documents import checked
from tests.support import ROOT

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return checked(self.out)


@pytest.fixture(autouse=True)
def piped_width(monkeypatch):
    """The workers of a parallel run are given a width, which would wrap the lines otherwise."""
    monkeypatch.delenv("COLUMNS", raising=False)


@pytest.fixture
def cli(capfd):
    """Runs a kptiprof command line in this process."""

    def run(*argv):
        capfd.readouterr()
        status = main([str(argument) for argument in argv])
        return Outcome(status, *capfd.readouterr())

    return run


@pytest.fixture(scope="session")
def counts_program(tmp_path_factory):
    """tests/programs/counts.c, compiled."""
    program = tmp_path_factory.mktemp("programs") / "counts"
    flags = ["-O1", "-Wall", "-Wextra", "-Werror", "-static", "-pthread"]
    subprocess.run(["cc", *flags, ROOT / "tests/programs/counts.c", "-o", program], check=True)
    return program
