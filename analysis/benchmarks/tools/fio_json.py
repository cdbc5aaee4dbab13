"""fio's JSON and JSON+ output, from one host or from client/server runs."""

import re

from kptiprof.analysis.benchmarks.json_objects import JsonObject, JsonObjects
from kptiprof.analysis.benchmarks.lines import Line
from kptiprof.analysis.benchmarks.tools.fio_jobs import Flow, Job
from kptiprof.analysis.benchmarks.values import KIB, number

START = re.compile(r'\{?\s*"fio version" ?: ?"(?:fio-)?([^"]{0,40})"')


class JsonReport:
    def __init__(self) -> None:
        self.document = JsonObjects()
        self.jobs: list[Job] = []
        self.options: dict[str, str] = {}
        self.has_ramp = False
        self.garbled = False
        self._elapsed_s = 0.0
        self.has_time_left = False

    def feed(self, line: Line) -> bool:
        if not self.document.accepts(line.text):
            return False
        for closed in self.document.feed(line.text):
            values = closed.values
            if closed.name in ("global options", "job options"):
                self.has_ramp |= bool(re.search("[1-9]", values.get("ramp_time", "")))
                if not self.jobs:
                    self.options.update(values)
            elif "jobname" in values:
                self._add_job(closed, line.end)
        return True

    def follows(self, earlier: "JsonReport") -> bool:
        """Whether this is a later report on the same run: the same jobs, begun at the same time."""
        if [job.name for job in self.jobs] != [job.name for job in earlier.jobs]:
            return False
        gap_s = self._printed_at() - earlier._printed_at()
        if not self._printed_at() or abs(gap_s - (self._elapsed_s - earlier._elapsed_s)) > 2:
            return False
        # `elapsed` is in whole seconds, which cannot tell short runs apart.
        longest = max((flow.seconds for job in self.jobs for flow in job.flows.values()), default=0)
        return gap_s >= 0 and (self._elapsed_s > 3 or gap_s < longest)

    def _printed_at(self) -> float:
        values = self.document.root.values
        return (
            (number(values.get("timestamp_ms")) or 0) / 1e3 or number(values.get("timestamp")) or 0
        )

    def _add_job(self, record: JsonObject, end: int) -> None:
        group, error, eta, elapsed = (
            int(number(record.values.get(key)) or 0)
            for key in ("groupid", "error", "eta", "elapsed")
        )
        self._elapsed_s = max(self._elapsed_s, elapsed)
        self.has_time_left |= eta > 0
        job = Job(record.values["jobname"], group, error, end)
        for way in ("read", "write", "trim", "mixed"):
            if way in record.children and (flow := self._flow(record.children[way])):
                job.flows[way] = flow
        self.jobs.append(job)

    def _flow(self, record: JsonObject) -> Flow | None:
        values = {key: number(text) for key, text in record.values.items()}
        size, rate, iops, ms = (values.get(key) for key in ("io_bytes", "bw", "iops", "runtime"))
        if size is None or rate is None or iops is None or ms is None:
            self.garbled = True
            return None
        latency = None
        for key, scale in (("lat_ns", 1e-9), ("lat", 1e-6)):
            if key in record.children:
                latency = (number(record.children[key].values.get("mean")) or 0) * scale or None
        if "io_kbytes" not in values:  # until that key came, io_bytes held KiB
            size *= KIB
        rate = values.get("bw_bytes") or rate * KIB
        return Flow(rate, iops, size, ms / 1e3, values.get("total_ios"), latency) if size else None
