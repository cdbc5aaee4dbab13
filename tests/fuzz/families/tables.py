"""Tables of means, and the units and names from which a direction is taken."""

import math
from pathlib import Path

from kptiprof.analysis.benchmarks.direction import infer_higher_is_better
from kptiprof.analysis.benchmarks.means.numbers import readings, split_mean
from kptiprof.analysis.benchmarks.means.read import parse_summary
from tests.fuzz.target import Target

TABLES = [
    'name;unit;old;old sd;new;new sd;n\n"a";s;1.200,5;1;2;1;3\n',
    "| a | before (ms) | after | n |\n|-|-|-|-|\n| **b** | 1 \u00b1 2% | 2 s | 3 |\n",
    "a  off  on  better\nb  1    2   up\n",
]


def table(data):
    for row in parse_summary(Path("table"), data.decode(errors="replace")).rows:
        for side in (row.base, row.new):
            assert math.isfinite(side.mean)
            assert 0 <= (side.deviation or 0) < math.inf


def cell(data):
    text = data.decode(errors="replace")
    assert all(map(math.isfinite, readings(split_mean(text).number).values()))
    infer_higher_is_better(*text.partition("|")[::2])


TARGETS = [
    Target("sheets", table, TABLES, ["Total", "GB/s", "days", "1e289", "|", ","], most_bytes=150),
    Target(
        "cells",
        cell,
        ["1,200.5 ms +/- 3% (+4%)", '="1\u202f000,5e3"', "ns per day|time (ops/s)"],
        ["overhead", "lower is better"],
        most_bytes=80,
    ),
]
