"""The collector's writer of JSON lines, which fills a small buffer of its own."""

import json
import random
import subprocess

import pytest

from kptiprof.tracer.capture.stream import raw_bytes
from tests.support import ROOT


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    program, collector = tmp_path_factory.mktemp("stream") / "lines", ROOT / "tracer/collector"
    sources = [collector / f"{name}.c" for name in ("stream", "table", "memory")]
    flags = ["-Wall", "-Wextra", "-Werror", "-fsanitize=address", "-D_GNU_SOURCE", f"-I{collector}"]
    main = ROOT / "tests/programs/stream_lines.c"
    subprocess.run(["cc", *flags, main, *sources, "-o", program], check=True)

    def write(words):
        return list(map(json.loads, subprocess.check_output([program, *words]).splitlines()))

    return write


def test_numbers_of_every_length_come_back(written):
    numbers = [10**power + step for power in range(20) for step in (-1, 0)] * 30 + [2**64 - 1]
    assert [number for _, number in written(map(str, numbers))[0][1:]] == numbers


def test_any_bytes_come_back_from_a_line_of_many_buffers(written):
    chance = random.Random(1)
    texts = [bytes(chance.choices(range(1, 256), k=chance.randrange(3000))) for _ in range(60)]
    assert [raw_bytes(text) for text, _ in written(texts)[0][1:]] == texts


def test_a_loss_is_sent_at_first_and_when_it_grows(written):
    assert written(["0", "0", "3", "3"])[1:] == [["lost", "waits", 0], ["lost", "waits", 3]]
