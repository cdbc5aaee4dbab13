"""The manual's examples that trace this machine run as they are written."""

import pytest

from tests.unit.project.test_manual import (
    commands_in,
    examples,
    needs_other_machines,
    traces_this_machine,
)


@pytest.mark.parametrize("block", examples(lambda b: any(map(traces_this_machine, commands_in(b)))))
def test_the_example_runs(can_trace, cli, block):
    for argv in commands_in(block):
        if needs_other_machines(argv):
            break  # What follows would read its output.
        outcome = cli(*argv)
        assert outcome.status == 0, (argv, outcome.err)
