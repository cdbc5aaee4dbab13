"""IOR 2 to 4.x: text, JSON and CSV."""

import re
from collections import Counter

from kptiprof.analysis.benchmarks.base import MAX_IMPLIED_ITERATIONS, Reader, quote
from kptiprof.analysis.benchmarks.json_objects import JsonObject, JsonObjects
from kptiprof.analysis.benchmarks.lines import Line
from kptiprof.analysis.benchmarks.mending import RowForm
from kptiprof.analysis.benchmarks.model import BenchmarkResult, Metric, Phase
from kptiprof.analysis.benchmarks.tools import ior_csv
from kptiprof.analysis.benchmarks.tools.ior_figures import IorTest, Iteration, Summary
from kptiprof.analysis.benchmarks.values import COUNT, MIB, NUMBER, find_date, number, total

_BANNER = re.compile(r"IOR-(\S{1,40}): MPI Coordinated")
_JSON_START = re.compile(r'\{?\s*"(?:Version": ?"\d+\.\d+[^"]{0,30}",|Began": ?")')
_ROWS_HEADING = re.compile(r"access +bw\(MiB/s\)")
_SUMMARY_HEADING = re.compile(r"Operation +Max ?\(MiB\)")
_ROW = re.compile(r"(?:write|read) +(?:\d|-?nan|inf)")
# IOR 2.10 leaves no space between wide figures.
_RUN_TOGETHER = re.compile(r"(\.\d\d)(?=\d{1,20}\.\d)")
_ROW_START = re.compile(r"(?:write|read)(?= +(?:\d|-?nan|inf)|$| {5})")
_CELLS = re.compile(
    r"(?:[\d. ]|NA\b|-?nan\b|inf\b|[A-Z][A-Z\d]{1,8}(?= +\d+ *$))*"
    r"(?:(?:-1 )?(?:\w{1,9} +)?[EX]XCEL)?"  # IOR 2 ends its rows with a word to grep for
)
_BEST = re.compile(rf"Max (Write|Read): +({NUMBER}) MiB/sec")
# What IOR prints only once a test has done all its iterations.
_TEST_END = re.compile(r"Pairs deadlineForStonewalling|Max (?:Write|Read): ")
_UNDER_IO500 = re.compile(r"(?i)io500|stoneWallingStatusFile|ior[-_](?:file_)?(?:easy|hard|rnd)")
_SETTING = re.compile(r"([A-Za-z][A-Za-z ]{0,24}?) *[:=] *(.*)")
_NEW_TEST = re.compile(rf"TestID +: ({COUNT})|Test ({COUNT}) started")
_MOVED = re.compile(rf"(?:ior )?WARNING: Using actual aggregate bytes moved = ({COUNT})\.?$")
_ERROR = re.compile(
    r"ior ERROR|\*\* error \*\*|ERROR: .{1,4096}\(\S+\.c:\d+\)|(?:ior )?WARNING: [Ii]ncorrect data"
)
_SETTINGS = {
    *("api", "access", "nodes", "tasks", "clients", "clients per node", "segments", "repetitions"),
    *("xfersize", "blocksize", "aggregate filesize", "stonewallingTime", "Using stonewalling"),
    "dryRun",
}
# IOR 2.10 heads only its first ten columns in the order in which it prints them.
_OLD_COLUMNS = "#Tasks tPN reps fPP reord reordoff reordrand seed segcnt blksiz xsize aggsize"
_JSON_ROW = {"bwMiB": "bw(MiB/s)", "iops": "IOPS", "xferKiB": "xfer(KiB)", "totalTime": "total(s)"}
_JSON_SUMMARY = {
    "bwMaxMIB": "Max(MiB)",
    "bwMinMIB": "Min(MiB)",
    "bwMeanMIB": "Mean(MiB)",
    "OPsMean": "Mean(OPs)",
    "MeanTime": "Mean(s)",
    "TestID": "Test#",
    "numTasks": "#Tasks",
    "repetitions": "reps",
    "segmentCount": "segcnt",
    "blockSize": "blksiz",
    "transferSize": "xsize",
    "xsizeMiB": "aggs(MiB)",
}


class IorReader(Reader):
    tool = "ior"
    opening = "|".join(
        form.pattern
        for form in (_BANNER, _JSON_START, _ROWS_HEADING, _SUMMARY_HEADING, ior_csv.HEADING)
    )
    landmark = (
        "|".join(form.pattern for form in (_BANNER, _JSON_START, _ROWS_HEADING, _SUMMARY_HEADING))
        + r"|access,bw\("
    )

    def __init__(self) -> None:
        super().__init__()
        self._tests = [IorTest()]
        self._json: JsonObjects | None = None
        self._columns: list[str] = []
        self._csv: ior_csv.Table | None = None
        self._json_summaries: list[tuple[str, dict[str, str], int]] = []
        self._command = ""
        self._moved: float | None = None
        self._form = RowForm(_ROW_START, self._is_whole_row, _CELLS)

    def continues(self, line: Line) -> bool:
        if self.finished or _BANNER.match(line.text) or ior_csv.HEADING.match(line.text):
            return False
        if _JSON_START.match(line.text):
            key = "Began" if "Began" in line.text[:20] else "Version"
            return self._json is not None and key not in self._json.root.values
        if self.version and not self._json:
            return True
        summarised = any(test.summaries for test in self._tests)
        return bool(_SUMMARY_HEADING.match(line.text)) and not summarised

    def has_tabbed_cells(self, line: Line) -> bool:
        is_heading = not self.version and ior_csv.HEADING.match(line.text)
        return bool(self._csv or is_heading)

    def row_form(self) -> RowForm | None:
        return self._form if self._columns and not self.finished else None

    def _is_whole_row(self, row: str) -> bool:
        access, *cells = row.split()
        rest = row.lstrip()[len(access) :]
        return len(cells) + 1 == len(self._columns) and bool(_CELLS.fullmatch(rest))

    def feed(self, line: Line) -> bool:
        text = line.text
        if self.finished:
            return False
        if _ERROR.match(text):
            self.fail(line)
        elif found := _MOVED.match(text):
            self._moved = float(found[1])
        elif found := _BANNER.match(text):
            self.version = found[1]
        elif self._json or _JSON_START.match(text):
            return self._feed_json(line)
        elif self._csv:
            return self._feed_csv(self._csv, line)
        elif _ROWS_HEADING.match(text):
            self._columns = text.split()
        elif ior_csv.HEADING.match(text):
            self._csv = ior_csv.Table(text)
        elif _SUMMARY_HEADING.match(text):
            self._columns = text.replace(" (", "(").replace("Std Dev", "StdDev").split()
            if "Op grep" in text:
                self._columns[10:] = _OLD_COLUMNS.split()
        elif _ROW.match(text):
            self._feed_row(line)
        elif _TEST_END.match(text):
            self._tests[-1].has_ended = True
            if found := _BEST.match(text):
                self._tests[-1].best_rates[found[1].lower()] = float(found[2]) * MIB
        elif found := _NEW_TEST.match(text):
            self._begin_test(found[1] or found[2])
        else:
            return self._feed_setting(text)
        return True

    def _begin_test(self, test_id: str) -> None:
        if self._tests[-1].is_empty:
            self._tests.pop()
        self._tests.append(IorTest(test_id))

    def _feed_setting(self, text: str) -> bool:
        found = _SETTING.match(text)
        key, value = found.groups() if found else ("", "")
        if key in ("Began", "Run began"):
            self.started = find_date(value)
        elif key in ("Finished", "Run finished"):
            self.finished = True
        elif key.startswith("Command line"):
            self._command = value
        elif key in _SETTINGS:
            last = self._tests[-1]
            if key == "api" and (last.summaries or last.has_ended):  # IOR 2 numbers no test
                self._begin_test(str(len(self._tests)))
            self._tests[-1].settings[key] = value
        else:
            return False
        return True

    def _feed_row(self, line: Line) -> None:
        cells = _RUN_TOGETHER.sub(r"\1 ", line.text + line.doubtful).split()
        if line.doubtful:
            cells[-1] = "?"
        row = dict(zip(self._columns, cells, strict=False))
        if "Mean(MiB)" in self._columns:
            if not self._add_summary(cells[0], row, line.end):
                self.garbled(line)
        elif not (self._fits(cells) and self._add_iteration(cells[0], row, line.end)):
            self.garbled(line)

    def _fits(self, cells: list[str]) -> bool:
        """A summary's row, whose heading was lost, has more figures than an iteration's."""
        beyond = cells[len(self._columns) :]
        return len(cells) >= len(self._columns) and not (beyond and number(beyond[0]) is not None)

    def _add_iteration(self, access: str, row: dict[str, str], end: int) -> bool:
        moved, self._moved = self._moved, None
        if self._columns and "total(s)" not in self._columns:
            row["total(s)"] = self._tests[-1].untotalled_time(row)
        if number(row.get("bw(MiB/s)")) is None or number(row.get("total(s)")) is None:
            return False
        self._tests[-1].iterations.append(Iteration.of(access, row, moved, end))
        return True

    def _add_summary(self, access: str, row: dict[str, str], end: int) -> bool:
        has_time = "Mean(s)" in self._columns or not self._columns
        if number(row.get("Mean(s)" if has_time else self._columns[-1])) is None:
            return False
        test_id = row.get("Test#", self._tests[-1].test_id)
        test = next((test for test in reversed(self._tests) if test.test_id == test_id), None)
        if test is None:
            if number(test_id) is None:
                return False
            if self._tests[-1].summaries:
                self._begin_test(test_id)
            test = self._tests[-1]
            test.test_id = test_id
        test.summaries[access] = Summary(row, end)
        return True

    def _feed_csv(self, table: ior_csv.Table, line: Line) -> bool:
        row = table.row(line)
        if row is None:
            return False
        access = row.get("access", "").lower()
        if access in ("write", "read") and self._add_iteration(access, row, line.end):
            block = f"{row.get('block(KiB)')} KiB"
            self._tests[-1].settings.update(tasks=row.get("numTasks", ""), blocksize=block)
        else:
            table.bad_row = table.bad_row or line
        return True

    def _feed_json(self, line: Line) -> bool:
        self._json = self._json or JsonObjects()
        if not self._json.accepts(line.text):
            return False
        for closed in self._json.feed(line.text):
            self._feed_object(closed, line.end)
        root = self._json.root.values
        self.started = self.started or find_date(root.get("Began", ""))
        self.version, self.finished = root.get("Version"), self._json.ended
        return True

    def _feed_object(self, closed: JsonObject, end: int) -> None:
        values = closed.values
        if closed.name == "tests":
            self._tests[-1].test_id = values.get("TestID", str(len(self._tests) - 1))
            self._tests.append(IorTest(""))
        elif closed.name == "Options":
            self._tests[-1].settings.update(values)
        elif "bwMiB" in values and "access" in values:
            row = {column: values[key] for key, column in _JSON_ROW.items() if key in values}
            self._add_iteration(values["access"], row, end)
        elif "bwMeanMIB" in values and "operation" in values:
            row = {column: values[key] for key, column in _JSON_SUMMARY.items() if key in values}
            self._json_summaries.append((values["operation"], row, end))

    def result(self) -> BenchmarkResult | None:
        if self._json and "Began" not in self._json.root.values:
            return None
        if self._csv and self._csv.bad_row:
            return self.unreadable(
                f'This row is cut or not as IOR writes it: "{quote(self._csv.bad_row)}".'
            )
        for summary in self._json_summaries:
            self._add_summary(*summary)
        if self._json and self._json.ended and "summary" not in self._json.root.children:
            return self.unreadable('IOR\'s JSON has no "summary" after its "Version".')
        tests = [test for test in self._tests if not test.is_empty]
        self.parameters = tests[0].parameters() if tests else {}
        if len(tests) > 1:
            self.parameters["tests"] = len(tests)
        if not tests or not all(self._is_whole(test) for test in tests):
            return self.without_figures("IOR's summary")
        if (
            self.version
            and not self.finished
            and (tests[0].summaries or tests[0].best_rates)
            and not _UNDER_IO500.search(self._command)
        ):
            self.warn("The log ends before IOR's last line, so figures may be missing.")
        uses = Counter(access for test in tests for access in test.accesses)
        metrics: list[Metric] = []
        phases: list[Phase] = []
        for test in tests:
            if test.settings.get("dryRun", "0") != "0":
                self.warn("This was a dry run, in which IOR moves no data.")
            names = {a: a if uses[a] == 1 else f"{a} (test {test.test_id})" for a in test.accesses}
            timed = test.phases(names, self._json is None, MAX_IMPLIED_ITERATIONS // len(tests))
            phases += timed
            for access, name in names.items():
                metrics += test.metrics(access, name, timed, self.warn)
                if doubt := test.contradiction(access, name):
                    self.contradiction(doubt, "The rows are used.")
        return self.with_figures(metrics, phases, total(phase.operations for phase in phases))

    def _is_whole(self, test: IorTest) -> bool:
        counts = Counter(iteration.access for iteration in test.iterations)
        unsummarised = set(test.accesses) - set(test.summaries)
        # With -R and no -r, the reads are timed like any others but left out of the summary.
        if self.finished and unsummarised == {"read"} and counts["read"] == test.repetitions:
            return True
        if test.summaries:
            return not unsummarised
        if self.finished and not self._json and "Mean(MiB)" not in self._columns:
            return bool(test.iterations)
        if self._json or "Mean(MiB)" in self._columns:
            return False
        # CSV has no summary, and neither has IOR as IO500 runs it: one phase, once.
        one_phase = len({"-w", "-r"} & set(self._command.split())) == 1
        if test.has_ended or (one_phase and _UNDER_IO500.search(self._command)):
            return bool(counts) and min(counts.values()) >= test.repetitions
        return self._csv is not None and len(set(counts.values())) == 1
