"""Asks some nodes how they were booted, and whether their Lustre targets have recovered."""

import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

from kptiprof.tracer.cluster.fleet import Fleet
from kptiprof.tracer.cluster.plan import ClusterPlan
from kptiprof.tracer.recording.manifest import Snapshot
from kptiprof.tracer.system.host import snapshot_of
from kptiprof.tracer.system.interrupts import Interrupts
from kptiprof.tracer.system.privilege import User

# A target that no client knew is INACTIVE, and has nothing to recover.
_RECOVERED = re.compile(r"status: +(COMPLETE|INACTIVE)\b")


@dataclass(frozen=True)
class Sighting:
    snapshot: Snapshot
    targets: int
    recovered: int


def look_at(
    plan: ClusterPlan, names: Sequence[str], user: User | None
) -> dict[str, Sighting | str]:
    """For a node that does not answer, the reason."""
    with closing(Fleet(plan, names, Interrupts())) as fleet:
        fleet.connect(user)
        fleet.read_files()
        return {
            name: agent.failure or _sighting(agent.files or {})
            for name, agent in fleet.agents.items()
        }


def _sighting(files: dict[str, str]) -> Sighting:
    # Some versions list a target under both /proc and debugfs.
    statuses = {
        path.split("/")[-2]: text
        for path, text in files.items()
        if path.endswith("/recovery_status")
    }
    recovered = sum(bool(_RECOVERED.search(text)) for text in statuses.values())
    return Sighting(snapshot_of(files), len(statuses), recovered)
