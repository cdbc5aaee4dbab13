"""What a reader must know about the function probes and the split by tier."""

from kptiprof.analysis.cluster.crosscheck import check_counters, disagreements
from kptiprof.analysis.render.prose.losses import FALLBACKS
from kptiprof.analysis.runs.counters import job_ids_are_off
from kptiprof.analysis.runs.sides import RunRecord
from kptiprof.analysis.stacks.places import WORKLOAD
from kptiprof.analysis.text import capitalised

_SERIOUS_FALLBACKS = ("rpc-kprobes", "rpc-types", "rpc-hooks", "fexit-stacks", "turns")


def _serves_itself(record: RunRecord) -> bool:
    rpcs = record.recording.rows_of_run("rpcs", record.index)
    rows = rpcs.select(["node", "side", "kind"]).to_pandas()
    clients = rows["node"][rows["kind"] == WORKLOAD]
    return bool(rows["node"][rows["side"] == "server"].isin(clients).any())


def probe_notes(records: list[RunRecord]) -> list[str]:
    notes = disagreements(check_counters(records))
    if any(map(job_ids_are_off, records)):
        notes.append(
            "Lustre's job ids are off, so other jobs' RPCs cannot be shown apart. "
            "`kptiprof doctor` says how to turn them on."
        )
    if any(map(_serves_itself, records[:1])):
        notes.append(
            "The workload and a server share a node's CPUs. The server's work then also shows as "
            "the client's run-queue, and waiting for a CPU as time in transit."
        )
    captures = [capture for record in records for capture in record.run.captures]
    notes += [
        f"{capitalised(FALLBACKS[name])}."
        for name in _SERIOUS_FALLBACKS
        if any(name in capture.fallbacks for capture in captures)
    ]
    if any(
        capture.calibration is None and any(point.mechanism for point in capture.points)
        for capture in captures
    ):
        notes.append("Function probes were not calibrated, so most of their cost is still in.")
    return notes
