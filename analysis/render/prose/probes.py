"""What a reader must know about the function probes and the split by tier."""

from collections.abc import Mapping

from kptiprof.analysis.cluster import names, silence
from kptiprof.analysis.cluster.crosscheck import CounterCheck, check_counters
from kptiprof.analysis.cluster.silence import SilentProbe
from kptiprof.analysis.cluster.summary import SplitDoubts
from kptiprof.analysis.render.prose.losses import FALLBACKS
from kptiprof.analysis.runs.counters import job_ids_are_off
from kptiprof.analysis.runs.sides import RunRecord
from kptiprof.analysis.stacks.places import WORKLOAD
from kptiprof.analysis.state.names import brief
from kptiprof.analysis.text import capitalised, first_few, listed
from kptiprof.tracer.recording.nodes import node_set

_WITHHELD = {
    silence.LEDGER: "the ledger",
    silence.RPCS: "the RPCs",
    silence.SERVERS: "the servers' share of the wait",
    silence.FUNCTION: "those functions' counts and times",
}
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


def disagreements(checks: list[CounterCheck]) -> list[str]:
    wrong = [check for check in checks if check.probed and not check.agrees]
    advice = {
        "fewer": "Do not trust those functions' totals.",
        "more": "Lustre leaves out calls that fail; if none did, do not trust those totals.",
    }
    notes = []
    for way, text in advice.items():
        own = [each for each in wrong if (each.probed < each.counted) == (way == "fewer")]
        figures = listed([f"{c.function} ({c.probed:,} against {c.counted:,})" for c in own])
        note = f"The probes counted {way} calls than the file system's own counters, in {figures}."
        notes += [f"{note} {text}"] * bool(own)
    return notes


def silence_warning(by_side: Mapping[str, list[SilentProbe]]) -> str:
    """For the first screen; empty if every probe fired."""
    silent = [each for own in by_side.values() for each in own]
    if not silent:
        return ""
    probes = first_few(list(dict.fromkeys(each.probe for each in silent)), 3)
    where = listed([name for name, own in by_side.items() if own and name])
    nodes = brief(node_set(each.node for each in silent))
    proof = ", though the file system's own counters moved" * any(each.counted for each in silent)
    figures = [text for key, text in _WITHHELD.items() if any(e.withholds == key for e in silent)]
    if all(each.probe == silence.SHED for each in silent):
        return (
            f"To keep to the budget, function probes were shed on {nodes}. "
            f"Withheld: {listed(figures)}. Raise --budget to have them."
        )
    only_samples = all(each.probe == silence.SAMPLER for each in silent)
    return (
        f"Probes did not fire{f' in {where}' * bool(where)}: nothing came from {listed(probes)} on "
        f"{nodes}{proof}. Withheld: {listed(figures)}. "
        f"{'Record with --without cycles.' if only_samples else 'Run `kptiprof doctor`.'}"
    )


def split_notes(doubts: SplitDoubts) -> list[str]:
    tiers = listed([names.tier_title(tier) for tier in doubts.unsplit_tiers])
    notes = [
        tiers
        and f"Round trips to the {tiers} tier cannot all be split into network, queue and "
        "handling: their server was not recorded, or its RPCs look like other clients'.",
        doubts.has_no_queue
        and "The server's queue was not measured; its time is part of the network's.",
        doubts.shared_out > 0
        and f"{doubts.shared_out:.0%} of the wait for RPCs is for ones that helper threads sent, "
        "and is shared out by their time in flight. The figures per RPC are measured.",
        doubts.one_sided
        and "Only one side recorded a server, so the sides' tiers cannot be compared.",
        doubts.other_probes
        and "The sides probed different functions, so their server call paths and backing-store "
        "times do not compare, and are left out. Bulk transfers count as handling.",
    ]
    return [note for note in notes if note]
