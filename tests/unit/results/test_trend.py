import csv
import itertools
import os
from datetime import datetime, timedelta

import numpy as np
import pytest

from kptiprof.analysis.benchmarks.commands import parse_launch
from kptiprof.tracer.recording.archive import Recording, write_recording
from kptiprof.tracer.recording.manifest import HostSnapshots, Manifest, Node, Run
from tests.simulated_cluster import add_server, simulate_cluster
from tests.simulation import PTI, Thread
from tests.support import shared

START = datetime(2026, 1, 1, 2)
STEPPED = [1000.0] * 12 + [900.0] * 12
RATE = r"rate=rate (\S+)"


def noisy(levels, seed=1):
    return np.array(levels) * (1 + 0.01 * np.random.default_rng(seed).normal(size=len(levels)))


def workload(rate, size=4096):
    ops = round(rate * 100)
    return f"kptiprof-workload: kind=write ops={ops} bytes={ops * size} seconds=100.000000\n"


def host(pti=False, kernel="6.1.0-1", boot="a"):
    return {
        "/sys/devices/system/cpu/vulnerabilities/meltdown": "Mitigation: PTI"
        if pti
        else "Vulnerable",
        "/proc/cpuinfo": "model name: Xeon\nflags: fpu\n",
        "/proc/sys/kernel/random/boot_id": boot,
        "uname": f"Linux\nnode-{boot}\n{kernel}\n#1\nx86_64",
    }


def record(path, day, rates, state=None, command=("bench",), label="", extra=(), known=True):
    """Each rate is a plain run. `extra` holds (rate, fields of Run) for other kinds."""
    runs, outputs = [], []
    for rate, fields in [*((rate, {}) for rate in rates), *extra]:
        started = (START + timedelta(days=day, minutes=len(runs))).isoformat() + "+00:00"
        runs.append(
            Run(**{"started": started, "wall_s": float(1e4 / rate), "exit_code": 0, **fields})
        )
        outputs.append(workload(rate).encode() if known else b"")
    manifest = Manifest(
        written_by="test",
        created=runs[0].started,
        source="libbpf",
        label=label,
        command=list(command),
        nodes=[Node(name="node")],
        runs=runs,
    )
    hosts = [[HostSnapshots(before=state or host(), after={})] for _ in runs]
    write_recording(Recording(manifest, outputs, hosts), path)


@pytest.fixture
def nightly(tmp_path):
    """A harmless kernel update on day 6, and PTI from day 12. Names run against the dates."""
    for day, rate in enumerate(noisy(STEPPED)):
        state = host(pti=day >= 12, kernel=f"6.1.0-{1 + (day >= 6)}", boot=str(day))
        traced = [(rate / 2, {"traced": True})]
        record(tmp_path / f"{99 - day}.kprof", day, [rate - 1, rate + 1], state, extra=traced)
    return tmp_path


def test_a_step_is_set_beside_the_change_that_came_with_it(cli, nightly):
    (series,) = cli("trend", nightly, "--json").json["series"]
    (step,) = series["steps"]
    assert (step["index"], step["date"][:10], step["worse"]) == (12, "2026-01-13", True)
    assert step["ci_pct"][0] < -10 < step["ci_pct"][1]
    assert [change["mechanisms"] for change in step["state_changes"]] == [["pti"]]
    kernel, _ = series["state_changes"]
    assert (kernel["changes"][0]["name"], kernel["significant"]) == ("kernel", False)
    assert [point["runs"] for point in series["points"]] == [2] * 24
    assert [point["in_control"] for point in series["points"]] == [True] * 12 + [False] * 12


def test_the_terminal_and_the_exports_say_the_same(cli, nightly):
    shown = cli("trend", nightly).out
    assert "1 step in 1 series" in shown
    assert "at 2026-01-13 (87.kprof)" in shown
    assert "No measurable effect" in shown
    axis, events = (line for line in shown.splitlines() if "+--" in line or line.endswith("!"))
    assert axis.index("^") == events.rindex("!")
    rows = list(csv.DictReader(cli("trend", nightly, "--csv", "-").out.splitlines()))
    assert (rows[0]["kind"], rows[0]["date"][:10]) == ("step", "2026-01-13")
    assert sum(row["table"] == "Runs" for row in rows) == 24
    assert "Step of -" in cli("trend", nightly, "--markdown", "-").out


def test_bad_runs_and_files_are_counted(cli, nightly):
    record(nightly / "bad.kprof", 30, [], extra=[(5, {"exit_code": 1}), (5, {"partial": True})])
    (nightly / "cut.kprof").write_bytes((nightly / "99.kprof").read_bytes()[:500])
    (nightly / "zcopy").write_bytes((nightly / "99.kprof").read_bytes())
    (nightly / "notes.txt").write_text("hello\n")
    document = cli("trend", nightly, nightly / "98.kprof", "--json").json
    assert len(document["series"][0]["points"]) == 24
    assert [item["reason"] for item in document["left_out"]] == [
        *("failed run", "partial run", "unreadable file", "unrecognised file"),
        *("duplicate run", "duplicate run"),
    ]


def test_unlike_runs_never_share_a_series(cli, tmp_path):
    for day, rate in enumerate(noisy([1000.0] * 24)):
        command = ["bench", f"/scratch/job{1000 + day}", *["--sync"] * (8 <= day < 16)]
        path = tmp_path / f"{day}.kprof"
        if day < 16:
            record(path, day, [rate / len(command)], command=command)
        else:
            record(path, day, [], command=command, extra=[(rate / 9, {"traced": True})])
    document = cli("trend", tmp_path, "--json").json
    assert [series["verdict"] for series in document["series"]] == ["flat"] * 3
    assert len({series["title"] for series in document["series"]}) == 3
    assert "3 configurations" in document["notes"][0]


def test_an_unknown_command_is_measured_by_wall_time(cli, tmp_path):
    record(tmp_path / "one.kprof", 0, noisy(STEPPED), command=["\x1b[2J[red]"], known=False)
    (series,) = cli("trend", tmp_path, "--json").json["series"]
    assert (series["name"], series["steps"][0]["worse"]) == ("wall time", True)
    assert series["steps"][0]["change_pct"] == pytest.approx(11.1, abs=1)
    assert "\\x1b[2J[red]" in cli("trend", tmp_path).out


@pytest.mark.parametrize(
    ("name", "file_time", "said"),
    [
        (lambda day: f"{99 - day}-202601{day + 1:02}.log", lambda day: 0, "file's name"),
        (lambda day: f"{99 - day}.log", lambda day: day * 86400, "only a file time"),
        (lambda day: f"run{day}.log", lambda day: -day / 100, "order of name"),
    ],
)
def test_logs_without_dates(cli, tmp_path, name, file_time, said):
    for day, rate in enumerate(noisy(STEPPED)):
        path = tmp_path / name(day)
        path.write_text(f"rate {rate}\n")
        os.utime(path, (1.7e9 + file_time(day),) * 2)
    document = cli("trend", tmp_path, "--metric", RATE, "--json").json
    (step,) = document["series"][0]["steps"]
    assert (step["file"], step["worse"]) == (str(tmp_path / name(12)), True)
    assert any(said in note for note in document["notes"])


def test_public_logs_are_dated_by_their_own_clock(cli):
    document = cli("trend", shared("corpus/benchmarks/mdtest"), "--json").json
    series = document["series"][0]
    assert (series["name"], series["verdict"]) == ("file creation", "too few runs")
    dates = [point["date"][:10] for point in series["points"]]
    assert dates == ["2017-11-28", "2017-11-28", "2018-01-15"]


LOSSES = {1: 0.03, 2: 0.10, 4: 0.20, 8: 0.27}


@pytest.mark.parametrize("paired_by", ["mitigation state", "label"])
def test_the_loss_grows_with_scale(cli, tmp_path, paired_by):
    for nodes, loss in LOSSES.items():
        for new in (True, False):  # the base runs are the later ones
            record(
                tmp_path / f"{nodes}-{new}.kprof",
                nodes + 10 * (not new),
                noisy([1000 * nodes * (1 - loss * new)] * 5, seed=nodes + 50 * new),
                host(pti=new and paired_by != "label"),
                command=["srun", f"-N{nodes}", "-n", str(8 * nodes), "bench"],
                label="after" if new else "before",
            )
    document = cli("trend", "--by", "nodes", tmp_path, "--json").json
    (series,) = document["series"]
    assert document["paired_by"] == paired_by
    losses = {point["nodes"]: point["loss_pct"] / 100 for point in series["points"]}
    assert losses == pytest.approx(LOSSES, abs=0.015)
    assert series["growth"]["ci_points"][0] < 24 < series["growth"]["ci_points"][1]
    assert series["per_doubling"]["slope"] == pytest.approx(8.2, abs=0.5)
    assert "The loss grows with scale" in cli("trend", "--by", "nodes", tmp_path).out


def test_several_boots_are_compared_as_boots(cli, tmp_path):
    for day in range(4):
        state = host(pti=day % 2, boot=str(day))
        record(tmp_path / f"{day}.kprof", day, noisy([1000 - 50 * day] * 5), state)
    (point,) = cli("trend", "--by", "nodes", tmp_path, "--json").json["series"][0]["points"]
    assert (point["base_runs"], point["across_boots"], point["significant"]) == (2, True, False)


@pytest.fixture
def logs(tmp_path):
    for side, factor in (("old", 1), ("patched", 0.8)):
        (tmp_path / side).mkdir()
        for nodes in (1, 4):
            rates = [factor * nodes * rate for rate in (990, 1000, 1005, 1010)]
            (tmp_path / side / f"w-{nodes}nodes.log").write_text("".join(map(workload, rates)))
    (tmp_path / "old" / "w-8nodes.log").write_text(workload(1000))
    (tmp_path / "patched" / "big-4nodes.log").write_text(workload(10, size=1 << 20))
    return tmp_path


def test_logs_are_paired_by_option_or_by_folder(cli, logs):
    named = cli("trend", "--base", logs / "old", "--new", f"{logs}/patched/*.log", "--json").json
    ordered = cli("trend", "--by", "nodes", logs / "old", logs / "patched", "--json").json
    assert named["series"] == ordered["series"]
    (series,) = named["series"]
    assert [point["loss_pct"] for point in series["points"]] == pytest.approx([20, 20], abs=2)
    assert series["growth"]["significant"] is False
    assert sum("left out" in note for note in named["notes"]) == 2


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        ([], 2, "Give recordings"),
        (["missing"], 125, "Cannot read missing"),
        (["old", "--metric", "red"], 125, "They have: write"),
        (["--by", "nodes", "old"], 125, "--base before/"),
        (["--base", "old"], 2, "go together"),
        (["--base", "old", "x", "--new", "patched"], 2, "neither side"),
        (["--base", "old", "--new", "."], 125, "in both"),
        (["--base", "old/w-8*", "--new", "patched"], 125, "No configuration has both"),
        (["old", "--csv", "old/w-1nodes.log", "--force"], 2, "is an input"),
        ([os.devnull], 125, "no usable run"),
    ],
)
def test_mistakes_get_a_message(cli, logs, monkeypatch, arguments, status, said):
    monkeypatch.chdir(logs)
    outcome = cli("trend", *arguments)
    assert (outcome.status, outcome.out) == (status, "")
    assert said in outcome.err


@pytest.mark.parametrize(
    ("command", "rest", "nodes", "ranks"),
    [
        ("srun --nodes=4 -n32 -p io mdtest -n 100", "srun -p io mdtest -n 100", 4, 32),
        ("mpirun -np 4 -H a:2,b:2 ior -w -f x", "mpirun ior -w -f x", 2, 4),
        ("mpirun -np 4 --oversubscribe ior -w -r", "mpirun --oversubscribe ior -w -r", None, 4),
        ("mpirun -N 2 ior", "mpirun -N 2 ior", None, None),
        ("srun --exclusive ior -w -N 3", "srun --exclusive ior -w -N 3", None, None),
        ("head -n 3", "head -n 3", 1, None),
    ],
)
def test_launchers(command, rest, nodes, ranks):
    launch = parse_launch(command.split())
    assert (" ".join(launch.words), launch.nodes, launch.ranks) == (rest, nodes, ranks)


def test_a_change_on_servers_names_them(cli, tmp_path):
    for day, state in enumerate((None, PTI)):
        side = simulate_cluster(Thread(), Thread(), pairs=1, seed=day, host=state)
        for name in ("oss1", "oss2"):
            add_server(side, name, "oss", state)
        write_recording(side.recordings[0], tmp_path / f"{day}.kprof")
    (event,) = cli("trend", tmp_path, "--json").json["series"][0]["state_changes"]
    found = [(each["name"], each["nodes"], each["roles"]) for each in event["changes"]]
    assert found == [("KPTI", "", []), ("KPTI", "oss[1-2]", ["oss"])]
    assert "KPTI on oss[1-2] (OSS) off -> on" in cli("trend", tmp_path).out


def test_a_date_is_not_a_node_count(cli, tmp_path):
    (tmp_path / "2026-01-30-node-a.log").write_text(workload(1000))
    (tmp_path / "2026-01-31-nodes8.log").write_text(workload(1001))
    series = cli("trend", tmp_path, "--json").json["series"]
    assert [each["configuration"].get("nodes") for each in series] == [None, 8]


def mdtest_log(nodes, items, rate):
    return (
        f"mdtest-3.3.0 was launched with {8 * nodes} total task(s) on {nodes} node(s)\n"
        f"{8 * nodes} tasks, {items} file{'s' * (items > 1)}\nSUMMARY rate: (of 1 iterations)\n"
        f"File stat : {rate:.3f} {rate:.3f} {rate:.3f} 0.000\n-- finished at\n"
    )


def ior_log(nodes, block_mib, rate):
    return (
        f"IOR-3.3.0: MPI Coordinated\nnodes : {nodes}\ntasks : {8 * nodes}\n"
        f"blocksize : {block_mib} MiB\naccess bw(MiB/s) total(s)\nwrite {rate} 1.0\nFinished : \n"
    )


def losses_by_series(cli, folder, log, amounts):
    """`amounts` holds each (nodes, amount, loss in percent)."""
    for side in ("before", "after"):
        (folder / side).mkdir()
        for nodes, amount, loss in amounts:
            rate = 1000 - 10 * loss * (side == "after")
            (folder / side / f"{nodes}-{amount}.log").write_text(log(nodes, amount, rate))
    found = cli("trend", "--by", "nodes", folder / "before", folder / "after", "--json").json
    return sorted([round(r["loss_pct"], 1) for r in each["points"]] for each in found["series"])


@pytest.mark.parametrize(
    ("log", "amounts", "losses"),
    [
        (  # a fixed total, beside one shared file
            mdtest_log,
            [(1, 65536, 10), (2, 65536, 19), (4, 65536, 34.4), (1, 1, 5), (2, 1, 6), (4, 1, 7)],
            [[5, 6, 7], [10, 19, 34.4]],
        ),
        (  # a total that does not divide evenly, and a fixed share, from one first run
            mdtest_log,
            [(1, 80000, 1), (2, 80000, 2), (3, 79992, 3), (2, 160000, 8), (3, 240000, 9)],
            [[1, 2, 3], [1, 8, 9]],
        ),
        (
            ior_log,
            [(1, 64, 1), (2, 32, 2), (4, 16, 3), (1, 4, 7), (2, 4, 8), (4, 4, 9)],
            [[1, 2, 3], [7, 8, 9]],
        ),
        (  # each size at each count, where equal totals are only chance
            ior_log,
            [(nodes, size, size) for nodes in (1, 2, 4) for size in (1, 2, 4)],
            [[1, 1, 1], [2, 2, 2], [4, 4, 4]],
        ),
    ],
)
def test_a_fixed_total_divided_among_more_nodes_is_one_series(cli, tmp_path, log, amounts, losses):
    assert losses_by_series(cli, tmp_path, log, amounts) == losses


def test_recorded_commands_that_divide_a_total_are_one_series(cli, tmp_path):
    for nodes, items, label in itertools.product((1, 2, 4), (800, 64000), ("before", "after")):
        command = ("srun", f"-N{nodes}", "mdtest", "-n", str(items // nodes // 8))
        started = f"2026-01-0{nodes}T0{len(label)}:00:00+00:00"
        manifest = Manifest(
            written_by="test",
            source="record",
            created=started,
            label=label,
            command=list(command),
            runs=[Run(started=started, wall_s=1.0, exit_code=0)],
        )
        output = mdtest_log(nodes, items, 100 * len(label)).encode()
        write_recording(
            Recording(manifest, [output], [[]]), tmp_path / f"{label}{nodes}-{items}.kprof"
        )
    found = cli("trend", "--by", "nodes", tmp_path, "--json").json
    assert [len(each["points"]) for each in found["series"]] == [3, 3]
