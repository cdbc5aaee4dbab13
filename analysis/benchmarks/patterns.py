"""`--metric NAME[:OPTION,...]=REGEX`: figures from benchmarks that have no reader."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches

from kptiprof.analysis.benchmarks.base import Samples, quote
from kptiprof.analysis.benchmarks.direction import (
    infer_higher_is_better,
    may_be_a_cost,
    names_a_cost,
    seconds_in,
)
from kptiprof.analysis.benchmarks.lines import Line
from kptiprof.analysis.benchmarks.model import BenchmarkResult, Metric
from kptiprof.tracer.errors import KptiprofError

CUSTOM_TOOL = "custom"
_EXAMPLE = r"For example: --metric 'rate:MiB/s=copied at ([\d.]+)'. See docs/benchmarks.md."
_DIRECTIONS = ("higher", "lower")
_PICKS = ("mean", "sum", "first", "last")
_DECIMAL = {"": 1.0, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
_BYTES = {"Ki": 2.0**10, "Mi": 2.0**20, "Gi": 2.0**30, "Ti": 2.0**40, **_DECIMAL}
_UNITS = {
    **{f"{p}{unit}": (unit, size) for p, size in _BYTES.items() for unit in ("B", "B/s")},
    **{f"{p}{unit}": (unit, size) for p, size in _DECIMAL.items() for unit in ("ops/s", "flop/s")},
    **{f"{p}IOPS": ("ops/s", size) for p, size in _DECIMAL.items()},
}
_PLAIN = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
# "1,234" alone is a thousand in one locale and about one in another.
_GROUPED = re.compile(r"[-+]?\d{1,3}(?:(?:,\d{3}){2,}(?:\.\d*)?|,\d{3}\.\d*)")
_GOES_ON = re.compile(r"\d|[.,]\d|[eE][-+]?\d")
_MAX_SEARCHED = 10_000
_LARGEST = 1e100  # so that sums and squares stay finite


@dataclass(frozen=True)
class MetricPattern:
    name: str
    regex: re.Pattern[str]
    unit: str = ""
    scale: float = 1.0
    higher_is_better: bool = True
    is_work: bool = False
    pick: str | None = None
    direction_is_guessed: bool = False


def parse_pattern(text: str) -> MetricPattern:
    def refusal(why: str) -> KptiprofError:
        return KptiprofError(f"--metric {text}: {why}.", _EXAMPLE, exit_code=2)

    head, equals, expression = text.partition("=")
    name, _, listed = (part.strip() for part in head.partition(":"))
    if not (equals and name and expression):
        raise refusal("it should read NAME=REGEX")
    if re.search("[\ud800-\udfff]", text):
        raise refusal("it is not valid UTF-8")
    try:
        regex = re.compile(expression)
    except (re.error, OverflowError, RecursionError) as error:
        raise refusal(f"the regular expression is not valid ({error})") from error
    if regex.groups != 1 and "value" not in regex.groupindex:
        raise refusal("put the number, and nothing else, in parentheses; use (?:...) for the rest")
    options = [option.strip() for option in listed.split(",") if option.strip()]
    directions = [option for option in options if option in _DIRECTIONS]
    picks = [option for option in options if option in _PICKS]
    units = [option for option in options if option not in (*_DIRECTIONS, *_PICKS, "work")]
    for kind, given in (("direction", directions), ("choice of match", picks), ("unit", units)):
        if len(given) > 1:
            raise refusal(f"it has more than one {kind} ({', '.join(given)})")
    # A misspelt direction would otherwise pass for a unit, and turn a loss into a gain.
    meant = units and get_close_matches(units[0].lower(), _DIRECTIONS, cutoff=0.74)
    if meant:
        raise refusal(f"{units[0]} is not an option, but {meant[0]} is")
    unit, scale = base_unit(units[0] if units else "")
    if "work" in options and (unit == "s" or unit.endswith("/s")):
        raise refusal("work is a count of operations or bytes, not a time or a rate")
    higher = directions == ["higher"] if directions else infer_higher_is_better(unit, name)
    is_guessed = higher is None and may_be_a_cost(name) and "work" not in options
    if higher is None:
        higher = not names_a_cost(name)
    return MetricPattern(
        name, regex, unit, scale, higher, "work" in options, next(iter(picks), None), is_guessed
    )


def base_unit(unit: str) -> tuple[str, float]:
    """And the given unit's size in it."""
    if seconds := seconds_in(unit):
        return "s", seconds
    return _UNITS.get(re.sub("/sec$", "/s", unit), (unit, 1.0))


def parse_patterns(patterns: Sequence[str | MetricPattern]) -> list[MetricPattern]:
    parsed = [parse_pattern(item) if isinstance(item, str) else item for item in patterns]
    names = [pattern.name for pattern in parsed]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise KptiprofError(f"--metric {twice} is given twice.", "Rename one.", exit_code=2)
    if sum(pattern.is_work for pattern in parsed) > 1:
        raise KptiprofError("Two --metric options are marked as work.", "Mark one.", exit_code=2)
    return parsed


class Matches:
    """What one pattern finds in one run."""

    def __init__(self, pattern: MetricPattern) -> None:
        self.pattern = pattern
        self.problem: str | None = None
        self._samples = Samples()
        self._first = self._last = 0.0

    def feed(self, line: Line) -> bool:
        regex = self.pattern.regex
        text = (line.text + line.doubtful)[:_MAX_SEARCHED]
        # The pattern may have been written for the line as it stands in the file.
        found = regex.search(text) or regex.search(
            line.raw[:_MAX_SEARCHED].decode(errors="replace").rstrip("\r\n")
        )
        group = "value" if "value" in regex.groupindex else 1
        if not found or found[group] is None:
            return False
        figure, after = found[group].strip(), found.string[found.end(group) :]
        if _GROUPED.fullmatch(figure):
            figure = figure.replace(",", "")
        if line.doubtful and len(after) < len(line.doubtful):
            self.problem = "its number ends the log without a newline, so it may be cut short"
        elif not _PLAIN.fullmatch(figure) or abs(float(figure)) > _LARGEST:
            self.problem = f'"{figure[:40]}" is not a plain number, in "{quote(line)}"'
        elif _GOES_ON.match(after) and not (after[0] == "," and "," in regex.pattern):
            self.problem = f'it takes only "{figure}" of a longer number, in "{quote(line)}"'
        else:
            self._last = float(figure) * self.pattern.scale
            self._first = self._first if self._samples.count else self._last
            self._samples.add(self._last)
        return True

    def metric(self) -> Metric | None:
        pattern, samples = self.pattern, self._samples
        if self.problem or not samples.count:
            return None
        picked = {"first": self._first, "last": self._last, "sum": samples.sum}
        return Metric(
            pattern.name,
            picked.get(pattern.pick or "", samples.mean),
            pattern.unit,
            pattern.higher_is_better,
            repeats=() if pattern.pick in picked else samples.repeats,
        )

    @property
    def ambiguous(self) -> bool:
        return self._samples.count > 1 and not self.pattern.pick

    def doubt(self) -> str | None:
        if not (self.pattern.direction_is_guessed and self._samples.count):
            return None
        guess = "higher" if self.pattern.higher_is_better else "lower"
        return (
            f"--metric {self.pattern.name} does not say which direction is better, and {guess} "
            "is only a guess. Add :higher or :lower."
        )

    def warning(self) -> str | None:
        name, count = self.pattern.name, self._samples.count
        if self.problem or not count:
            return f"--metric {name} gives no figure: {self.problem or 'no line matches'}."
        if not self.ambiguous:
            return None
        outcome = "the work done is unknown" if self.pattern.is_work else "their mean is used"
        return f"--metric {name} matches {count} lines, so {outcome}. Add :sum, :last or :mean."


def with_matches(result: BenchmarkResult | None, found: list[Matches]) -> BenchmarkResult | None:
    """Adds the patterns' figures to a known benchmark's, or makes a result of them alone."""
    if not found or (result and result.failure):
        return result
    figures = [(matches, metric) for matches in found if (metric := matches.metric())]
    warnings = tuple(filter(None, (each for by in found for each in (by.warning(), by.doubt()))))
    if not result and not figures:
        problem = next((matches.warning() for matches in found if matches.problem), None)
        return BenchmarkResult(CUSTOM_TOOL, failure=problem) if problem else None
    result = result or BenchmarkResult(CUSTOM_TOOL)
    work = result.work
    for matches, metric in figures:
        if matches.pattern.is_work:
            known = metric.value > 0 and not matches.ambiguous
            work = (metric.value, "B" if metric.unit == "B" else "op") if known else None
    # A count of work measures speed only when time is fixed, so any other figure goes before it.
    only_work = not result.metrics and all(matches.pattern.is_work for matches, _ in figures)
    added = [replace(m, headline=only_work or not by.pattern.is_work) for by, m in figures]
    names = {metric.name for metric in added}
    kept = [metric for metric in result.metrics if metric.name not in names]
    return replace(result, metrics=(*added, *kept), warnings=result.warnings + warnings, work=work)
