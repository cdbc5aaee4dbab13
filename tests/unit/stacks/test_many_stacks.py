"""Merging light callees changes no total and no finding."""

import random

import numpy as np
import pyarrow as pa
import pytest

from kptiprof.analysis.render.documents.declared import as_builtins
from kptiprof.analysis.render.documents.diff import profile_diff_document
from kptiprof.analysis.render.flame.sources import compared_profiles
from kptiprof.analysis.render.prose.caveats import comparison_notes
from kptiprof.analysis.render.prose.verdict import verdict_text
from kptiprof.analysis.results.comparison import compare
from kptiprof.analysis.results.profiles import compare_profiles
from kptiprof.analysis.runs.sides import Side, load_side
from kptiprof.analysis.stacks import frames, pruning
from kptiprof.analysis.stacks.chains import Chains
from kptiprof.cli.main import main
from kptiprof.tracer.recording import packed
from kptiprof.tracer.recording.archive import write_recording
from tests.simulation import ENTRY, Thread, simulate

ODD_FRAMES = (
    *("do_syscall_64", "__x64_sys_read", "asm_exc_page_fault", "__schedule", "bpf_trace_run2"),
    *("__x86_return_thunk", "try_to_wake_up", "task_work_run", "pipe_read", "syscall_exit_work"),
    *("kretprobe_trampoline", "kprobe_dispatcher", "[unknown]", "__seccomp_filter", "kthread"),
)


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(pruning, "MOST_STACKS", 100)
    monkeypatch.setattr(pruning, "LEAST_SHARE", 0.002)
    monkeypatch.setattr(packed, "_MOST_STACKS_DECODED", 100)
    monkeypatch.setattr(packed, "_ROWS_PER_BATCH", 100)


def tails(count, seed=0):
    chance = random.Random(seed)
    names = [*(f"f{n}" for n in range(6)), *ODD_FRAMES]
    weights = [12] * 6 + [1] * len(ODD_FRAMES)
    return [";".join(chance.choices(names, weights, k=chance.randint(1, 6))) for _ in range(count)]


def side(seed, factor):
    """Everything slows by `factor`, and the many callees of `copy` by its cube."""
    cpu = {f"read:{ENTRY};vfs_read;{tail}": 3 * factor for tail in tails(500)}
    cpu |= {f"read:{ENTRY};vfs_read;copy;g{n}": 2 * factor**3 for n in range(150)}
    cpu |= {"read:f1;__x86_return_thunk": 9, f"read:{ENTRY}": 50, "user:main@bench": 99}
    waits = {f"read:{ENTRY};vfs_read;{tail}": 1 for tail in tails(900, 1)}
    return simulate(Thread(cpu, waits), pairs=3, seed=seed, ops=10**7)


def assert_alike(merged, exact):
    assert len(merged) == len(exact)
    for own, other in zip(merged, exact, strict=True):
        for name, value in other.items():
            assert own[name] == (
                pytest.approx(value, abs=1e-6) if name != "frames" and value else value
            )


def test_stacks_of_one_shape_are_of_one_bucket():
    stacks = [tuple(tail.split(";")) for tail in tails(3000)] + [()]
    shapes = Chains.of(pa.chunked_array([stacks[:9], stacks[9:]])).shapes(frames.kind_of)
    buckets = [frames.classify_kernel(stack)[0] for stack in stacks]
    assert len(set(zip(shapes, buckets, strict=True))) == len(set(shapes)) < len(set(stacks)) / 2


def test_a_traced_ledger_is_the_same_with_light_callees_merged():
    sides = side(1, 1.0), side(2, 1.3)
    merged = compare(*sides)
    for each in sides:
        each.keep_every_stack()
    exact = compare(*sides)
    own, other = merged.phases[0], exact.phases[0]
    assert verdict_text(merged.verdict) == verdict_text(exact.verdict)
    assert other.diffuse.significant
    assert any("copy" in path.frames for path in other.paths)
    for name in ("buckets", "paths"):
        assert_alike(*([vars(row) for row in getattr(each, name)] for each in (own, other)))
    for name in ("diffuse", "peer_wait_ns", "probe_ns"):
        assert_alike([vars(getattr(own, name))], [vars(getattr(other, name))])
    assert [
        frames.MERGED_FRAME in " ".join(comparison_notes(each)) for each in (merged, exact)
    ] == [1, 0]

    few, all_ = (compared_profiles(each, "all", own.name)[1].stacks for each in (merged, exact))
    assert len(few) < len(all_)
    for path in list(few)[::10]:
        caller = frames.before_merged(path)
        was, now = (
            sum(ns for p, ns in e.items() if p[: len(caller)] == caller) for e in (all_, few)
        )
        assert now == pytest.approx(was)


def test_only_the_plain_graph_is_drawn_from_merged_stacks(tmp_path, capsys):
    write_recording(side(1, 1.0).recordings[0], path := tmp_path / "many.kprof")
    for options, is_merged in (([], True), (["--format=folded"], False), (["--frame=g7"], False)):
        assert main(["flamegraph", str(path), "-o", "-", *options]) == 0
        drawn = capsys.readouterr().out
        assert (frames.MERGED_FRAME in drawn, "g7" in drawn) == (is_merged, not is_merged)


def test_imported_profiles_compare_the_same_with_light_callees_merged(tmp_path):
    sides: list[Side] = []
    for seed in (1, 2):
        chance = np.random.default_rng(seed)
        stacks = [f"a;main;[unknown];{tail}" for tail in tails(600)] + tails(200, 3)
        stacks += [f"b;{user};{ENTRY};{tail}" for user in ("read", "x") for tail in tails(300, 2)]
        lines = [f"{stack} {chance.integers(0, 9)}\n" for stack in stacks]
        lines += [f"b;x;{ENTRY};__x64_sys_read;copy;g{n} {seed**4}\n" for n in range(300)]
        (folded := tmp_path / f"{seed}.folded").write_text("".join(lines))
        assert main(["import", str(folded), "-o", str(tmp_path / f"{seed}.kprof")]) == 0
        sides.append(load_side(tmp_path / f"{seed}.kprof"))
    merged = compare_profiles(*sides)
    for each in sides:
        each.keep_every_stack()
    exact = compare_profiles(*sides)
    assert verdict_text(merged.verdict) == verdict_text(exact.verdict)
    few, every = (as_builtins(profile_diff_document(each).profile) for each in (merged, exact))
    assert every["paths"][0]["frames"] == ("b", "x", "read", "copy")
    assert_alike(few["buckets"], every["buckets"])
    assert_alike(*([p for p in each["paths"] if abs(p["extra"]) > 99] for each in (few, every)))
    assert sum(path["new"] for path in few["paths"]) == every["total"]["new"]
    own, other = (each.new.entries for each in (merged, exact))
    callers = {path[:depth] for _, path in other for depth in range(len(path) + 1)}
    assert {frames.before_merged(path) for _, path in own} <= callers
    assert len(own) < len(other)
