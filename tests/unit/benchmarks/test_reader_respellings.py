"""A log that a harness has dressed up, or that messages broke into, gives the same figures."""

import json
import random
import re

import pytest

from kptiprof.analysis.benchmarks import read_results
from tests.benchmark_logs import IMB, IOR, IOZONE, LOGS, MDTEST, OBDFILTER

# Each is given the line's number and a source of chance.
PREFIX_PARTS = [
    lambda n, _: f"10:{n // 60:02}:{n % 60:02} ",
    lambda n, _: f"[2025-03-04T09:00:{n % 60:02}.{n * 37 % 1000:03}Z] ",
    lambda n, _: f"Mar {8 + n // 5:2} 09:00:00 login-a bench[4711]: ",
    lambda n, _: f"[{n * 3.7:10.6f}] ",
    lambda n, _: f"{1741078800 + n} ",
    lambda n, _: f"{n + 1:6}\t",
    lambda _, chance: f"{chance.choice(['DEBUG', 'INFO', 'WARN']):5}| ",
    lambda _, chance: f"[{chance.choice(['stdout', 'stderr'])}] ",
    *(
        lambda *_, text=text: text
        for text in ("oss-1.site: ", " 0: ", "[0] ", "[1,0]<stdout>:", "client_1  | ", "> ", "# ")
    ),
    *(lambda *_, text=text: text for text in ("run.log:", "[10.0.0.7] out: ", "(pid=812) ")),
]
MESSAGES = [
    "[n1:4711] mca_base_component_repository_open: unable to open mca_btl_openib\n",
    "[1515403800.100000] [n1:42:0] sock.c:344  UCX  WARN  recv(fd=5) failed\n",
    "2018-01-08 09:30:01 watchdog: 3 tasks are alive\n",
    "umount: /fs: target is busy.\n        (In some cases useful info is found by lsof(8).)\n",
    "\nMessage from syslogd@n1 at Jan  8 09:30:01 ...\n\n",
    "3 more processes have sent help message help-mpi-btl-openib.txt\n",
]
# The rows that a message may break into.
ROWS = {
    "ior": r"(?:write|read) ",
    "mdtest": r" +(?:File|Tree) ",
    "imb": r" +\d",
    "iozone": r" +\d",
    "iozone-throughput": r"\tChildren",
    "obdfilter": "ost ",
    "lnet": r"\[[RW]",
    "io500": r"\[RESULT|\[SCORE",
    "fio": r" +(?:read|READ):",
    "elbencho": r".* : ",
}


def figures(log):
    return [(r.tool, r.failure, r.metrics, r.work, r.parameters) for r in read_results(log)]


@pytest.mark.parametrize("name", LOGS)
def test_any_prefixes_spacing_and_line_ends(name):
    log, clean = LOGS[name][0], figures(LOGS[name][0])
    for seed in range(12):
        chance = random.Random(f"{name} {seed}")
        parts = chance.sample(PREFIX_PARTS, chance.randint(1, 3))
        margin, end = chance.choice(["", "    "]), chance.choice(["\n", "\r\n", "  \n", "\n\n"])
        respelt = "".join(
            "".join(part(number, chance) for part in parts) + margin + line + end
            for number, line in enumerate(log.splitlines())
        )
        assert figures(respelt) == clean, respelt


@pytest.mark.parametrize("name", LOGS)
def test_lines_kept_as_json_strings(name):
    log = LOGS[name][0]
    kept = (json.dumps({"log": f"{line}\n", "stream": "stdout"}) for line in log.splitlines())
    assert figures("\n".join(kept) + "\n") == figures(log)


@pytest.mark.parametrize("name", sorted(LOGS.keys() - {"iozone"}))  # whose blanks are columns
def test_spacing_that_was_squeezed_or_made_tabs(name):
    log = LOGS[name][0]
    for space in (" ", "\t"):
        assert figures(re.sub("  +", space, log)) == figures(log)


@pytest.mark.parametrize("form", ["DEBUG| node{}: ", "[10.0.0.{}] out: ", "09:00:00 INFO [{}] "])
def test_hosts_side_by_side_under_a_harness(form):
    logs = (MDTEST, MDTEST.replace("4000.000", "3000.000"))
    pairs = zip(*map(str.splitlines, logs), strict=True)
    mixed = "".join(f"{form.format(n)}{line}\n" for pair in pairs for n, line in enumerate(pair))
    assert figures(mixed) == figures("".join(logs))


def test_a_prefix_ends_with_its_run_and_a_mention_is_none():
    numbered = "".join(f"{n:6}\t{line}\n" for n, line in enumerate(IOR.splitlines()))
    assert figures(numbered + IOZONE) == figures(IOR + IOZONE)
    assert figures(IOR.replace("Summary of", "module load fio-3.35\nSummary of")) == figures(IOR)


def places(name, form):
    log = LOGS[name][0]
    rows = re.finditer(rf"(?m)^(?:{ROWS[name]}).*", log)
    return [row.start() + at.end() for row in rows for at in re.finditer(form, row[0])]


@pytest.mark.parametrize("name", ROWS)
def test_a_message_after_any_figure_loses_nothing(name):
    log, chance = LOGS[name][0], random.Random(name)
    first = {"obdfilter": r"(?:\.\d\d |write |read |\])(?![^[]*\])"}.get(name, r"\d(?= |$)")
    for at in places(name, first):
        broken = log[:at] + chance.choice(MESSAGES) + log[at:]
        assert figures(broken) == figures(log), broken


@pytest.mark.parametrize("name", ROWS)
def test_a_message_anywhere_makes_no_wrong_figure(name):
    log, chance = LOGS[name][0], random.Random(name)
    right = {metric.name: metric.value for metric in read_results(log)[0].metrics}
    everywhere = places(name, ".")
    for at in chance.sample(everywhere, min(80, len(everywhere))):
        message = chance.choice(MESSAGES)
        if message.startswith("\n") and log[at - 1].isdigit() and log[at].isalnum():
            continue  # nothing shows that a whole number which ends its line was cut
        broken = log[:at] + message + log[at:]
        for result in read_results(broken):
            wrong = [m for m in result.metrics if m.value != pytest.approx(right.get(m.name), 0.01)]
            # These make do with the rows that are left, and say so.
            assert not wrong or (name in ("lnet", "obdfilter", "fio") and result.warnings), broken


@pytest.mark.parametrize("name", sorted(ROWS.keys() - {"obdfilter"}))
def test_a_message_without_its_newline_before_a_row(name):
    log = LOGS[name][0]
    for at in places(name, "^"):
        assert figures(f"{log[:at]}syncing...{log[at:]}") == figures(log), log[at:]


@pytest.mark.parametrize("log", [IOZONE, IMB, OBDFILTER])
def test_several_messages_in_one_row_and_the_warning(log):
    broken = re.sub(r" (?:1000|2000|3000|1\.25|400\.00|900\.00)\b", rf"\g<0>{MESSAGES[0]}", log)
    assert figures(broken) == figures(log)
    assert "pieced together" in read_results(broken)[0].warnings[0]


def test_a_number_after_the_rows_newline_is_no_part_of_it():
    assert figures(IOZONE.replace("4000\n", f"4000{MESSAGES[0]}\n64\n")) == figures(IOZONE)


def test_an_error_inside_a_row_still_fails_the_run():
    (result,) = read_results(IOZONE.replace("2000", "2000Error writing block 7, fd= 3\n"))
    assert "Error writing block" in result.failure


@pytest.mark.parametrize("seed", range(6))
def test_columns_in_any_order_and_letter_case(seed):
    chance = random.Random(seed)
    cells = {"Max": "9.000", "Min": "1.000", "Mean": "4.000", "Std Dev": "2.000"}
    order, case = chance.sample(list(cells), 4), chance.choice([str.upper, str.lower, str])
    table = f"Operation  {'  '.join(order)}\nFile stat : {'  '.join(map(cells.get, order))}\n"
    (result,) = read_results(f"SUMMARY: (of 3 iterations)\n{case(table)}-- finished at\n")
    assert result.metric("file stat").value == 4

    for name in ("ior-csv", "elbencho-csv"):
        rows = [line.split(",") for line in LOGS[name][0].splitlines()]
        order = chance.sample(range(len(rows[0])), len(rows[0]))
        rows[0] = list(map(case, rows[0]))
        shuffled = "".join(",".join(row[at] for at in order) + " \n" for row in rows)
        assert set(read_results(shuffled)[0].metrics) == set(read_results(LOGS[name][0])[0].metrics)

    sections = [part.strip().splitlines() for part in LOGS["io500-file"][0].split("\n\n")]
    lines = [
        line for head, *pairs in sections for line in (head, *chance.sample(pairs, len(pairs)))
    ]
    assert figures("\n".join(lines) + "\n") == figures(LOGS["io500-file"][0])
