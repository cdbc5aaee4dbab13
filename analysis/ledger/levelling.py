"""Brings accounts from sources of unequal detail to one level."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from kptiprof.analysis.ledger.workload import WorkloadAccount
from kptiprof.analysis.runs.gaps import KERNEL_BUCKETS, Gaps, gaps_of
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.frames import Entry
from kptiprof.tracer.recording import gaps

KERNEL_FRAME = "[kernel]"


def gaps_in(accounts: Iterable[WorkloadAccount]) -> Gaps:
    return gaps_of(account.span.record.run for account in accounts)


def level(accounts: Sequence[WorkloadAccount]) -> None:
    """Gives all the accounts the detail of the poorest, so that like is compared with like."""
    if lacking := gaps_in(accounts):
        for account in accounts:
            entries: dict[Entry, float] = defaultdict(float)
            for entry, ns in account.entries.items():
                entries[_levelled(*entry, lacking)] += ns
            account.entries = entries


def _levelled(bucket: str, path: frames.Frames, lacking: Gaps) -> Entry:
    is_spinning = path[-1] == frames.MPI_FRAME
    if gaps.USER_FUNCTIONS in lacking and (bucket == frames.USER or is_spinning):
        return frames.USER, (path[0], frames.USER_FRAME)
    if gaps.KERNEL_STACKS in lacking and bucket in (*KERNEL_BUCKETS, frames.KERNEL):
        return frames.KERNEL, (path[0], KERNEL_FRAME)
    if gaps.RUN_QUEUE in lacking and bucket == frames.RUN_QUEUE:
        return frames.WAIT, path[:1]
    keeps_name = is_spinning or path[-1] == frames.UNSTAFFED_FRAME
    if gaps.WAIT_STACKS in lacking and bucket == frames.WAIT and not keeps_name:
        return frames.WAIT, path[:1]
    return bucket, path
