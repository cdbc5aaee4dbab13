"""fio, in any of its output formats or several at once."""

import re
from collections import defaultdict
from datetime import timedelta

from kptiprof.analysis.benchmarks.base import Reader, quote
from kptiprof.analysis.benchmarks.lines import Line
from kptiprof.analysis.benchmarks.mending import RowForm
from kptiprof.analysis.benchmarks.model import BenchmarkResult
from kptiprof.analysis.benchmarks.tools import fio_json, fio_normal, fio_terse
from kptiprof.analysis.benchmarks.tools.fio_jobs import ALL_CLIENTS, Job, figures, unmatched_total
from kptiprof.analysis.benchmarks.values import find_date, number, total

_PLAN = re.compile(r".{0,200}?: \(g=\d+\): rw=")
_PLANNED = re.compile(r"\b(rw|ioengine|iodepth)=([\w.-]{1,40})")
# A job's name may hold colons. One with a space after it ends a host's label.
_NAME = r"(?:[^:]{0,200}+:(?! )){0,4}+[^:]{0,200}+"
# Only the normal format prints these defaults, so they are left out of every format's parameters.
_DEFAULTS = {"ioengine": "psync", "iodepth": 1, "numjobs": 1}
_VERSION = re.compile(r"fio[- ](\d+\.\d[\w.-]{0,40})$")
_CLIENT = re.compile(r"hostname=\S{1,256}, be=\d, .{0,100}fio=fio-([\w.-]{1,40})")
_COMPLAINT = re.compile(
    r"fio: (?:pid=\d+, err=|io_u error|terminating on signal)|(?:verify|crc\w+|md5): (?:bad|verify)"
)
_MAX_RUN_S = 1e8
# The second report of --status-interval covers about twice the time of the first.
_SECOND_REPORT = 1.5


class FioReader(Reader):
    tool = "fio"
    opening = "|".join(
        (
            rf"{_NAME}: \((?:g=\d+\): rw=|groupid=\d+, jobs=\d+\): err=)",
            *(form.pattern for form in (_VERSION, _CLIENT, fio_json.START, fio_terse.START)),
        )
    )
    landmark = "|".join(
        (
            fio_normal.LANDMARK,
            *(form.pattern for form in (_VERSION, _CLIENT, fio_json.START, fio_terse.RECORD)),
        )
    )

    def __init__(self) -> None:
        super().__init__()
        self._normal = fio_normal.NormalReport()
        self._json: fio_json.JsonReport | None = None
        self._terse: list[fio_terse.TerseRecord] = []
        self._shares: defaultdict[int, float] = defaultdict(float)
        self._has_header = self._has_begun = False
        self._follows_interim = self._cut_record = False
        self._complaint: Line | None = None
        self._options: dict[str, str] = {}

    def continues(self, line: Line) -> bool:
        text = line.text
        reported = bool(self._normal.jobs or self._json or self._terse)
        if fio_json.START.match(text):
            # With several formats, fio prints its header, then terse, JSON and normal.
            return self._has_header and not (self._json or self._normal.jobs)
        if fio_terse.START.match(text):
            return not (self._json or self._normal.jobs) and self._continues_terse(line)
        if fio_normal.JOB.match(text):
            if self._normal.ends_with_all_clients:
                return False
            if self._has_header or text.startswith(ALL_CLIENTS):
                return True
            return not (self._normal.group_rates or self._json or self._terse)
        return not reported and (bool(self._normal.hosts) or not self._has_begun)

    def _continues_terse(self, line: Line) -> bool:
        last, record = self._terse[-1] if self._terse else None, fio_terse.parse_record(line)
        if self._cut_record:
            return fio_terse.same_run(last, record, None)
        return not last or fio_terse.same_run(
            last, record, self._shares[(record or last).job.group]
        )

    def replaces(self, earlier: Reader) -> bool:
        """--status-interval prints a whole report each time, with running totals."""
        if not isinstance(earlier, FioReader):
            return False
        if self._is_only_terse and earlier._is_only_terse:
            growth = 1.0 if earlier._follows_interim else _SECOND_REPORT
            self._follows_interim = fio_terse.is_later_report(earlier._jobs(), self._jobs(), growth)
            return self._follows_interim
        if not self._json:
            return False
        if earlier._terse:
            return _run_times(earlier._jobs()) == _run_times(self._json.jobs)
        if not (earlier._json and (earlier._json.has_time_left or earlier._follows_interim)):
            return False
        self._follows_interim = self._json.follows(earlier._json)
        return self._follows_interim

    def row_form(self) -> RowForm | None:
        return fio_normal.ROW_FORM if self._normal.jobs else None

    def feed(self, line: Line) -> bool:
        text = line.text
        if found := fio_json.START.match(text):
            self.version, self._json = found[1], fio_json.JsonReport()
        if self._json and self._json.feed(line):
            self.finished = self._json.document.ended
        elif found := fio_terse.START.match(text):
            if record := fio_terse.parse_record(line):
                self._terse.append(record)
                self._shares[record.job.group] += record.share
            else:
                self._cut_record = True
            self.version, self.finished = found[1] or self.version, True
        elif self._normal.feed(line):
            self.started = self.started or find_date(text[-30:])
            self.finished = bool(self._normal.group_rates)
        elif "(g=" in text and _PLAN.match(text):
            self._has_header = True
            self._options = self._options or dict(_PLANNED.findall(text))
        elif found := _VERSION.match(text) or _CLIENT.match(text):
            self.version, self._has_header, self._has_begun = found[1], True, True
            if found.re is _CLIENT:
                self._normal.hosts.add(str(line.end))
        elif not self._complaint and _COMPLAINT.match(text):
            self._complaint = line
        else:
            return False
        return True

    @property
    def _is_only_terse(self) -> bool:
        return bool(self._terse) and not (self._json or self._normal.jobs)

    def _jobs(self) -> list[Job]:
        """From the most exact format that is there."""
        if self._json:
            return self._json.jobs
        return list(self._normal.jobs) or [record.job for record in self._terse]

    def _missing(self) -> str | None:
        if self._json:
            whole = self._json.document.ended and not self._json.garbled
            return None if whole else "part of fio's JSON document"
        if self._normal.garbled:
            return f'the end of the line "{quote(self._normal.garbled)}"'
        if self._normal.jobs:
            # Without its header this is an excerpt that somebody chose, not a log cut short.
            whole = self._normal.has_totals or not self._has_header
            return None if whole else "fio's totals"
        if self._cut_record:
            return "part of a terse record"
        return None if self._terse else "fio's results"

    def result(self) -> BenchmarkResult | None:
        jobs, missing = self._jobs(), self._missing()
        planned = self._options or self._normal.hosts or self._complaint or self.error
        if not (planned or jobs or self._json or self._cut_record):
            return None  # only `fio --version`
        has_io = any(job.flows for job in jobs)
        if self._complaint and (missing or not has_io):
            self.fail(self._complaint)
        for job in (job for job in jobs if job.error):
            problem = f"fio's job {job.name} ended with error {job.error}"
            self.warn(f"{problem}, so its figures are suspect.")
            if not has_io:
                self.error = self.error or f"{problem}."
        if missing:
            return self.without_figures(missing)
        if self._json and not jobs:
            return self.unreadable('fio\'s JSON has no job after its "fio version".')
        if self._complaint:
            self.warn(f'fio said: "{quote(self._complaint)}".')
        if self._normal.jobs and not (self._json or self._normal.has_totals):
            self.warn("This is only a part of fio's report, so jobs may be missing.")
        if self._is_only_terse and self._follows_interim:
            self.warn(
                "Shorter terse records before this one were left out, as reports of "
                "--status-interval. If they are separate runs, put each in a file of its own."
            )
        if self._is_only_terse and fio_terse.may_be_several_runs(self._terse):
            self.warn(
                f"{len(jobs)} terse records were added up as the jobs of one run. "
                "If they are separate runs, put each in a file of its own."
            )
        many_hosts = len(self._normal.hosts) > 1 or any(job.name == ALL_CLIENTS for job in jobs)
        own_totals = {} if self._json or many_hosts else self._normal.group_rates
        metrics, phases = figures(jobs, own_totals)
        if way := unmatched_total(jobs, own_totals):
            self.contradiction(
                f"its jobs do not add up to fio's total for {way}",
                "The bandwidth is that total. Jobs may be missing from the other figures.",
            )
        work = total(phase.operations for phase in phases)
        self._describe(jobs, [phase.seconds or 0 for phase in phases])
        if len(phases) == 1 and work and (size := _block_size((phases[0].bytes or 0) / work)):
            self.parameters["transfer_bytes"] = size
        if self._json and self._json.has_ramp:
            work = None  # the I/O of the ramp is not counted
        return self.with_figures(metrics, phases, work)

    def _describe(self, jobs: list[Job], phase_seconds: list[float]) -> None:
        names = dict.fromkeys(job.name for job in jobs if job.name != ALL_CLIENTS)
        self.parameters["jobs"] = ", ".join(list(names)[:10])
        if self._json:
            self.started = find_date(self._json.document.root.values.get("time", ""))
        options = (self._json.options if self._json else {}) | self._options
        settings = {
            "rw": options.get("rw"),
            "ioengine": options.get("ioengine"),
            "iodepth": int(number(options.get("iodepth")) or 1),
            "numjobs": max(
                int(number(options.get("numjobs")) or 1),
                sum(job.members for job in jobs if job.identity == jobs[0].identity),
            ),
        }
        self.parameters |= {k: v for k, v in settings.items() if v and v != _DEFAULTS.get(k)}
        # fio dates its report, not its start.
        if self.started and self.started.year > 1970 and sum(phase_seconds) < _MAX_RUN_S:
            self.started -= timedelta(seconds=round(sum(phase_seconds)))


def _run_times(jobs: list[Job]) -> list[tuple[str, float]]:
    return [(job.name, flow.seconds) for job in jobs for flow in job.flows.values()]


def _block_size(mean_bytes: float) -> int | None:
    """The power of two that the mean size of an I/O is, within fio's rounding."""
    nearest: int = 1 << int(mean_bytes * 1.4).bit_length() >> 1
    return nearest if nearest and abs(mean_bytes / nearest - 1) < 0.02 else None
