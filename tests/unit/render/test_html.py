"""The pages: that they say all that the terminal says, and that they work in a browser."""

import base64
import re
import subprocess
import sys
from collections import Counter
from html.parser import HTMLParser

import numpy as np
import pytest

from kptiprof.analysis.benchmarks.means.read import FIGURE_COLUMNS
from kptiprof.analysis.render.charts.latency import histograms
from kptiprof.analysis.render.charts.ledger import waterfall, waterfall_steps
from kptiprof.analysis.render.charts.runs import comparison_panels
from kptiprof.analysis.render.charts.timeline import course_of
from kptiprof.analysis.render.scales import TimeScale
from kptiprof.analysis.render.views.sketch import LEGEND
from kptiprof.analysis.results.comparison import compare
from kptiprof.analysis.results.overview import survey
from kptiprof.analysis.runs.sides import load_side
from kptiprof.tracer.recording.archive import write_recording
from tests.browser import chromium
from tests.simulated_ior import ior
from tests.simulation import Thread, plus, simulate
from tests.support import DATA, EXAMPLES
from tests.sweeps import OFF as OFF_STATE
from tests.sweeps import PTI, State, make_sweep, sweep_of_ior
from tests.unit.cluster.test_tiers import cluster
from tests.unit.results.test_trend import STEPPED, host, noisy, record

OFF, ON = EXAMPLES / "kpti/off.kprof", EXAMPLES / "kpti/on.kprof"
HOSTILE = '</svg><script>ran=1</script><img src=x onerror="ran=1">$\\frac{$\x1b[2J\u6f22'


class Parsed(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.figures, self.addresses, self._texts = Counter(), Counter(), [], []
        self.feed(page)
        self.text = " ".join(" ".join(self._texts).split())

    def handle_starttag(self, tag, attrs):
        self.tags[tag] += 1
        self.figures.update(value for name, value in attrs if name == "data-kind")
        self.addresses += [value for name, value in attrs if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self._texts.append(data)


@pytest.fixture
def page(cli, tmp_path, monkeypatch):
    """Makes a command's page, and checks it against what the command printed."""
    monkeypatch.setenv("COLUMNS", "5000")

    def make(*argv, status=0):
        outcome = cli(argv[0], "--html", tmp_path / "page.html", "--force", *argv[1:])
        assert outcome.status == status, outcome.err
        parsed = Parsed((tmp_path / "page.html").read_text("utf-8"))
        for line in outcome.out.replace(LEGEND, "").splitlines():
            is_drawing = re.search(r" \|| \+-|^\s*(!|\d{4}-\d\d-\d\d {4})|^\u2500|^Notes$", line)
            said = " ".join(line.removeprefix("- ").rstrip("\u2588# ").split())
            assert is_drawing or said in parsed.text
        assert all(address.startswith("#") for address in parsed.addresses)
        return parsed

    return make


def saved(path, side):
    path.parent.mkdir(exist_ok=True)
    write_recording(side.recordings[0], path)
    return path


def test_the_page_of_a_real_kpti_pair_works_in_a_browser(page, tmp_path):
    parsed = page("diff", OFF, ON, "--io-share", 5)
    assert set(parsed.figures) == {"runs", "waterfall", "flame", "latency", "timeline"}
    with chromium(tmp_path / "browser") as browser:
        browser.open(tmp_path / "page.html")
        assert "emulator" in browser.text("header + h2 + ul")
        browser.click("nav a:nth-child(5)")
        assert 0 < browser.box(".flame")["top"] < 200
        frame = '[data-name="[entry-exit]"] rect'
        before = browser.box(frame)["width"]
        browser.click(frame)
        assert browser.box(frame)["width"] > before
        browser.press("/")
        browser.type("entry-exit")
        assert re.match(r"Matched \d+ frames?: \+", browser.text(".matched"))
        browser.click(".reset")
        assert browser.box(frame)["width"] == pytest.approx(before, abs=0.1)

        for media, width in (("screen", 420), ("print", 700)):
            browser.resize(width, media)
            assert browser.value("document.documentElement.scrollWidth") <= width
        assert browser.box("nav")["height"] == browser.box(".search")["height"] == 0
        assert base64.b64decode(browser.call("Page.printToPDF")["data"]).startswith(b"%PDF")
        assert "Runtime.exceptionThrown" not in browser.events
        assert browser.value("performance.getEntriesByType('resource').length") == 0


def test_two_flame_graphs_on_one_page_are_independent(page, tmp_path):
    sides = saved(tmp_path / "a.kprof", cluster(1)), saved(tmp_path / "b.kprof", cluster(2, 3000))
    assert "by tier" in page("diff", *sides).text
    parsed = page("diff", DATA / "ior-1m.kprof", DATA / "ior-4k.kprof", "--phase", "all")
    assert parsed.figures["flame"] == parsed.figures["waterfall"] == 3
    with chromium(tmp_path / "browser") as browser:
        browser.open(tmp_path / "page.html")
        browser.click("[data-kind=flame] + figure .search")
        browser.type("ior")
        found = browser.value("[...document.querySelectorAll('.matched')].map(e => e.textContent)")
        assert [bool(text) for text in found] == [False, True, False]


def test_a_click_opens_a_tiers_ledger_and_then_that_of_one_rpc(page, tmp_path):
    page("diff", DATA / "lustre-planted-base.kprof", DATA / "lustre-planted-oss.kprof")
    tier = "details:nth-of-type(3)"
    with chromium(tmp_path / "browser") as browser:

        def shown(selector):
            return browser.value(f"document.querySelector({selector!r}).innerText")

        browser.open(tmp_path / "page.html")
        assert shown(tier).startswith("OSS")
        assert "Ledger, OSS" not in shown(tier)
        browser.click(f"{tier} > summary")
        assert "Ledger, OSS" in shown(tier)
        assert "a bulk transfer" not in shown(f"{tier} details")
        browser.click(f"{tier} details > summary")
        assert "a bulk transfer" in shown(f"{tier} details")


def test_names_stay_text(page, tmp_path):
    for name, thread in (
        ("a", Thread(name=HOSTILE)),
        ("b", plus({"read:return": 500}, name=HOSTILE)),
    ):
        side = simulate(thread, command=[HOSTILE], pairs=2)
        side.recordings[0].manifest.label = HOSTILE + name
        saved(tmp_path / f"{name}.kprof", side)
    for argv in (
        ["diff", tmp_path / "a.kprof", tmp_path / "b.kprof"],
        ["report", tmp_path / "a.kprof"],
    ):
        parsed = page(*argv)
        assert (parsed.tags["script"], parsed.tags["img"]) == (1, 0)
        assert "<script>ran=1" in parsed.text
        assert "\x1b" not in parsed.text


def test_a_report_with_phases_and_one_of_a_failed_run(page, tmp_path):
    parsed = page("report", DATA / "ior-1m.kprof", "--phase", "all")
    assert {"buckets", "flame", "latency", "timeline"} <= set(parsed.figures)
    side = simulate(pairs=1, kinds=[True])
    side.runs[0].run.exit_code, side.runs[0].run.captures[0].lost = 3, {"samples": 12}
    text = page("report", saved(tmp_path / "failed.kprof", side)).text
    assert "FAILED" in text
    assert "12 samples were lost" in text


def test_a_study_draws_loss_against_crossings_and_nodes(page, tmp_path):
    for side, entry_ns in (("base", 0), ("new", 1000)):
        for nodes in (1, 4):
            runs = ior(10_000 * nodes, entry_ns=entry_ns, nodes=nodes, pairs=2, seed=nodes)
            saved(tmp_path / side / f"{nodes}.kprof", runs)
    assert {"crossings", "nodes", "runs"} <= set(
        page("diff", tmp_path / "base", tmp_path / "new").figures
    )
    by_nodes = page("trend", "--base", tmp_path / "base", "--new", tmp_path / "new")
    assert by_nodes.figures == {"nodes": 2}


def test_a_sweep_shows_the_state_that_did_not_take_effect(page, tmp_path):
    idle = State(name="idle", expects=("retpoline",))
    sources = {OFF_STATE: ("off", {}), PTI: ("on", {}), idle: ("off", {})}
    parsed = page("sweep", "--show", make_sweep(tmp_path / "sweep", sources, 2), status=3)
    assert parsed.figures == {"costs": 1, "runs": 1, "waterfall": 1, "flame": 1}
    assert parsed.text.index("Not measured") < parsed.text.index("Cost over")


def test_a_sweep_shows_the_phase_that_its_verdict_speaks_of(page, tmp_path):
    parsed = page("sweep", "--show", sweep_of_ior(tmp_path / "sweep"))
    assert "kernel (read)" in parsed.text
    assert "Ledger, read" in parsed.text
    assert "Ledger, whole run" not in parsed.text


def test_a_waterfall_has_the_unit_of_the_table_beneath_it():
    ledger = compare(simulate(), simulate(plus({"read:return": 1500}), seed=1)).phases[0]
    assert 1000 < ledger.new < 10_000
    assert TimeScale.of(ledger).unit == "ns"
    assert "ns per op" in waterfall(ledger).svg


def test_a_trend_by_date(page, tmp_path):
    for day, rate in enumerate(noisy(STEPPED)):
        record(tmp_path / f"{day}.kprof", day, [rate], host(pti=day >= 12))
    parsed = page("trend", *tmp_path.glob("*.kprof"))
    assert parsed.figures == {"dates": 1}
    assert "state change" in parsed.text


def test_a_table_of_means(page, tmp_path):
    table = tmp_path / "means.csv"
    rows = "<b>$\\frac{$,10,1,5,8,1,5\nzero,0,1,5,1,1,5\n"
    table.write_text(f"name,{','.join(FIGURE_COLUMNS)}\n{rows}")
    parsed = page("diff", "--summary", table)
    assert (parsed.figures, parsed.tags["b"]) == ({"changes": 1}, 0)


def test_imported_profiles(page, cli, tmp_path):
    for name, weight in (("a", 100), ("b", 300)):
        (tmp_path / f"{name}.folded").write_text(f"ior;write;vfs_write {weight}\nior;main 50\n")
        cli("import", tmp_path / f"{name}.folded", "-o", tmp_path / f"{name}.kprof")
    assert page("diff", tmp_path / "a.kprof", tmp_path / "b.kprof").figures == {"flame": 1}


def test_the_charts_have_the_figures_of_the_analysis():
    comparison = compare(load_side(OFF), load_side(ON))
    ledger, side = comparison.phases[0], comparison.new
    steps = sum(step.change.extra for step in waterfall_steps(ledger))
    assert ledger.base + steps == pytest.approx(ledger.new)
    (runs,) = comparison_panels(comparison)
    assert len(runs.values["new"]) == len(side.plain)
    assert np.mean(runs.values["new"]) == pytest.approx(comparison.throughput[0].new)
    calls = survey(side).syscalls[0]
    binned = histograms(side.traced, "syscall_latency")[calls.name]
    assert sum(binned.values()) == pytest.approx(sum(each["count"] for each in calls.latency))
    courses = [course_of(record) for record in side.traced]
    made = [np.diff(each.edges_s) @ each.syscalls[calls.name] for each in courses]
    assert np.mean(made) == pytest.approx(calls.count, rel=0.01)


def test_no_timeline_is_drawn_of_what_was_not_measured():
    (record,) = simulate(pairs=1).traced
    assert course_of(record)
    record.run.captures[0].unmeasured = ["syscalls"]
    assert course_of(record) is None


def test_a_small_change_is_drawn_close_up_and_says_so():
    close = compare(simulate(noise=0.001), simulate(plus({"read:return": 30}), noise=0.001))
    assert "does not start at zero" in waterfall(close.phases[0]).caption


def test_a_page_never_replaces_a_file_unasked(cli, tmp_path):
    (tmp_path / "a.html").write_text("precious")
    assert "already exists" in cli("diff", OFF, ON, "--html", tmp_path / "a.html").err
    assert "is an input" in cli("report", ON, "--html", ON, "--force").err
    assert cli("diff", OFF, ON, "--html", "-", "--json").status == 2
    assert cli("report", ON, "--html", "-").out.startswith("<!DOCTYPE html>")


def test_no_command_loads_the_plotting_library_unasked():
    modules = ", ".join(f"kptiprof.cli.{name}" for name in ("diff", "report", "sweep", "trend"))
    script = f"import sys, {modules}; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.call([sys.executable, "-c", script]) == 0
