"""A command or a label of any length leaves the output readable."""

import re

from kptiprof.tracer.recording.archive import write_recording
from tests.simulation import simulate


def test_twenty_thousand_arguments_take_a_few_lines(cli, tmp_path):
    paths = tmp_path / "a.kprof", tmp_path / "b.kprof"
    for path, odd in zip(paths, ("first", "second"), strict=True):
        words = [f"/scratch/file{at}" for at in range(20_000)]
        words[9000] = odd
        recording = simulate(command=["cat", *words], pairs=2).recordings[0]
        recording.manifest.label = f"{odd} " * 20_000
        write_recording(recording, path)
    for argv in (["report", paths[0]], ["diff", *paths]):
        outcome = cli(*argv)
        assert outcome.status == 0, outcome.err
        assert len(outcome.out.splitlines()) < 150
    assert re.search(r"file8999 .*\n +first .* second ", outcome.out)
    assert len(cli("report", paths[0], "--json").out) > 300_000
