import csv
import io
import math

import click
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from kptiprof.analysis.render.blocks import Heading, Paragraph, Table, View
from kptiprof.analysis.render.formats.csv import ExportTable, to_csv
from kptiprof.analysis.render.formats.markdown import to_markdown
from kptiprof.analysis.text import printable
from kptiprof.cli.exports import Exports
from kptiprof.tracer.errors import KptiprofError

RATES = ExportTable(
    "Rates", ["name", "pct", "sure"], [["read", -5.25, True], ["a", math.nan, None]]
)
COSTS = ExportTable("Costs", ["name", "ns"], [["user", 12000]])


def view_of(text):
    table = Table(text, ">ns") if not text.startswith(">") else Table(">" + text, ">ns")
    table.add(text, "12,000")
    return View("", [Paragraph(text), Paragraph(text, "bold"), Heading(text), table])


def exports(csv=None, markdown=None, force=False, as_json=False):
    return Exports(as_json, csv, markdown, None, force)


def deliver(table, to):
    to.deliver(view_of("a"), lambda: None, lambda _: [table])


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
    assert to_markdown(view_of("user")).splitlines()[-3:] == [
        "| user |     ns |",
        "| ---- | -----: |",
        "| user | 12,000 |",
    ]


@given(
    st.lists(st.sampled_from([*"a_*|\\`<>&[]()!~#-+=1.\n", "<b>", "&lt;"]), min_size=1).map("".join)
)
def test_markdown_renders_text_as_it_was(text):
    written = to_markdown(view_of(text))
    tokens = MarkdownIt("gfm-like", {"linkify": False}).parse(written)
    shown = [
        [(t.type, t.content) for t in token.children if t.content]
        for token in tokens
        if token.children
    ]
    assert shown[:4] + shown[5:6] == [[("text", printable(text))]] * 5


def test_nothing_is_written_unless_all_can_be(tmp_path):
    new, old = tmp_path / "new.csv", tmp_path / "old.md"
    old.write_text("mine")
    with pytest.raises(KptiprofError, match="--force"):
        deliver(RATES, exports(str(new), str(old)))
    assert (new.exists(), old.read_text()) == (False, "mine")
    deliver(RATES, exports(str(new), str(old), force=True))
    assert (new.read_text(), old.read_text()) == (to_csv([RATES]), to_markdown(view_of("a")))


def test_a_dash_is_stdout(capsys):
    deliver(COSTS, exports("-"))
    assert capsys.readouterr().out == to_csv([COSTS])


def test_outputs_that_collide_are_refused(tmp_path):
    source = tmp_path / "in.csv"
    source.touch()
    for chosen in [
        exports("-", "-"),
        exports("-", as_json=True),
        exports("--json"),
        exports(f"{tmp_path}/a", f"{tmp_path}/./a"),
        exports(str(source), force=True),
    ]:
        with pytest.raises(click.UsageError):
            chosen.check([source])
