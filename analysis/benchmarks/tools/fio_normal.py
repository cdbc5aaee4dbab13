"""fio's default output, in the wording of 2.x and of 3.x."""

import re
from collections.abc import Collection

from kptiprof.analysis.benchmarks.lines import Line
from kptiprof.analysis.benchmarks.mending import RowForm
from kptiprof.analysis.benchmarks.tools.fio_jobs import ALL_CLIENTS, Flow, Job
from kptiprof.analysis.benchmarks.values import COUNT, NUMBER

JOB = re.compile(rf"(.{{0,200}}?): \(groupid=({COUNT}), jobs=({COUNT})\): err= ?(-?{COUNT})")
# The total over clients has no "B/s": `BW=116Mi (121M)`.
_AMOUNT = rf"{NUMBER} ?[kKMGTP]?i?(?:B|bit)?"
_WAY = r"(?P<way>read|write|trim|mixed) ?: "
_IOPS = rf"(?P<iops>{NUMBER}) ?(?P<times>[kKM]?)"
_NEW_FLOW = re.compile(
    rf"{_WAY}IOPS={_IOPS}, BW=(?P<rate>{_AMOUNT})(?:/s)? \([^)]*\)"
    rf"\((?P<size>{_AMOUNT})/(?P<ms>{COUNT})msec\)"
)
_OLD_FLOW = re.compile(
    rf"{_WAY}io= *(?P<size>{_AMOUNT}) ?, bw= *(?P<rate>{_AMOUNT}) ?/s, iops= *{_IOPS} ?, "
    rf"runt= *(?P<ms>{COUNT})msec"
)
_ANY_FLOW = re.compile(rf"{_WAY}(?:IOPS|io)=")
_LATENCY = re.compile(rf"lat \(([num])sec\): min=[^,]*, max=[^,]*, avg= *({NUMBER}),")
_ISSUED = re.compile(
    rf"issued[ a-z/]*: total=(?:r=)?({COUNT})[,/](?:w=)?({COUNT})(?:[,/](?:d=)?({COUNT}))?[, ]"
)
_GROUP = re.compile(rf"Run status group ({COUNT}) ")
_GROUP_RATE = re.compile(
    rf"(READ|WRITE|TRIM|MIXED): (?:bw=({_AMOUNT})/s|io=[^,]*, aggrb= *({_AMOUNT}) ?/s)"
)
_PARTS = re.compile(rf"({NUMBER}) ?([kKMGTP]?)(i?)(B|bit|)")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")  # fio 1.x
_PID = re.compile(r"\bpid=(\d+)")
LANDMARK = r"(?:read|write|trim|mixed) ?: (?:IOPS|io)="


def _is_whole(row: str) -> bool:
    text = _THOUSANDS.sub("", row.lstrip())
    return any(form.match(text) for form in (_NEW_FLOW, _OLD_FLOW, _GROUP_RATE))


ROW_FORM = RowForm(re.compile(rf"{LANDMARK}|(?:READ|WRITE|TRIM|MIXED): (?:bw|io)="), _is_whole)


def amount(text: str, old: bool) -> float:
    """Bytes. fio 2.x writes KB for 1024 bytes."""
    found = _PARTS.match(text)
    assert found
    power = " KMGTP".index(found[2].upper() or " ")
    scale: float = (1024.0 if old or found[3] else 1000.0) ** power
    return float(found[1]) * scale / (8 if found[4] == "bit" else 1)


class NormalReport:
    def __init__(self) -> None:
        # By process, so that each report of --status-interval replaces the one before.
        self._jobs: dict[tuple[str, int, str], Job] = {}
        self.group_rates: dict[tuple[int, str], float] = {}
        self.garbled: Line | None = None
        self.hosts: set[str] = set()
        self.has_client_total = False
        # Each host's report ends in its own totals. fio does not always add them up.
        self._reports = 0
        self._report: list[Job] = []
        self._job: Job | None = None
        self._flow: Flow | None = None
        self._group: int | None = None

    @property
    def jobs(self) -> Collection[Job]:
        return self._jobs.values()

    @property
    def ends_with_all_clients(self) -> bool:
        return self._job is not None and self._job.name == ALL_CLIENTS

    @property
    def has_totals(self) -> bool:
        if self.has_client_total:
            return True
        of_hosts = len(self.hosts) > 1
        if of_hosts and self._reports < len(self.hosts):
            return False
        jobs = self._report if of_hosts else self.jobs
        ways = {(job.group, way) for job in jobs for way in job.directions}
        return bool(ways) and ways <= set(self.group_rates)

    def feed(self, line: Line) -> bool:
        text = line.text
        if " io=" in text:
            text = _THOUSANDS.sub("", text)
        if "(groupid=" in text and (found := JOB.match(text)):
            self._job = Job(found[1], int(found[2]), int(found[4]), line.end, int(found[3]))
            pid = _PID.search(text)
            process = pid[1] if pid and len(self.hosts) < 2 else str(line.end)
            self._jobs[found[1], self._job.group, process] = self._job
            if self._group is not None:
                self._report = []
            self._report.append(self._job)
            self._flow, self._group, self.group_rates = None, None, {}
        elif not self._job:
            return False
        elif found := _NEW_FLOW.match(text) or _OLD_FLOW.match(text):
            old = found.re is _OLD_FLOW
            iops = float(found["iops"]) * {"": 1, "M": 1e6}.get(found["times"], 1e3)
            rate, size = amount(found["rate"], old), amount(found["size"], old)
            self._flow = Flow(rate, iops, size, int(found["ms"]) / 1e3)
            if size:
                self._job.flows[found["way"]], self._job.end = self._flow, line.end
        elif _ANY_FLOW.match(text):
            self.garbled, self._flow = line, None
        elif self._flow and (found := _LATENCY.match(text)):
            self._flow.latency_s = float(found[2]) * {"n": 1e-9, "u": 1e-6, "m": 1e-3}[found[1]]
        elif found := _ISSUED.match(text):
            self.has_client_total |= self._job.name == ALL_CLIENTS
            counts = dict(zip(("read", "write", "trim"), map(int, found.groups("0")), strict=True))
            for way, flow in self._job.flows.items():
                flow.operations = counts.get(way, sum(counts.values()))
        elif found := _GROUP.match(text):
            self._reports += self._group is None
            self._group = int(found[1])
        elif self._group is not None and (found := _GROUP_RATE.match(text)):
            rate = amount(found[2] or found[3], old=not found[2])
            self.group_rates[self._group, found[1].lower()] = rate
        else:
            return False
        return True
