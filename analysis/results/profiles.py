"""`report` and `diff` for imported profiles. Weights are totals per profile, never shares."""

from dataclasses import dataclass

from kptiprof.analysis.ledger.breakdown import BucketTime, PathTime, bucket_times, path_times
from kptiprof.analysis.ledger.ledger import Ledger
from kptiprof.analysis.ledger.profiles import Weights, profile_ledger, weights_of
from kptiprof.analysis.runs.differences import differences
from kptiprof.analysis.runs.sides import Side
from kptiprof.analysis.state.changes import StateChange
from kptiprof.analysis.verdict.model import Verdict
from kptiprof.analysis.verdict.reaching import reach_profile_verdict
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.recording.manifest import SHARES


@dataclass(frozen=True)
class ProfileOverview:
    weights: Weights
    total: float
    buckets: list[BucketTime]
    paths: list[PathTime]


@dataclass(frozen=True)
class ProfileComparison:
    base: Weights
    new: Weights
    ledger: Ledger
    state_changes: list[StateChange]
    verdict: Verdict


def survey_profile(side: Side) -> ProfileOverview:
    (own,) = weights_of(side)
    buckets = sorted(bucket_times(own.means, own.buckets), key=lambda bucket: -bucket.ns)
    return ProfileOverview(own, sum(own.means.values()), buckets, path_times(own.means))


def compare_profiles(base: Side, new: Side) -> ProfileComparison:
    before, after = weights_of(base, new)
    if before.sampling.unit == SHARES:
        raise KptiprofError(
            "These profiles hold only shares of their totals, so no loss can be told from them.",
            "Import perf's tables with the lines above them, from `perf report --stdio`.\n"
            "`kptiprof flamegraph` draws where the shares moved.",
        )
    ledger, changes = profile_ledger(before, after), differences(base, new)
    verdict = reach_profile_verdict(before, after, ledger, changes)
    return ProfileComparison(before, after, ledger, changes, verdict)
