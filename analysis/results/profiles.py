"""`report` and `diff` for imported profiles. Weights are totals per profile, never shares."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kptiprof.analysis.ledger.accounts import Entry
from kptiprof.analysis.ledger.matrix import Estimate, estimate
from kptiprof.analysis.ledger.partition import partition
from kptiprof.analysis.ledger.profiles import BUCKETS, Weights, weights_of
from kptiprof.analysis.render.formats.export import ExportTable
from kptiprof.analysis.runs.differences import differences
from kptiprof.analysis.runs.sides import Side
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.profile_rows import IDLE, TRACING
from kptiprof.analysis.state import StateChange
from kptiprof.analysis.stats.welch import Floats
from kptiprof.analysis.text import amount, percent
from kptiprof.analysis.verdict.cause import Evidence, attribute
from kptiprof.analysis.verdict.reach import PLACES, Verdict
from kptiprof.tracer.recording.manifest import Sampling

Row = dict[str, Any]
_PATH_SHARE = 0.03
_CHANGE_SHARE = 0.1
# With one profile a side, a smaller change than this is as likely to be noise.
_PROVISIONAL_SHARE = 0.05
# A bucket is a finding when its share of the change passes its share of the profile by this.
_BEYOND_EVEN = 0.15


@dataclass(frozen=True)
class Summary:
    """Rows hold `weight` for one side, and the fields of an Estimate for two."""

    sides: list[Weights]
    total: Row
    buckets: list[Row]
    paths: list[Row]
    notes: list[str]
    verdict: Verdict | None = None
    state_changes: list[StateChange] = field(default_factory=list)

    @property
    def sampling(self) -> Sampling:
        return self.sides[0].sampling

    def document(self) -> Row:
        profile = {"event": self.sampling.event or None, "unit": self.sampling.unit}
        rows = {"total": self.total, "buckets": self.buckets, "paths": self.paths}
        shared = {"profile": profile | rows, "phases": None, "notes": self.notes}
        names = [{"name": own.side.name, "label": own.side.label} for own in self.sides]
        if self.verdict:
            changes = {"throughput": None, "state_changes": self.state_changes}
            return {"verdict": self.verdict, "base": names[0], "new": names[1], **changes, **shared}
        (own,) = self.sides
        runs: list[Row] = [
            {"wall_s": None, "exit_code": None, "traced": True, "metrics": []}
            | {"samples": samples, "weight": sum(run.values())}
            for run, samples in zip(own.runs, own.samples, strict=True)
        ]
        unmeasured = dict.fromkeys(("syscalls", "functions", "lost"))
        return {**names[0], "runs": runs, **unmeasured, **shared}

    def tables(self) -> list[ExportTable]:
        figures = ["base", "new", "extra", "significant"] if self.verdict else ["weight"]
        ends = ["ci_low", "ci_high"] if self.verdict else []

        def cells(row: Row) -> list[Any]:
            ci = (row.get("ci") or (None, None))[: len(ends)]
            return [self.sampling.unit, *(row[name] for name in figures), *ci]

        columns = ["unit", *figures, *ends]
        buckets = [[row["name"], *cells(row)] for row in self.buckets]
        paths = [[row["bucket"], ";".join(row["frames"]), *cells(row)] for row in self.paths]
        return [
            ExportTable("buckets", ["name", *columns], buckets),
            ExportTable("paths", ["bucket", "frames", *columns], paths),
        ]


def _columns(entries: list[Entry], *buckets: str) -> list[int]:
    return [at for at, entry in enumerate(entries) if entry[0] in buckets]


def summarise(side: Side) -> Summary:
    (own,) = weights_of(side)
    means = own.matrix(own.entries).mean(axis=0)
    total = float(means.sum())
    buckets: list[Row] = [
        {"name": name, "weight": float(means[_columns(own.entries, name)].sum())}
        for name in own.buckets
    ]
    paths: list[Row] = [
        {"frames": p.entry[1], "bucket": p.entry[0], "weight": float(means[p.columns].sum())}
        for p in partition(own.entries, means, dict.fromkeys(BUCKETS, _PATH_SHARE * total))
    ]
    for rows in (buckets, paths):
        rows.sort(key=lambda row: -row["weight"])
    return Summary([own], {"weight": total}, buckets, paths, own.notes)


def compare_profiles(base: Side, new: Side) -> Summary:
    sides = weights_of(base, new)
    entries = sorted({*sides[0].entries, *sides[1].entries})
    before, after = (side.matrix(entries) for side in sides)
    samples = sum(count or 0 for side in sides for count in side.samples)
    each_sample = float(before.sum() + after.sum()) / samples if samples else 0.0

    def change(columns: list[int]) -> Row:
        was, now = (side[:, columns].sum(axis=1) for side in (before, after))
        return vars(_estimate(was, now, each_sample))

    names = [name for name in BUCKETS if _columns(entries, name)]
    buckets = [{"name": name, **change(_columns(entries, name))} for name in names]
    total = change(_columns(entries, *set(names) - {IDLE}))
    growth = after.mean(axis=0) - before.mean(axis=0)
    least = max(_CHANGE_SHARE * max(abs(row["extra"]) for row in buckets), 1e-9)
    paths = [
        {"frames": part.entry[1], "bucket": part.entry[0], **change(part.columns)}
        for part in partition(entries, growth, dict.fromkeys(BUCKETS, least))
    ]
    for rows in (buckets, paths):
        rows.sort(key=lambda row: -row["extra"] * (-1 if total["extra"] < 0 else 1))
    changes = differences(base, new)
    verdict = _verdict(sides, total, buckets, changes)
    return Summary(sides, total, buckets, paths, _notes(sides, total), verdict, changes)


def _estimate(base: Floats, new: Floats, each_sample: float) -> Estimate:
    """A count of samples varies at least as a Poisson count does."""
    return estimate(base, new, variance_floor=each_sample * float(np.mean([*base, *new])))


def _verdict(
    sides: list[Weights], total: Row, buckets: list[Row], changes: list[StateChange]
) -> Verdict:
    provisional, extra = total["significant"] is None, total["extra"]
    if sides[0].sees_kernel != sides[1].sees_kernel:
        text = "Only one side has kernel frames, so the totals do not compare."
        return Verdict(text=text, provisional=True)
    moved = f"changed by {amount(extra, sides[0].sampling.unit, signed=True)}"
    moved += f" ({percent(100 * extra / total['base'])})" if total["base"] else ""
    if not total["significant"] and (
        not provisional or abs(extra) <= _PROVISIONAL_SHARE * total["base"]
    ):
        lead = "Too few profiles to tell" if provisional else "No measurable difference"
        return Verdict(text=f"{lead}: the total {moved}.", provisional=provisional)
    text = f"{'Provisional, from one profile a side: the' if provisional else 'The'} total {moved}."
    top = next((row for row in buckets if row["name"] not in (IDLE, TRACING)), None)
    places = []
    if top and top["significant"] is not False and top["extra"] / extra > 0:
        share, even = min(top["extra"] / extra, 1.0), top["base"] / (total["base"] or 1.0)
        text += f" {share:.0%} of that is in {PLACES[top['name']]}"
        if share >= even + _BEYOND_EVEN:
            text, places = f"{text}.", [top["name"]]
        else:
            text += ", about its share of the profile: an even change, or more work, looks so too."
    if places == [frames.USER] and not all(side.sees_exit for side in sides):
        places = []
    # Nothing shows that both profiles cover the same work, so the cause is never certain.
    seen = Evidence(new_is_slower=extra > 0, places=places, provisional=True)
    cause = attribute(sides[0].side, sides[1].side, changes, seen)
    return Verdict(
        text=f"{text} {cause.sentence}",
        provisional=provisional,
        place=places[0] if places else None,
        mitigations=cause.named,
        only_likely=cause.only_likely,
        suspects=cause.suspects,
    )


def _notes(sides: list[Weights], total: Row) -> list[str]:
    notes = ["Totals compare only if each profile covers the same work, not the same time."]
    if not sides[0].sampling.event:
        notes.append("Folded stacks do not name their event. Check that both sides used one.")
    if sides[0].sampling.unit in ("samples", "counts"):
        notes.append("The files do not give their sampling rate. Check that both sides used one.")
    if total["ci"] is None:
        notes.append("One profile on a side gives no intervals. Import several files a side.")
    else:
        notes.append("Each path has its own 95% interval, so 1 in 20 may stand out by chance.")
    return list(dict.fromkeys(notes + [note for side in sides for note in side.notes]))
