"""--metric"""

import pytest

from kptiprof.analysis.benchmarks import parse_pattern, read_results
from kptiprof.tracer.errors import KptiprofError
from tests.benchmark_logs import IOR

LOG = "0: pass 1: 10 files, 250 ms\n0: pass 2: 30 files, 750 ms\n"


def read_one(log, *patterns, **options):
    (result,) = read_results(log, patterns, **options)
    return result


@pytest.mark.parametrize(
    ("head", "value", "unit", "higher"),
    [
        ("speed", 500, "", True),
        ("run_time", 500, "", False),
        ("pass:ms", 0.5, "s", False),
        ("pass:ms,sum", 1, "s", False),
        ("rate:KiB/s,first", 256000, "B/s", True),
        ("rate:kB/s, last", 750000, "B/s", True),
        ("energy:J,lower", 500, "J", False),
        ("step:us/step", 500, "us/step", False),
        ("open:msec", 0.5, "s", False),
        ("open:Seconds", 500, "s", False),
        ("open:\u00b5s", pytest.approx(5e-4), "s", False),
        ("copy:kB/sec", 500000, "B/s", True),
        ("latency:cycles", 500, "cycles", False),
        ("speed:ns/day", 500, "ns/day", True),
        ("speed:hour/ns", 500, "hour/ns", False),
    ],
)
def test_options(head, value, unit, higher):
    (metric,) = read_one(LOG, head + r"=(\d+) ms").metrics
    assert (metric.value, metric.unit, metric.higher_is_better) == (value, unit, higher)


def test_work_needs_a_choice_when_it_matches_twice():
    assert read_one(LOG, r"files:work,sum=(\d+) files").work == (40, "op")
    assert read_one(LOG, r"size:work,KiB,last=(\d+) files").work == (30720, "B")
    unsure = read_one(LOG, r"files:work=(\d+) files")
    assert unsure.work is None
    assert "Add :sum" in unsure.warnings[0]


def test_patterns_add_to_a_known_benchmark_run_by_run():
    results = read_results(f"{IOR}load=1.5\n{IOR}", [r"load=^load=(\S+)"])
    assert (results[0].metric("load").value, results[0].work) == (1.5, (1600, "op"))
    assert "no line matches" in results[1].warnings[0]


@pytest.mark.parametrize(
    ("log", "regex", "cause"),
    [
        ("rate 12", r"(\d+)", "may be cut short"),
        ("rate 12.5\n", r"(\d+)", "longer number"),
        ("rate 1,234\n", r"([\d.]+)", "longer number"),
        ("rate 1,234\n", r"(\S+)", "not a plain number"),
        ("rate 1e999\n", r"(\S+)", "not a plain number"),
        ("rate 1e308\n" * 2, r"(\S+)", "not a plain number"),
    ],
)
def test_doubtful_numbers_are_refused(log, regex, cause):
    assert cause in read_one(log, f"rate=rate {regex}").failure


def test_plain_numbers_are_not():
    assert read_one("rate 12", r"rate=(\d+)", ended=True).metrics[0].value == 12
    assert read_one("rate 1,234,567\n", r"rate=rate (\S+)").metrics[0].value == 1234567
    assert read_one("7,12,9\n", r"rate=^\d+,(\d+),").metrics[0].value == 12


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("rate", "NAME=REGEX"),
        (r"=(\d+)", "NAME=REGEX"),
        ("rate=(", "not valid"),
        ("rate=(\udcff)", "UTF-8"),
        (r"rate=\d+", "parentheses"),
        (r"rate=(a)(\d+)", "parentheses"),
        (r"rate:higher,lower=(\d+)", "more than one direction"),
        (r"rate:s,lwer=(\d+)", "more than one unit"),
        (r"rate:lwer=(\d+)", "lower"),
        (r"rate:work,MB/s=(\d+)", "not a time or a rate"),
    ],
)
def test_bad_patterns(text, cause):
    with pytest.raises(KptiprofError, match=cause):
        parse_pattern(text)


@pytest.mark.parametrize(
    ("head", "higher", "is_guess"),
    [
        ("overhead:lps", True, False),
        ("overhead", False, True),
        ("errors", True, True),
        ("errors:lower", False, False),
        ("rate", True, False),
    ],
)
def test_a_guessed_direction_is_said_to_be_one(head, higher, is_guess):
    (result,) = read_results("got 5\n", [rf"{head}=got (\d+)"])
    assert result.metrics[0].higher_is_better is higher
    assert ["only a guess" in warning for warning in result.warnings] == [True] * is_guess
