import csv
import io
import math

import click
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from kptiprof.analysis.render.formats.export import ExportTable, to_csv, to_markdown
from kptiprof.analysis.text import printable
from kptiprof.cli.tables import Exports, write_tables
from kptiprof.tracer.errors import KptiprofError

RATES = ExportTable(
    "Rates", ["name", "pct", "sure"], [["read", -5.25, True], ["a", math.nan, None]]
)
COSTS = ExportTable("Costs", ["name", "ns"], [["user", 12000]])


def test_several_tables_make_one_rectangle():
    assert to_csv([RATES, COSTS]).splitlines() == [
        "table,name,pct,sure,ns",
        "Rates,read,-5.25,true,",
        "Rates,a,,,",
        "Costs,user,,,12000",
    ]


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\t=1", "a;=1", "a\n=1"])
def test_no_text_becomes_a_formula(text):
    written = to_csv([ExportTable(text, [text], [[text]])])
    for delimiter in ",;":
        for row in csv.reader(io.StringIO(written), delimiter=delimiter):
            assert not any(cell.strip().startswith(tuple("=+-@")) for cell in row)


def test_markdown_aligns_numbers_right():
    assert to_markdown([COSTS, ExportTable("Paths", ["name"], [])]).splitlines() == [
        "### Costs",
        "",
        "| name |     ns |",
        "| ---- | -----: |",
        "| user | 12,000 |",
        "",
        "### Paths",
        "",
        "None.",
    ]


@given(st.lists(st.sampled_from([*"a_*|\\`<>&[]()!~#\n", "<b>", "&lt;"]), min_size=1).map("".join))
def test_markdown_renders_text_as_it_was(text):
    written = to_markdown([ExportTable(text, [text], [[text]])])
    tokens = MarkdownIt("gfm-like", {"linkify": False}).parse(written)
    shown = [[(t.type, t.content) for t in token.children] for token in tokens if token.children]
    assert shown == [[("text", printable(text))]] * 3


def test_nothing_is_written_unless_all_can_be(tmp_path):
    new, old = tmp_path / "new.csv", tmp_path / "old.md"
    old.write_text("mine")
    with pytest.raises(KptiprofError, match="--force"):
        write_tables([RATES], Exports(str(new), str(old)))
    assert (new.exists(), old.read_text()) == (False, "mine")
    write_tables([RATES], Exports(str(new), str(old), force=True))
    assert (new.read_text(), old.read_text()) == (to_csv([RATES]), to_markdown([RATES]))


def test_a_dash_is_stdout(capsys):
    write_tables([COSTS], Exports(csv_file="-"))
    assert capsys.readouterr().out == to_csv([COSTS])


def test_outputs_that_collide_are_refused(tmp_path):
    source = tmp_path / "in.csv"
    source.touch()
    for exports, as_json in [
        (Exports("-", "-"), False),
        (Exports("-"), True),
        (Exports("--json"), False),
        (Exports(f"{tmp_path}/a", f"{tmp_path}/./a"), False),
        (Exports(str(source), force=True), False),
    ]:
        with pytest.raises(click.UsageError):
            exports.check(as_json, [source])
