"""Works out one IOR test's figures and the work behind them, from its rows and its summary."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from statistics import fmean

from kptiprof.analysis.benchmarks.base import duration
from kptiprof.analysis.benchmarks.model import Metric, Parameters, Phase
from kptiprof.analysis.benchmarks.values import COUNT, KIB, MIB, NUMBER, number, rounding, total

_SIZE = re.compile(rf"({NUMBER}) (bytes|[KMGTP]iB)")
_CLIENTS = re.compile(rf"({COUNT}) \(({COUNT}) per node")
_PARTS_OF_TIME = ("open(s)", "wr/rd(s)", "close(s)")
_SAME_RATE = 0.02
_LEADING_NUMBER = re.compile(NUMBER)


@dataclass(frozen=True, slots=True)
class Iteration:
    access: str
    rate: float
    rate_error: float
    seconds: float
    seconds_error: float
    iops: float | None
    transfer_bytes: float
    announced_bytes: float | None
    end: int

    @classmethod
    def of(cls, access: str, row: dict[str, str], moved: float | None, end: int) -> "Iteration":
        rate, seconds = row["bw(MiB/s)"], row["total(s)"]
        return cls(
            access,
            float(rate) * MIB,
            rounding(rate) * MIB,
            float(seconds),
            rounding(seconds),
            number(row.get("IOPS")),
            (number(row.get("xfer(KiB)")) or 0) * KIB,
            moved,
            end,
        )

    def bytes_and_seconds(self, candidates: list[float | None]) -> tuple[float, float]:
        """Rate times time is always right, but rounded; an exact size that fits it is better."""
        least = (self.rate - self.rate_error) * (self.seconds - self.seconds_error)
        most = (self.rate + self.rate_error) * (self.seconds + self.seconds_error)
        for size in (self.announced_bytes, *candidates):
            if size and least <= size <= most:
                rate_is_finer = self.rate_error * self.seconds < self.seconds_error * self.rate
                return size, size / self.rate if rate_is_finer else self.seconds
        return self.rate * self.seconds, self.seconds


@dataclass(frozen=True)
class Summary:
    row: dict[str, str]
    end: int

    def __getitem__(self, column: str) -> float | None:
        return number(self.row.get(column))

    @property
    def first_bytes(self) -> float | None:
        """IOR prints the size of the first iteration only."""
        return self["aggsize"] or (self["aggs(MiB)"] or 0) * MIB or None


@dataclass
class IorTest:
    test_id: str = "0"
    settings: dict[str, str] = field(default_factory=dict)
    iterations: list[Iteration] = field(default_factory=list)
    summaries: dict[str, Summary] = field(default_factory=dict)
    best_rates: dict[str, float] = field(default_factory=dict)  # from `Max Write:` and `Max Read:`
    has_ended: bool = False

    @property
    def is_empty(self) -> bool:
        return not (self.settings or self.iterations or self.summaries)

    @property
    def accesses(self) -> list[str]:
        return list(dict.fromkeys([*self.summaries, *(row.access for row in self.iterations)]))

    @property
    def repetitions(self) -> int:
        return int(self._count("reps", "repetitions") or 1)

    def _count(self, column: str, *settings: str) -> float | None:
        printed = [summary[column] for summary in self.summaries.values()]
        found = (_LEADING_NUMBER.match(self.settings.get(key, "")) for key in settings)
        return next(filter(None, [*printed, *(float(each[0]) for each in found if each)]), None)

    def _size(self, column: str, setting: str) -> float | None:
        found = _SIZE.match(self.settings.get(setting, ""))
        rounded = float(found[1]) * KIB ** "bKMGTP".index(found[2][0]) if found else None
        return self._count(column) or rounded

    @property
    def _transfer_bytes(self) -> float | None:
        in_rows = self.iterations[0].transfer_bytes if self.iterations else None
        return self._size("xsize", "xfersize") or in_rows

    @property
    def _deadline(self) -> float | None:
        return self._count("", "stonewallingTime", "Using stonewalling")

    @property
    def _planned_bytes(self) -> float | None:
        ranks, segments = self._count("#Tasks", "tasks", "clients"), self._count("segcnt")
        block = self._count("blksiz")
        return ranks * segments * block if ranks and segments and block else None

    def untotalled_time(self, row: dict[str, str]) -> str:
        """IOR 2 may print only the time's parts. They overlap, so the size is a better guide."""
        size, rate = self._size("", "aggregate filesize"), number(row.get("bw(MiB/s)"))
        if size and rate and not self._deadline:
            return f"{size / MIB / rate:.6f}"
        seconds = total(number(row.get(column)) for column in _PARTS_OF_TIME)
        return "" if seconds is None else f"{seconds:.6f}"

    def contradiction(self, access: str, name: str) -> str | None:
        """How the summary differs from the rows, as that of IOR 3.2 does under a time limit."""
        rows = [row for row in self.iterations if row.access == access]
        if not rows or len(rows) < self.repetitions or not self._has_every_row(access):
            return None
        summary, rates = self.summaries.get(access), [row.rate for row in rows]
        mean = summary["Mean(MiB)"] if summary else None
        slack = max(row.rate_error for row in rows) + 0.005 * MIB
        for said, own in (
            (mean and mean * MIB, fmean(rates)),
            (self.best_rates.get(access), max(rates)),
        ):
            if said and abs(said - own) > _SAME_RATE * own + slack:
                return (
                    f"the rows for {name} give {own / MIB:,.6g} MiB/s, "
                    f"but the summary says {said / MIB:,.6g}"
                )
        return None

    def parameters(self) -> Parameters:
        ranks = self._count("#Tasks", "tasks", "clients")
        clients = _CLIENTS.match(self.settings.get("clients", ""))
        per_node = float(clients[2]) if clients else self._count("tPN", "clients per node")
        counts = {
            "ranks": ranks,
            "nodes": self._count("", "nodes") or (ranks and per_node and -(-ranks // per_node)),
            "transfer_bytes": self._transfer_bytes,
            "block_bytes": self._size("blksiz", "blocksize"),
            "segments": self._count("segcnt", "segments"),
            "iterations": self._count("reps", "repetitions"),
            "time_limit_s": self._deadline,
        }
        words = {key: self.settings.get(key, "").partition(" ")[0] for key in ("api", "access")}
        return {
            **{key: round(value) for key, value in counts.items() if value},
            **({"api": words["api"].upper()} if words["api"] else {}),
            **({"access": words["access"].rstrip(",")} if words["access"] else {}),
            **({"phases": ", ".join(self.accesses)} if self.accesses else {}),
        }

    def phases(self, names: dict[str, str], at_once: bool, most_implied: int) -> list[Phase]:
        transfer, planned = self._transfer_bytes, self._planned_bytes

        def phase(access: str, index: int, size: float | None, seconds: float | None) -> Phase:
            operations = round(size / transfer) if size is not None and transfer else None
            return Phase(names[access], index, operations, size, seconds)

        phases = []
        if all(self._has_every_row(access) for access in names):
            done: Counter[str] = Counter()
            for row in self.iterations:
                summary = self.summaries.get(row.access)
                first = summary.first_bytes if summary and not done[row.access] else None
                sizes = [first, planned] if self._deadline else [planned, first]
                sizes.append(self._whole_segments(row.rate * row.seconds))
                timed = phase(row.access, done[row.access], *row.bytes_and_seconds(sizes))
                phases.append(replace(timed, end_offset=row.end, reported_at_once=at_once))
                done[row.access] += 1
            return phases
        count = self.repetitions
        for index in range(count if count <= most_implied else 0):
            for access, summary in self.summaries.items():
                size = self._size_without_rows(summary)
                timed = phase(access, index, size, summary["Mean(s)"])
                phases.append(replace(timed, end_offset=summary.end, seconds_estimated=count > 1))
        return phases

    def _whole_segments(self, size: float) -> float | None:
        ranks, block = self._count("#Tasks", "tasks", "clients"), self._size("blksiz", "blocksize")
        return round(size / (ranks * block)) * ranks * block if ranks and block else None

    def _size_without_rows(self, summary: Summary) -> float | None:
        if not self._deadline:
            return summary.first_bytes or self._size("", "aggregate filesize")
        moved = (summary["Mean(MiB)"] or 0) * MIB * (summary["Mean(s)"] or 0)
        return (summary.first_bytes or moved or None) if self.repetitions == 1 else None

    def _has_every_row(self, access: str) -> bool:
        rows = sum(row.access == access for row in self.iterations)
        summary = self.summaries.get(access)
        # Iterations that -T left out have no row, and turn the summary's mean into nan.
        return not summary or summary["Mean(MiB)"] is None or rows == self.repetitions

    def metrics(
        self, access: str, name: str, phases: list[Phase], warn: Callable[[str], None]
    ) -> list[Metric]:
        rows = [row for row in self.iterations if row.access == access]
        summary = None if self.contradiction(access, name) else self.summaries.get(access)
        if summary and (mean := summary["Mean(MiB)"]) is not None:
            rate, iops, seconds = mean * MIB, summary["Mean(OPs)"], summary["Mean(s)"]
        elif rows:
            if summary:
                warn(f"IOR's mean for {name} is not a number, so that of its rows is used.")
            rate, seconds = fmean(row.rate for row in rows), fmean(row.seconds for row in rows)
            iops = (total(row.iops for row in rows) or 0) / len(rows)
        else:
            warn(f"IOR's mean for {name} is not a number.")
            return []
        own = [phase for phase in phases if phase.name == name]
        main = Metric(
            name,
            rate,
            "B/s",
            phase=name,
            work=total(phase.operations for phase in own),
            seconds=total(phase.seconds for phase in own),
            repeats=tuple(row.rate for row in rows) if self._has_every_row(access) else (),
        )
        metrics, detail = [main], replace(main, headline=False, repeats=())
        for extreme in ("Max", "Min") if self.repetitions > 1 else ():
            if summary and (mib := summary[f"{extreme}(MiB)"]):
                metrics.append(
                    Metric(f"{name} {extreme.lower()}", mib * MIB, "B/s", headline=False)
                )
        if iops:
            metrics.append(replace(detail, name=f"{name} iops", value=iops, unit="ops/s"))
        if seconds:
            metrics.append(duration(f"{name} time", seconds, phase=name))
        return metrics
