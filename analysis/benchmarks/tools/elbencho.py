"""elbencho's table, from the console or from --resfile, and its --csvfile."""

import re

from kptiprof.analysis.benchmarks.base import Reader, Samples, duration
from kptiprof.analysis.benchmarks.lines import Line
from kptiprof.analysis.benchmarks.mending import RowForm
from kptiprof.analysis.benchmarks.model import BenchmarkResult, Metric, Parameters
from kptiprof.analysis.benchmarks.tools import elbencho_csv
from kptiprof.analysis.benchmarks.values import MIB, NUMBER, find_date, number, size_name

_DATE = "ISO DATE: "
_HEADING = re.compile(r"(?i:OPERATION +RESULT TYPE +(?:FIRST DONE +LAST|LAST DONE +FIRST) DONE)")
_LABEL = (
    r"(?i:Elapsed (?:time|ms)|Throughput Mi?B/s|Total (?:Mi?B|files|dirs)"
    r"|(?:IOPS|Mi?B/s|Mi?B|(?:Files|Dirs|Objects|Buckets)(?:/s)?)(?: (?:write|read|total))?)"
)
_PHASE = r"(?:WRITE|READ|STAT|SYNC|DROP|MK|RM|RWMIX|MIX|NET|HEAD|LIST|MULTI|PUT|GET|DEL|MPU)"
_START = re.compile(rf"(?:({_PHASE}[A-Z\d_-]{{0,12}}) +(?=(?i:Elapsed)))?({_LABEL}) *:")
_CELL = r"\d{1,9}h\d\d?m\d\d?s|(?:\d\d?m)?\d{1,9}\.\d{1,6}s|\d{1,20}(?:ms|\.\d{1,6})?"
_ROW = re.compile(rf" *{_START.pattern} *({_CELL}) +({_CELL})")
_FORM = RowForm(_START, _ROW.fullmatch)
_ELAPSED = re.compile(rf"(?:(\d{{1,9}})h)?(?:(\d{{1,9}})m(?!s))?(?:({NUMBER})(m?s|))")
_RATE = re.compile(r"(?:throughput )?(iops|mi?b/s|[a-z]+/s)(?: (write|read|total))?")
_ERROR = re.compile(r"ERROR: |Terminating due to interrupt")
_NOT_TESTS = ("sync", "dropcache")
_MOVERS = ("write", "read", "rwmix", "mix", "net")
_SET_UP = ("mkdirs", "rmdirs", "mkbuckets", "rmbuckets")
# By the parameter: its column in CSV, and its options.
_SETTINGS = {
    "threads": ("threads", "-t", "--threads"),
    "transfer_bytes": ("blocksize", "-b", "--block"),
    "file_bytes": ("filesize", "-s", "--size"),
    "directories_per_thread": ("dirs", "-n", "--dirs"),
    "files": ("files", "-N", "--files"),
    "iodepth": ("iodepth", "--iodepth"),
}
_CSV_CASES = {"nodes": "hosts", "direct": "directio", "random": "random"}
_AMOUNT = re.compile(r"(\d{1,18})([kmgt]?)")
_MAX_ROW = 8192

_Figures = dict[str, float]  # of one phase, by their labels in lower case


class ElbenchoReader(Reader):
    """Takes the figures for the last thread to finish, which are those of the whole job."""

    tool = "elbencho"
    opening = f"{_DATE}|{_HEADING.pattern}|{elbencho_csv.HEADING.pattern}"
    landmark = f"{_DATE}|{_HEADING.pattern}|ISO date,"

    def __init__(self) -> None:
        super().__init__()
        self._column: int | None = None
        self._csv: elbencho_csv.Table | None = None
        self._phases: list[tuple[str, Parameters, _Figures]] = []
        self._is_open = False

    def continues(self, line: Line) -> bool:
        return self._column is None and not self._csv and bool(_HEADING.match(line.text))

    def has_tabbed_cells(self, line: Line) -> bool:
        return bool(self._csv or elbencho_csv.HEADING.match(line.text))

    def row_form(self) -> RowForm | None:
        return None if self._column is None else _FORM

    def feed(self, line: Line) -> bool:
        text = line.text
        if self._csv:
            return self._feed_csv(self._csv, line)
        if self._column is not None and (start := _START.match(text)):
            self._feed_row(self._column, start, line)
        elif _HEADING.match(text):
            self._column = 4 if text.upper().index("FIRST") < text.upper().index("LAST") else 3
        elif elbencho_csv.HEADING.match(text):
            self._csv = elbencho_csv.Table(text)
        elif text.startswith(_DATE):
            self.started = find_date(text + line.doubtful)
        elif text.startswith("COMMAND LINE: "):
            self.parameters = _given(text[:_MAX_ROW])
        elif text == "---":
            self._is_open = False
        elif _ERROR.match(text):
            self.fail(line)
        elif text.startswith("WARNING: Fastest worker"):
            self.warn("elbencho says that a thread finished too soon for its figures to be useful.")
        else:
            return False
        return True

    def _feed_row(self, column: int, start: re.Match[str], line: Line) -> None:
        label, row = start[2].lower(), _ROW.fullmatch(line.text)
        if start[1]:
            self._phases.append((start[1].lower(), {}, {}))
            self._is_open = True
        value = row and (_seconds(row[column]) if "elapsed" in label else number(row[column]))
        # A label that comes twice belongs to a phase whose first row was lost.
        if value is None or not self._is_open or label in self._phases[-1][2]:
            self.garbled(line)
        else:
            self._phases[-1][2][label] = value

    def _feed_csv(self, table: elbencho_csv.Table, line: Line) -> bool:
        row = table.row(line.text)
        if row is None:
            return False
        figures = elbencho_csv.figures_of(row)
        if not (figures and row.get("operation")):
            self.garbled(line)
            return True
        columns = {key: names[0] for key, names in _SETTINGS.items()} | _CSV_CASES
        counts = {key: elbencho_csv.whole_number(row.get(at, "")) for key, at in columns.items()}
        settings: Parameters = {key: count for key, count in counts.items() if count}
        if row.get("label"):
            settings["label"] = row["label"][:60]
        self._phases.append((row["operation"].lower()[:20], settings, figures))
        self.started = self.started or find_date(row.get("isodate", ""))
        self.version = row.get("version") or None
        return True

    def result(self) -> BenchmarkResult | None:
        if self._column is None and not (self._csv and "operation" in self._csv.columns):
            return None
        phases = [phase for phase in self._phases if phase[0] not in _NOT_TESTS]
        settings = [own for _, own, _ in phases]
        keys = dict.fromkeys(key for own in settings for key in own)
        differing = [key for key in keys if len({own.get(key) for own in settings}) > 1]
        if settings:
            self.parameters |= {key: settings[0][key] for key in keys if key not in differing}
        only_set_up = all(name in _SET_UP for name, _, _ in phases)
        found: dict[tuple[str, str, bool], Samples] = {}
        for name, own, figures in phases:
            self._check(name, figures)
            case = ", ".join(_named(key, own[key]) for key in differing if key in own)
            for metric in _metrics(name, figures, only_set_up or name not in _SET_UP):
                key = (metric.name + f" ({case})" * bool(case), metric.unit, metric.headline)
                found.setdefault(key, Samples()).add(metric.value)
        if not any(headline for _, _, headline in found):
            return self.without_figures("any of elbencho's rates")
        if self._is_open and not any(" total" in f" {label}" for label in self._phases[-1][2]):
            self.warn("The log ends within a phase's figures, so some may be missing.")
        return self.with_figures(
            Metric(name, each.mean, unit, unit != "s", headline=headline, repeats=each.repeats)
            for (name, unit, headline), each in found.items()
        )

    def _check(self, name: str, figures: _Figures) -> None:
        rate = figures.get("throughput mib/s")
        size, seconds = figures.get("total mib"), _elapsed(figures)
        if size and not any("b/s" in label for label in figures):
            self.warn(f"The row with the throughput of {name} is missing.")
        if not (rate and size and seconds and seconds > 0.1):
            return
        # Each is cut to a whole number.
        if (rate + 1) * seconds < 0.95 * size or rate * seconds > 1.05 * (size + 1):
            self.contradiction(
                f"{name} moved {size:,.0f} MiB in {seconds:g} s, which is not {rate:,.0f} MiB/s"
            )


def _metrics(name: str, figures: _Figures, headline: bool) -> list[Metric]:
    """The phase's own name goes to its throughput, or else to its rate of files."""
    metrics: list[Metric] = []
    moves_data = name.startswith(_MOVERS) or any("b/s" in label for label in figures)
    for label, value in figures.items():
        if not (value and (found := _RATE.fullmatch(label))):
            continue
        kind, way = found[1].removesuffix("/s"), found[2] or ""
        scale = {"mib": MIB, "mb": 1e6}.get(kind)
        is_main = scale or not (moves_data or metrics)
        own = " ".join(filter(None, (name, way, "" if is_main else kind)))
        shown = headline and bool(is_main or kind not in ("dirs", "buckets"))
        metrics.append(
            Metric(own, value * (scale or 1), "B/s" if scale else "ops/s", headline=shown)
        )
    seconds = _elapsed(figures)
    metrics.sort(key=lambda metric: metric.unit != "B/s")
    return metrics + ([duration(f"{name} time", seconds)] if seconds else [])


def _elapsed(figures: _Figures) -> float | None:
    return figures.get("elapsed time") or figures.get("elapsed ms")


def _seconds(text: str) -> float | None:
    """Such as 2m5.755s. Without a unit, milliseconds."""
    found = _ELAPSED.fullmatch(text)
    if not found:
        return None
    rest = float(found[3]) / (1 if found[4] == "s" else 1e3)
    return 3600 * int(found[1] or 0) + 60 * int(found[2] or 0) + rest


def _given(command: str) -> Parameters:
    words = command.replace('"', "")
    options = {key: "|".join(names[1:]) for key, names in _SETTINGS.items()}
    found = {key: re.search(rf" (?:{each})[ =]?(\d\S*)", words) for key, each in options.items()}
    amounts = {key: _AMOUNT.fullmatch(each[1].lower()) for key, each in found.items() if each}
    return {
        key: int(amount[1]) << 10 * " kmgt".index(amount[2] or " ")
        for key, amount in amounts.items()
        if amount and int(amount[1])
    }


def _named(key: str, value: int | float | str) -> str:
    if key.endswith("_bytes") and not isinstance(value, str):
        return f"{key.removesuffix('_bytes')} {size_name(value)}"
    return f"{key.replace('_', ' ')} {value}"
