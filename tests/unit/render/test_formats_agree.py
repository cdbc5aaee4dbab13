"""Every format gives the same figure for the same thing."""

import csv
import html
import io
import re

import pytest

from kptiprof.analysis import api
from kptiprof.analysis.render.documents.schema import schema_text
from tests.documents import SCHEMA
from tests.support import EXAMPLES, ROOT

SIDES = [EXAMPLES / f"lustre/ior-{state}.kprof" for state in ("off", "on")]


def words(text):
    """Without tags, escapes and table rules."""
    return " ".join(re.sub(r"<[^>]*>|[|*\\]", " ", text.replace("\\", "")).split())


def test_the_text_markdown_html_json_csv_svg_and_api_agree(cli, tmp_path):
    files = {kind: tmp_path / f"diff.{kind}" for kind in ("markdown", "html", "csv")}
    options = [word for kind, path in files.items() for word in (f"--{kind}", path)]
    drawn = {"text": cli("diff", *SIDES, *options).out}
    drawn |= {kind: html.unescape(words(files[kind].read_text())) for kind in ("markdown", "html")}
    document = cli("diff", *SIDES, "--json").json
    phase = next(
        each for each in document["phases"] if each["name"] == document["verdict"]["phase"]
    )
    figure = next(each for each in document["throughput"] if each["name"] == phase["name"])
    measured, traced = phase["extra_ns"], phase["traced_ns"]["extra"]
    assert sum(bucket["extra_ns"] for bucket in phase["buckets"]) == pytest.approx(traced)
    assert sum(tier["extra_ns"] for tier in phase["by_tier"]["tiers"]) == pytest.approx(traced)
    assert traced + phase["unexplained_ns"] == pytest.approx(measured)
    assert phase["loss"]["measured_pct"] == -figure["change_pct"]

    def ledger(text):
        rows = re.search(
            rf"Ledger, {phase['name']}: (\w+) per.*?(bucket base .*?) Per op", words(text)
        )
        return rows[1], re.findall(r"[a-z][a-z-]+|[-+]?\d[\d.,]*", rows[2])

    unit, cells = ledger(drawn["text"])
    for kind, text in drawn.items():
        assert document["verdict"]["text"].replace("`", "") in words(text).replace("`", ""), kind
        assert ledger(text) == (unit, cells), kind
    size = {"ns": 1, "us": 1e3, "ms": 1e6}[unit]
    extra_of = {name: cells[at + 3] for at, name in enumerate(cells[:-3])}
    wanted = {"measured": measured, "runs": traced} | {
        b["name"]: b["extra_ns"] for b in phase["buckets"]
    }
    for name, ns in wanted.items():
        assert float(extra_of.get(name, "0").replace(",", "")) == pytest.approx(ns / size, abs=0.51)

    rows = [
        row
        for row in csv.DictReader(io.StringIO(files["csv"].read_text()))
        if row["table"] == "phases"
    ]
    assert [
        float(row["extra_ns"]) for row in rows if row["name"] == phase["name"]
    ] == pytest.approx([measured])
    assert api.diff(*SIDES).phases.set_index("name")["extra_ns"][phase["name"]] == measured

    folded = cli("flamegraph", *SIDES, "--phase", phase["name"], "--format", "folded", "-o", "-")
    weights = [line.rsplit(" ", 2)[1:] for line in folded.out.splitlines()]
    assert sum(int(new) - int(base) for base, new in weights) / 1e3 == pytest.approx(
        traced, rel=1e-3
    )
    each_op = re.search(r"Each op takes (\S+ \S+)", document["verdict"]["text"])[1]
    assert each_op in cli("flamegraph", *SIDES, "--phase", phase["name"], "-o", "-").out


def test_a_sweep_and_a_diff_of_its_states_reach_one_verdict(cli):
    folder = ROOT / "tests/data/sweep"
    (state,) = cli("sweep", "--show", folder, "--json").json["states"]
    assert state["verdict"] == cli("diff", folder / "off", folder / "pti", "--json").json["verdict"]


def test_the_published_schema_is_todays():
    cure = "run `python -m kptiprof.analysis.render.documents.schema > schema/kptiprof.schema.json`"
    assert SCHEMA.read_text() == schema_text(), cure
