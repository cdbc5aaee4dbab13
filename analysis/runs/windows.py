"""Estimates syscall counts from the brief windows in which a light recording counted them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import stdtrit

from kptiprof.analysis.runs.crowds import crowds_of, threads_in
from kptiprof.analysis.stats.welch import ALPHA
from kptiprof.tracer.recording.archive import Recording

ESTIMATED_TABLES = ("syscalls", "thread_time")
_SLICE = ["node", "slice"]
_THREAD_COUNTS = ["syscalls", "io_calls"]
# The probe cannot have taken more of a window than this.
_MOST_PROBE_SHARE = 0.75
# Until a budget sheds the syscall probes, a window is its whole slice.
_WHOLE = 0.99
# The probe's cost is calibrated on a null loop, and may be off by this much elsewhere.
_CORRECTION_ERROR = 0.5


@dataclass(frozen=True)
class Windows:
    """One run's. The probe slows a thread during a window, so its time there is taken off."""

    recording: Recording
    run: int

    def estimated(self, name: str) -> pa.Table:
        """The run's rows of one of ESTIMATED_TABLES, as if every call had been counted."""
        rows = self.recording.rows_of_run(name, self.run)
        if name == "syscalls":
            calls = self._calls
            calls = calls.assign(count=calls["count"].round())[rows.column_names]
            return pa.Table.from_pandas(calls, rows.schema, preserve_index=False)
        times = self._frame("thread_time")[[*_SLICE, "thread"]]
        counts = times.merge(self._threads, how="left", on=[*_SLICE, "thread"]).fillna(0)
        for column in _THREAD_COUNTS:
            values = pa.array((counts[column] * counts["factor"]).round().astype(int))
            rows = rows.set_column(rows.column_names.index(column), column, values)
        return rows

    def variances(self) -> pd.DataFrame:
        """By `name` and `abi`: the `variance` of the run's count, and the `correction` in it."""
        calls = self._calls[self._calls["slice"] == self._calls["source"]]
        seen = self._slices[self._slices["slice"] == self._slices["source"]]
        rates = calls.assign(rate=calls["count"] / calls["length_ns"]).pivot_table(
            "rate", _SLICE, ["name", "abi"], aggfunc="sum"
        )
        rates = rates.reindex(pd.MultiIndex.from_frame(seen[_SLICE])).fillna(0.0)
        # Differences between neighbours, so that a change of phase is not all taken for noise.
        steps = rates.groupby("node").diff()
        lengths = self._slices.groupby(["node", "source"])["length_ns"].sum().to_numpy()
        scatter = (steps**2 / 2).fillna(rates**2).mul(lengths**2, axis=0).sum()
        all_calls = self._calls.assign(counting=self._calls["count"] * self._calls["factor"])
        sums = all_calls.groupby(["name", "abi"])[["counting", "correction"]].sum()
        variance = np.maximum(scatter.reindex(sums.index), sums["counting"])
        return sums[["correction"]].assign(variance=variance, windows=len(seen))

    def _frame(self, name: str) -> pd.DataFrame:
        rows = self.recording.rows_of_run(name, self.run).to_pandas(use_threads=False)
        return rows.astype({each: str for each in ("name", "abi") if each in rows})

    @cached_property
    def _slices(self) -> pd.DataFrame:
        """Each with its `length_ns`, and the `source` whose window, of `open_ns`, stands for it."""
        run_ns = (self.recording.manifest.runs[self.run].wall_s or 0.0) * 1e9
        slices = self._frame("slices").drop_duplicates(_SLICE).sort_values(_SLICE)
        slices["length_ns"] = slices["end_ns"].clip(0, run_ns) - slices["start_ns"].clip(0, run_ns)
        opened = self._frame("windows").groupby(_SLICE, as_index=False)["open_ns"].sum()
        crowds = crowds_of(self.recording.manifest.runs[self.run])
        opened["open_ns"] /= (
            opened["node"].map({at: len(each) for at, each in crowds.items()}).fillna(1)
        )
        slices = slices[slices["length_ns"] > 0].merge(opened, how="left", on=_SLICE)
        has_window = slices["open_ns"] > 0
        # The last slice often ends before its window is due.
        own = slices[["slice", "open_ns"]].where(has_window, axis=0).groupby(slices["node"])
        nearest = own.ffill().fillna(own.bfill())
        slices = slices.assign(source=nearest["slice"], open_ns=nearest["open_ns"]).dropna()
        return slices[[*_SLICE, "source", "open_ns", "length_ns"]].astype({"source": int})

    def _for_each_slice(self, name: str) -> pd.DataFrame:
        rows = self._frame(name).rename(columns={"slice": "source"})
        return self._slices.merge(rows, on=["node", "source"])

    @cached_property
    def _threads(self) -> pd.DataFrame:
        """By slice and thread: what a window counted, and the `factor` to the whole slice."""
        captures = self.recording.manifest.runs[self.run].captures
        probe_ns = {
            each.node: each.calibration.syscall_traced_ns - each.calibration.syscall_plain_ns
            for each in captures
            if each.calibration
        }
        rows = self._for_each_slice("thread_time")
        probed_ns = rows["syscalls"] * rows["node"].map(probe_ns).astype(float).fillna(0.0)
        probed_ns /= threads_in(self.recording, self.run, pa.Table.from_pandas(rows))
        free_share = 1 - (probed_ns / rows["open_ns"]).clip(0, _MOST_PROBE_SHARE)
        is_whole = rows["open_ns"] >= _WHOLE * rows["length_ns"]
        rows["factor"] = (rows["length_ns"] / (rows["open_ns"] * free_share)).mask(is_whole, 1.0)
        return rows[[*_SLICE, "thread", *_THREAD_COUNTS, "factor"]].drop_duplicates(
            [*_SLICE, "thread"]
        )

    @cached_property
    def _calls(self) -> pd.DataFrame:
        threads = self._threads.assign(whole=self._threads["syscalls"] * self._threads["factor"])
        sums = threads.groupby(_SLICE)[["whole", "syscalls"]].sum()
        factors = (sums["whole"] / sums["syscalls"]).rename("factor").reset_index()
        rows = self._for_each_slice("syscalls").merge(factors, how="left", on=_SLICE)
        plain = (rows["length_ns"] / rows["open_ns"]).clip(lower=1)
        factor = rows["factor"].fillna(plain)
        counted = rows["count"]
        return rows.assign(
            factor=factor, count=counted * factor, correction=counted * (factor - plain)
        )


def count_margins(runs: Sequence[Windows], all_runs: int) -> dict[tuple[str, str], float]:
    """By name and ABI: half the 95% interval of a count's mean; the other runs were exact."""
    parts = [each.variances() for each in runs]
    sums = pd.concat(parts).groupby(["name", "abi"])[["variance", "correction"]].sum()
    windows = sum(int(each["windows"].max()) for each in parts if len(each))
    chance = stdtrit(max(windows - len(runs), 1), 1 - ALPHA / 2) * np.sqrt(sums["variance"])
    return dict((chance + _CORRECTION_ERROR * sums["correction"]).div(all_runs).items())
