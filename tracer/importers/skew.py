"""Finds how far a server's wall clock was from its clients', from RPCs that both of them saw.

Both sides sample the same RPCs, by their xids, and note the time slice in which each ended.
"""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd

from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.recording.archive import Recording

_FEWEST_MATCHES = 8
# Some matches are chance, since each client numbers its own RPCs.
_LEAST_AGREEMENT = 0.8
_RPC = ["protocol", "opcode", "xid"]


@dataclass(frozen=True)
class Skew:
    ahead_ns: int = 0
    error_ns: int | None = None
    matches: int = 0


def starts_ns(recording: Recording) -> list[int]:
    """Of each run, on its own wall clock."""
    try:
        starts = [datetime.fromisoformat(run.started or "") for run in recording.manifest.runs]
    except ValueError:
        raise KptiprofError(
            f"{recording.path} does not say when it was recorded.",
            "Only what `record` or the collector wrote can be merged.",
        ) from None
    return [round(start.timestamp() * 1e6) * 1000 for start in starts]


def measure_skew(job: Recording, server: Recording, node: int) -> Skew:
    served = _ends(server, "server").query("node == @node")
    both = _ends(job, "client").merge(served, on=_RPC, suffixes=("", "_served"))
    if len(both) < _FEWEST_MATCHES:
        return Skew()
    # The reply left the server during the round trip, and the round trip ended in its slice.
    least = (both["start_ns_served"] - both["end_ns"]).to_numpy()
    most = (both["end_ns_served"] - both["start_ns"] + both["total_ns"]).to_numpy()
    ahead_ns = int(np.median((least + most) // 2))
    agree = (least <= ahead_ns) & (ahead_ns <= most)
    if agree.mean() < _LEAST_AGREEMENT:
        return Skew()
    low_ns, high_ns = int(least[agree].max()), int(most[agree].min())
    return Skew((low_ns + high_ns) // 2, (high_ns - low_ns + 1) // 2, int(agree.sum()))


def _ends(recording: Recording, side: str) -> pd.DataFrame:
    rpcs = recording.table("rpc_samples").to_pandas().query("side == @side and xid > 0")
    ends = rpcs.merge(recording.table("slices").to_pandas(), on=["run", "node", "slice"])
    run_starts = ends["run"].map(dict(enumerate(starts_ns(recording)))).astype("int64")
    return ends.assign(start_ns=ends["start_ns"] + run_starts, end_ns=ends["end_ns"] + run_starts)
