import math
import re
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kptiprof.analysis.render.flame import (
    Profile,
    colours,
    folded,
    folded_diff,
    render_diff_svg,
    render_svg,
)
from kptiprof.analysis.render.flame.layout import lay_out
from kptiprof.tracer.errors import KptiprofError
from tests.browser import chromium

SVG = "{http://www.w3.org/2000/svg}"
HOSTILE = "]]></script><script>window.ran=1</script>\"'&\x00\n\udc80"
BASE = {
    ("ior", "write", "[entry-exit]"): 100.0,
    ("ior", "write", "vfs_write", "vfs_inner"): 300.0,
    ("ior", "write", "vfs_write"): 100.0,
    ("ior", "[user]", "memcpy"): 400.0,
    ("ior", "gone"): 100.0,
}
NEW = {stack: ns for stack, ns in BASE.items() if "gone" not in stack}
NEW["ior", "write", "[entry-exit]"] = 500.0


def profile(stacks, unit="op", **more):
    return Profile("title", "subtitle", unit, stacks, **more)


def frames(svg):
    groups = ElementTree.fromstring(svg).iterfind(f"{SVG}g/{SVG}g")
    return {
        group.get("data-name"): {**group.find(SVG + "rect").attrib, "details": group[0].text}
        for group in groups
    }


def test_widths_layers_and_legend():
    svg = render_svg(profile(BASE, layers={"vfs_write": "VFS", "vfs_inner": "VFS", "x": "LNet"}))
    drawn = frames(svg)
    assert float(drawn["write"]["width"]) == pytest.approx(float(drawn["all"]["width"]) / 2, abs=1)
    assert drawn["vfs_write"]["fill"] == drawn["vfs_inner"]["fill"] != drawn["memcpy"]["fill"]
    assert "400 ns per op (40.0%); self 100 ns; layer VFS" in drawn["vfs_write"]["details"]
    assert ">VFS<" in svg
    assert "LNet" not in svg
    assert ">[entry-exit] entering and leaving the kernel<" in svg


def test_a_layer_keeps_its_colour_whatever_else_is_drawn():
    layers = {f"function{at}": f"layer {at}" for at in range(20)}
    together = frames(render_svg(profile({(name,): 1.0 for name in layers}, layers=layers)))
    for name in layers:
        alone = frames(render_svg(profile({(name,): 1.0}, layers=layers)))
        assert alone[name]["fill"] == together[name]["fill"]


def test_order_of_input_does_not_matter():
    assert render_svg(profile(BASE)) == render_svg(profile(dict(reversed(BASE.items()))))


def test_a_parent_shows_its_childrens_growth_and_vanished_stacks_stay():
    drawn = frames(render_diff_svg(profile(BASE), profile(NEW)))
    assert drawn["write"]["fill"] == colours.SLOWER[-1]
    assert "inclusive +400 ns (500 ns → 900 ns) per op; self 0 ns" in drawn["write"]["details"]
    assert drawn["memcpy"]["fill"] == colours.NEUTRAL  # although its share fell
    assert drawn["gone"]["fill"] in colours.FASTER
    assert drawn["gone"]["width"] == "83.00"
    assert "stroke-dasharray" in drawn["gone"]


def test_changes_that_cancel_are_marked():
    drawn = frames(render_diff_svg(profile({("a", "b"): 9.0}), profile({("a", "c"): 9.0})))
    assert drawn["a"]["fill"] == colours.OFFSETTING


def test_what_is_not_drawn_is_said():
    stacks = {("a", f"f{n}"): 1.0 for n in range(20_000)} | {("b",): -1.0, ("c",): math.nan}
    svg = render_svg(profile(stacks))
    assert list(frames(svg)) == ["all", "a", "(20,000 narrow frames)"]
    assert "20,000, with 100% of the width" in svg
    assert "not finite: 2." in svg
    assert "no time to draw" in render_diff_svg(profile({}), profile({}))


def test_a_deep_stack_needs_no_recursion():
    assert render_svg(profile({("f",) * 3000: 1.0})).count('class="frame"') == 3001


def test_units_must_agree():
    for compare in (render_diff_svg, folded_diff):
        with pytest.raises(KptiprofError, match="per op and the other per run"):
            compare(profile(BASE), profile(BASE, "run"))


def test_folded():
    stacks = {("a;b", "c\nd"): 0.25, ("a:b", "c\nd"): 1.0, ("# x", "rank 12"): 1e-9}
    assert folded(profile(stacks)) == "_ x;rank_12 1\na:b;c\\nd 1250\n"
    assert folded(profile({("a",): 0.0004}, "B")) == "a 400\n"
    assert folded_diff(profile({("a",): 1}), profile({("b",): 2})) == "a 1000 0\nb 0 2000\n"


names = st.sampled_from(["a", "b", "[wait]", HOSTILE]) | st.text(max_size=5)
stack_sets = st.dictionaries(st.lists(names, max_size=4).map(tuple), st.floats(1e-3, 1e12))


@given(stack_sets, stack_sets)
def test_frames_add_up_and_nest(base, new):
    laid = lay_out(base, new, 1e-3).frames
    assert laid[0].base == pytest.approx(sum(base.values()))
    assert laid[0].new == pytest.approx(sum(new.values()))
    path = []
    for frame in laid:
        path[frame.depth :] = [frame]
        parent = path[max(frame.depth - 1, 0)]
        assert parent.left <= frame.left
        assert frame.left + frame.width <= (parent.left + parent.width) * (1 + 1e-9)


@given(stack_sets, stack_sets)
def test_any_name_stays_text(base, new):
    hostile = Profile(HOSTILE, HOSTILE, HOSTILE, new, {"a": HOSTILE}, [HOSTILE])
    for svg in (render_svg(hostile), render_diff_svg(profile(base, HOSTILE), hostile)):
        assert len(list(ElementTree.fromstring(svg.encode()).iter(SVG + "script"))) == 1
    lines = folded_diff(profile(base), profile(new)).splitlines()
    assert all(re.fullmatch(r"\S.* \d+ \d+", line) for line in lines)


def test_zoom_search_and_reset_in_a_browser(tmp_path):
    def rect(name):
        return f'[data-name="{name}"] rect'

    single, differential = tmp_path / "single.svg", tmp_path / "diff.svg"
    single.write_text(render_svg(profile(BASE | {(HOSTILE,): 1000.0})), "utf-8")
    differential.write_text(render_diff_svg(profile(BASE), profile(NEW)), "utf-8")
    with chromium(tmp_path / "browser") as page:
        page.open(single)
        full, before = page.box(rect("all"))["width"], page.box(rect("vfs_inner"))
        page.click(rect("vfs_write"))
        assert page.box(rect("vfs_inner"))["width"] == pytest.approx(0.75 * full, abs=2)
        assert page.box(rect("memcpy"))["width"] == 0
        assert page.text(".details").startswith("vfs_write: 400 ns per op")

        page.click(".search")
        page.type("VFS_")
        assert page.text(".matched") == "Matched 2 frames: 400 ns per op (20.0%)"
        page.click(".reset")
        assert page.box(rect("vfs_inner")) == pytest.approx(before, abs=0.1)
        assert page.text(".matched") == ""
        page.click('[data-name^="]]>"] rect')
        assert "<script>" in page.text(".details")
        assert page.value("window.ran") is None
        assert "Runtime.exceptionThrown" not in page.events

        page.open(differential)
        for query, answer in [
            ("[entry-exit]", "Matched 1 frame: +400 ns (100 ns → 500 ns) per op"),
            ("/^(gone|memcpy)$/", "Matched 2 frames: -100 ns (500 ns → 400 ns) per op"),
            ("/(/", "Invalid regular expression"),
        ]:
            page.press("Escape")
            page.press("/")
            page.type(query)
            assert page.text(".matched").startswith(answer)
        assert "Runtime.exceptionThrown" not in page.events
