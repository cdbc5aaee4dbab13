import contextlib
import csv
import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kptiprof.analysis.benchmarks.direction import infer_higher_is_better
from kptiprof.analysis.benchmarks.means.read import read_summary
from kptiprof.analysis.results.means import compare_summary
from kptiprof.analysis.stats.gate import apply_gate
from kptiprof.cli.main import main
from kptiprof.tracer.errors import KptiprofError
from tests.documents import checked
from tests.support import shared

HEADER = "name,unit,before_mean,before_sd,before_n,after_mean,after_sd,after_n\n"
SEMICOLONS = HEADER.replace(",", ";")
CLEAN = HEADER + "écrit,MB/s,1200.5,10.25,5,1000.5,1.125,6\n"


def diff_summary(*words):
    return main(["diff", "--summary", *map(str, words)])


@pytest.fixture
def save(tmp_path):
    def write(content):
        path = tmp_path / "summary.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.mark.parametrize(
    ("name", "convention", "exact_percents", "same_verdicts"),
    [
        ("preprint-table1", "average", 8, 13),
        ("preprint-metrics", "before", 33, 110),
        ("hpcsyspros-table1", "before", 21, 27),
    ],
)
def test_published_tables_reproduce(capsys, name, convention, exact_percents, same_verdicts):
    path = shared(f"corpus/papers/simakov2018-{name}.csv")
    assert diff_summary(path, "--relative-to", convention, "--json") == 0
    ours = checked(capsys.readouterr().out)["throughput"]
    pairs = list(zip(ours, csv.DictReader(path.read_text().splitlines()), strict=True))
    for row, theirs in pairs:
        expected = float(theirs[f"diff_pct_vs_{convention}"])
        assert row["change_pct"] == pytest.approx(expected, abs=0.001)
        assert row["p_welch"] == pytest.approx(float(theirs["welch_p"]), rel=0.001)
        assert row["significant"] == (not row["ci_pct"][0] <= 0 <= row["ci_pct"][1])
        assert row["higher_is_better"] == (theirs["unit"] != "Second")
    gaps = [abs(row["change_pct"] - float(theirs["published_diff_pct"])) for row, theirs in pairs]
    assert sum(gap <= 0.05 + 1e-9 for gap in gaps) == exact_percents
    assert same_verdicts == sum(
        row["significant"] == (theirs["published_verdict"] == "different") for row, theirs in pairs
    )


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        SEMICOLONS + "écrit;MB/s;1.200,5;10,25;5,0;1\u202f000,5;1,125;6\n",
        HEADER + 'écrit,MB/s,"1,200.5",1.025E+01,5,\'1000.5,1.125,6,,\n',
        "Results, March\n,,,\n" + CLEAN + "\nTotal,,1,1,1,1,1,1\nSource: us\n" + HEADER,
        CLEAN.replace("1000.5", "\x1b[31m1000.5\x1b[0m"),
        CLEAN.replace("before_mean", " Mean (before) ").replace("after_sd", "New StDev"),
    ],
)
def test_a_spreadsheets_forms_read_the_same(save, content):
    (row,) = read_summary(save(content)).rows
    (clean,) = read_summary(save(CLEAN)).rows
    assert (row.labels, row.base, row.new) == (clean.labels, clean.base, clean.new)
    assert (row.base.mean, row.new.deviation) == (1200.5, 1.125)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (SEMICOLONS + "a;s;1,200;10;5;1,300;10;5", "line 2: .* could mean 1.200 or 1200"),
        (SEMICOLONS + "a;s;1.200;10;5;1.300;10;5", "could mean"),
        (SEMICOLONS + "a;s;1.200;1,5;5;7;1.5;5", "could mean"),
        (HEADER + 'a,s,"1,200",10,5,900,10,5', "could mean"),
        (HEADER + "a,s,12,5,1,5,13,1,5", "more cells than the header"),
        (HEADER + "a,s,12,1,5,13", "after_n has no value"),
        (HEADER + "a,s,12 ms,1,5,13,1,5", "not a number"),
        (HEADER + "a,s,1e999,1,5,13,1,5", "not a number"),
        (HEADER + "a,s,12,-1,5,13,1,5", "cannot be negative"),
        (HEADER + "a,s,12,1,2.5,13,1,5", "whole number"),
        (HEADER + '"a,s,1,1,5,1,1,5\nb,s,1,1,5,1,1,5\n', "not closed"),
        (CLEAN + HEADER.replace("name,unit", "unit,name"), "second header"),
        (HEADER.replace("unit", "base_mean"), "two columns"),
        (HEADER.replace(",after_sd", ""), "no column for after_sd"),
        (HEADER, "no figures"),
        ("name,4.14,4.15\na,1,2", "no column for before_mean and after_mean"),
        ("name,before,after\na,12 s,13 MB/s", "one unit for the whole row"),
        ("name  nodes  before  after  n\na  12  13  5", "4 cells and the header 5"),
        ("a,before (s),after (s)\nb,1,2\na,before (MB/s),after (MB/s)\nb,1,2", "second header"),
        ("Max Write: 12.00 MiB/sec\n", "a benchmark's log. .*kptiprof import"),
        ('[{"before": 1, "after": 2}]', "seems to be JSON"),
        ("", "no column"),
        (b"PK\x03\x04", "Save the table as CSV"),
    ],
)
def test_doubtful_input_gets_a_message(save, content, message):
    with pytest.raises(KptiprofError, match=message):
        read_summary(save(content))


@given(st.integers(0, len(CLEAN)), st.integers(0, 9), st.text('0123456789,;."e-\n\0 ', max_size=6))
def test_garbled_input_never_crashes(tmp_path_factory, start, length, noise):
    path = tmp_path_factory.getbasetemp() / "garbled.csv"
    path.write_text(CLEAN[:start] + noise + CLEAN[start + length :])
    with contextlib.suppress(KptiprofError):
        assert compare_summary(read_summary(path)).rows


def test_other_columns_name_rows_that_would_look_alike(save):
    text = f"id,{HEADER}" + "4k,write,s,1,1,5,1,1,5\n1m,write,s,1,1,5,1,1,5\n"
    rows = compare_summary(read_summary(save(text))).rows
    assert [row.name for row in rows] == ["write, 4k", "write, 1m"]


@pytest.mark.parametrize(
    ("unit", "name", "expected"),
    [
        ("MiB/s", "", True),
        ("ns/day", "", True),
        ("days/ns", "", False),
        ("hour/ns", "", False),
        ("s/day", "", None),
        ("us/op", "", False),
        ("us", "page fault", False),
        ("%", "performance loss", None),
        ("kIOPS", "", True),
        ("", "open_latency", False),
        ("faults/s", "", None),
        ("%", "cpu", None),
        ("lps", "System Call Overhead", True),
        ("KBps", "copy time", True),
        ("Requests Per Second", "latency test", True),
        ("ops/s", "page fault", True),
        ("index", "System Call Overhead", True),
        ("cycles/op", "throughput test", False),
        ("ms (avg)", "bandwidth test", False),
        ("%", "overhead", False),
        ("", "System Call Overhead", None),
        ("widgets", "latency", None),
        ("", "System Call Overhead (lps)", True),
        ("", "write (min)", None),
        ("", "overhead_tps", True),
        ("MB", "footprint, lower is better", False),
    ],
)
def test_direction(unit, name, expected):
    assert infer_higher_is_better(unit, name) is expected


@pytest.mark.parametrize(
    ("row", "status", "said"),
    [
        ("a,MB/s,100,1,5,90,1,5", 1, "a changed by -10.0%"),
        ("a,MB/s,100,1,5,110,1,5", 0, "passed"),
        ("a,s,100,1,5,110,1,5", 1, "failed"),
        ("a,s,100,1,5,105,1,5", 0, "passed"),
        ("a,s,100,20,5,110,20,5", 0, "within noise; about"),
        ("a,s,100,,1,110,,1", 1, "too few runs"),
        ("a,s,100,,1,101,,1", 0, "passed"),
        ("a,s,0,0,5,3,1,5", 1, "from zero"),
        ("a,,100,1,5,110,1,5", 1, "which direction"),
    ],
)
def test_gate(save, capsys, row, status, said):
    assert diff_summary(save(HEADER + row), "--fail-above", 5) == status
    assert said in capsys.readouterr().err


def test_the_gate_follows_the_convention_and_needs_a_figure(save):
    path = save(HEADER + "a,s,100,1,5,150,1,5")
    assert diff_summary(path, "--fail-above", 45) == 1
    assert diff_summary(path, "--fail-above", 45, "--relative-to", "average") == 0
    assert not apply_gate([], 5).passed


def test_the_export_reads_back(save, tmp_path):
    source, exported = save(CLEAN), tmp_path / "out.csv"
    diff_summary(source, "--csv", exported)
    assert read_summary(exported) == read_summary(source)


def test_names_stay_text_in_the_terminal(save, capsys):
    diff_summary(save(HEADER + "[red]\x1b[2J,s,100,1,5,150,1,5"))
    assert "[red]\\x1b[2J" in capsys.readouterr().out


def test_a_rate_that_is_called_overhead_fails_the_gate(cli, save):
    path = save(HEADER + "System Call Overhead,lps,2100000,9000,5,640000,4000,5\n")
    (row,) = cli("diff", "--summary", path, "--json").json["throughput"]
    assert (round(row["change_pct"], 1), row["verdict"]) == (-69.5, "worse")
    assert cli("diff", "--summary", path, "--fail-above", 5).status == 1


def test_means_without_a_spread(cli, save, tmp_path):
    path = save("name,unit,before_mean,after_mean\nbuild system time,s,40.0,64.0\n")
    (row,) = cli("diff", "--summary", path, "--json").json["throughput"]
    assert (row["change_pct"], row["significant"], row["base_runs"]) == (60, None, None)
    outcome = cli("diff", "--summary", path, "--fail-above", 5, "--csv", tmp_path / "out.csv")
    assert (outcome.status, "worse but untested" in outcome.out) == (1, True)
    assert read_summary(tmp_path / "out.csv") == read_summary(path)


@pytest.mark.parametrize(
    "content",
    [
        "Test,Before (ms),After (ms),Change,Runs\nopen,1500 \u00b1 30,2000 \u00b1 40,+33%,5",
        "test;KPTI off;KPTI on;n\nopen;1500 ms +/- 2%;2,0 s +/- 0,04 s (+33%);5",
        "name,Time before [ms],sd before,after patch [s],sd after,n\nopen,1500,30,2,0.04,5",
        "||test||unpatched||patched||n||\n|open|1500ms \u00b130|*2000ms \u00b140*|5|",
        "test \u2502 old \u2502 new \u2502 n\n\u2500\u2500\u253c\u2500\n"
        "open \u2502 1500 ms \u00b1 30 \u2502 2000 \u00b1 40 \u2502 5",
    ],
)
def test_units_and_spreads_in_headings_and_cells(save, content):
    (row,) = read_summary(save(content)).rows
    assert (row.unit, row.higher_is_better, row.base.count) == ("ms", False, 5)
    figures = [row.base.mean, row.base.deviation, row.new.mean, row.new.deviation]
    assert figures == pytest.approx([1500, 30, 2000, 40])


def test_what_a_title_says_of_direction_yields_only_to_a_unit(save):
    text = "Lower is better\nname,unit,before,after\nthroughput,,1,2\nb,MB/s,1,2\n"
    assert [row.higher_is_better for row in read_summary(save(text)).rows] == [False, True]


LAYOUTS = [
    lambda rows: [",".join(row) for row in rows],
    lambda rows: [" ; ".join(row) for row in rows],
    lambda rows: ["\t".join(row) for row in rows],
    lambda rows: ["".join(f"{cell:24}" for cell in row) for row in rows],
    lambda rows: [" | ".join(row) for row in (rows[0], ["---"] * 8, *rows[1:])],
    lambda rows: [f"| {' | '.join(row)} |" for row in (rows[0], [":-:"] * 8, *rows[1:])],
    lambda rows: [f"|**{'**|**'.join(row)}**|" for row in rows],
]


@pytest.mark.parametrize("seed", range(40))
def test_any_layout_spelling_and_order_of_columns(save, seed):
    chance = random.Random(seed)
    header, cells = (line.split(",") for line in CLEAN.splitlines())
    sides = chance.choice([("before", "after"), ("old", "new"), ("pti off", "pti on")])
    form = chance.choice(["{}_{}", "{} {}", "{1} ({0})", "{}-{}"])
    for at in range(2, 8):
        header[at] = form.format(sides[at > 4], header[at].partition("_")[2])
    case, order = chance.choice([str.upper, str.title, str]), chance.sample(range(8), 8)
    lines = chance.choice(LAYOUTS)(
        [[case(header[at]) for at in order], [cells[at] for at in order]]
    )
    title = chance.choice([[], ["## Before and after the patch", ""]])
    (row,) = read_summary(save(chance.choice(["\n", "\r\n", "\n\n"]).join(title + lines))).rows
    (clean,) = read_summary(save(CLEAN)).rows
    assert replace(row, line=clean.line) == clean
