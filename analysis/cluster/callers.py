"""Who calls a probed function. A probe knows only its probed callers, but a sample has them all."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from kptiprof.analysis.runs.sides import RunRecord
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.pruning import MOST_STACKS
from kptiprof.analysis.stacks.table import stacks_of


@dataclass(frozen=True)
class Caller:
    name: str
    samples: int
    share: float  # of the samples in the function and its callees


def sampled_callers(
    records: Iterable[RunRecord], functions: Collection[str]
) -> dict[str, list[Caller]]:
    """For each function, the commonest first."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for record in records:
        table = stacks_of(record.recording)
        for location, count in record.pool.samples.commonest(MOST_STACKS):
            path = [name for name in table[location.stack] if _is_a_caller(name)]
            # The outermost call counts, and one that returned through a probe may stand twice.
            for at, name in enumerate(path):
                if at and name in functions and name not in path[:at]:
                    counts[name][path[at - 1]] += round(count)
    return {
        function: [Caller(name, count, count / own.total()) for name, count in own.most_common()]
        for function, own in counts.items()
    }


def _is_a_caller(name: str) -> bool:
    return not (frames.is_thunk(name) or frames.is_trampoline(name))
