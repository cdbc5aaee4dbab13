"""Lists what other programs can depend on: options, JSON keys and the Python API.

`python -m tests.interface` adds what is new to tests/data/interface.txt. It never removes a line.
"""

import inspect
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
from msgspec import structs

from kptiprof.analysis import api
from kptiprof.cli.main import COMMANDS, kptiprof
from kptiprof.tracer.recording.sweep_folder import read_sweep, write_sweep
from tests import benchmark_logs
from tests.documents import checked
from tests.support import DATA, ROOT

RELEASED = DATA / "interface.txt"
_PAIRS = {
    "local": (ROOT / "examples/kpti/off.kprof", ROOT / "examples/kpti/on.kprof"),
    "lustre": (ROOT / "examples/lustre/ior-off.kprof", ROOT / "examples/lustre/ior-on.kprof"),
    "cluster": (DATA / "cluster-base.kprof", DATA / "cluster-slow-n2.kprof"),
}
_INPUTS = {
    "ior.log": benchmark_logs.IOR,
    "a.folded": "ior;main;write;ksys_write_[k] 30\nior;main 10\n",
    "b.folded": "ior;main;write;ksys_write_[k] 50\nior;main 10\n",
    "means.csv": "name,before_mean,before_sd,before_n,after_mean,after_sd,after_n\n"
    "write,1210,25,5,1065,31,5\n",
}


def released():
    return set(RELEASED.read_text().splitlines()) if RELEASED.exists() else set()


def current(folder):
    """`folder` is an empty one, for the files that the commands need."""
    for name, text in _INPUTS.items():
        (folder / name).write_text(text)
    imports = {
        "import log": ["import", folder / "ior.log", "-o", folder / "log.kprof"],
        "import profile": ["import", folder / "a.folded", "-o", folder / "a.kprof"],
    }
    lines = {*_options(), *_json_keys(imports)}
    _json(["import", folder / "b.folded", "-o", folder / "b.kprof"])
    pairs = _PAIRS | {"profile": (folder / "a.kprof", folder / "b.kprof")}
    return lines | {*_json_keys(_readings(folder, pairs)), *_api(pairs)}


def _options():
    context = click.Context(kptiprof)
    for name in COMMANDS:
        yield f"command {name}"
        for parameter in kptiprof.get_command(context, name).params:
            is_option = isinstance(parameter, click.Option)
            for spelling in parameter.opts + parameter.secondary_opts if is_option else [""]:
                words = f"command {name} {spelling}".rstrip()
                yield words
                yield from (f"{words} {each}" for each in getattr(parameter.type, "choices", ()))


def _readings(folder, pairs):
    for side in ("base", "new"):
        (folder / side).mkdir()
        for name in ("ior-4k.kprof", "ior-1m.kprof"):
            (folder / side / name).write_bytes((DATA / name).read_bytes())
    sweep = read_sweep(DATA / "sweep")
    for state in sweep.states:
        shutil.copytree(DATA / "sweep" / state.name, folder / "several" / state.name / "one")
    write_sweep(structs.replace(sweep, workloads=["one"]), folder / "several")
    base, new = pairs["cluster"]
    gate = ["--fail-above", "1", "--io-share", "20", "--node-hours", "1000"]
    return {
        **{f"report {kind}": ["report", pair[1]] for kind, pair in pairs.items()},
        **{f"diff {kind}": ["diff", *pair] for kind, pair in pairs.items()},
        "diff local": ["diff", *pairs["local"], *gate],
        "diff folders": ["diff", folder / "base", folder / "new"],
        "diff summary": ["diff", "--summary", folder / "means.csv"],
        "estimate": ["estimate", DATA / "sweep/pti", "--sweep", DATA / "sweep"],
        "sweep": ["sweep", "--show", DATA / "sweep"],
        "sweep workloads": ["sweep", "--show", folder / "several"],
        "state": ["state", "--from", pairs["local"][1]],
        "trend date": ["trend", base, new],
        "trend nodes": ["trend", "--by", "nodes", "--base", base, "--new", new],
        "probes": ["probes", "zfs"],
    }


def _json(argv):
    command = [sys.executable, "-m", "kptiprof.cli.main", *argv, "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode in (0, 1), done.stderr
    return checked(done.stdout)


def _json_keys(commands):
    with ThreadPoolExecutor(2) as pool:
        for name, document in zip(commands, pool.map(_json, commands.values()), strict=True):
            yield from (f"json {name} {path}" for path in _key_paths(document, ""))


def _key_paths(value, path):
    if isinstance(value, dict) and path != ".syscalls_by_node":  # whose keys are names
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from _key_paths(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from _key_paths(inner, f"{path}[]")


def _api(pairs):
    for name in api.__all__:
        yield f"api {name}"
        if inspect.isfunction(function := getattr(api, name)):
            for at, argument in enumerate(inspect.signature(function).parameters, 1):
                yield f"api {name} argument {at} {argument}"
    results = {"raw_tables": api.raw_tables(pairs["local"][0])}
    for kind, (base, new) in pairs.items():
        results |= {f"report {kind}": api.report(new), f"diff {kind}": api.diff(base, new)}
    for name, tables in results.items():
        own = getattr(tables, "__dict__", ())
        yield from (f"api {name} .{each}" for each in own if not each.startswith("_"))
        for title, frame in tables.items():
            yield from (f"api {name} [{title}] {column}" for column in frame.columns)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        lines = released() | current(Path(scratch))
    RELEASED.write_text("".join(f"{line}\n" for line in sorted(lines)))
