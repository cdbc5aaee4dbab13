"""Edited copies of the KPTI example, which stand in for rounds. They are not measurements."""

import copy
import shutil
from functools import cache

import pyarrow.compute as pc

from kptiprof.tracer.recording.archive import Recording, read_recording, write_recording
from kptiprof.tracer.recording.sweep_folder import State, Sweep, round_path, write_sweep
from tests.support import EXAMPLES

FLAWS = "/sys/devices/system/cpu/vulnerabilities/"
BOOT_ID = "/proc/sys/kernel/random/boot_id"
RUNS_PER_BOOT = 4


@cache
def _example(name):
    return read_recording(EXAMPLES / "kpti" / f"{name}.kprof")


def edited(name, snapshot=None, boot=None):
    """The example `off` or `on`, or one of its boots, with these facts about its host replaced."""
    source = _example(name)
    count = len(source.manifest.runs)
    first, end = (0, count) if boot is None else (boot * RUNS_PER_BOOT, (boot + 1) * RUNS_PER_BOOT)
    manifest, hosts = copy.deepcopy((source.manifest, source.hosts[first:end]))
    manifest.runs, manifest.label = manifest.runs[first:end], "edited fixture"
    for (node,) in hosts:
        node.before.update(snapshot or {})
        node.after.update(snapshot or {})
    tables = dict(source.tables)
    for key, table in source.tables.items():
        if "run" in table.column_names:
            kept = table.filter((pc.field("run") >= first) & (pc.field("run") < end))
            tables[key] = kept.set_column(0, "run", pc.subtract(kept["run"], first))
    return Recording(manifest, source.outputs[first:end], hosts, tables)


def write_edited(path, name, snapshot=None, boot=None):
    write_recording(edited(name, snapshot, boot), path)
    return path


def make_sweep(folder, sources, rounds=4, first_boot=0):
    """`sources` maps each State to an example's name and the edits to make to it."""
    folder.mkdir()
    sweep = Sweep(mode="guest", command=["edited-fixture"], states=list(sources), rounds=rounds)
    write_sweep(sweep, folder)
    for state, (name, snapshot) in sources.items():
        (folder / state.name).mkdir()
        for boot in range(rounds):
            write_edited(round_path(folder, state, boot + 1), name, snapshot, first_boot + boot)
    return folder


OFF = State(name="off", parameters=("pti=off",))
PTI = State(name="pti", parameters=("pti=on",), expects=("pti",))


def sweep_of_ior(folder):
    """One round, made of the Lustre example, whose benchmark has two phases."""
    folder.mkdir()
    write_sweep(Sweep(mode="guest", command=["ior"], states=[OFF, PTI], rounds=1), folder)
    for state, name in ((OFF, "off"), (PTI, "on")):
        (folder / state.name).mkdir()
        shutil.copy(EXAMPLES / f"lustre/ior-{name}.kprof", round_path(folder, state, 1))
    return folder
