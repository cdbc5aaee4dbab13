"""Turns accounts into the weighted stacks that flame graphs are drawn from."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kptiprof.analysis.cluster.accounts import has_tiers, open_tier_account
from kptiprof.analysis.cluster.cpu import helper_account
from kptiprof.analysis.cluster.joined import joined_account
from kptiprof.analysis.cluster.names import LNET, NETWORK
from kptiprof.analysis.cluster.served import open_server_accounts
from kptiprof.analysis.cluster.servers import RPC_UNIT
from kptiprof.analysis.ledger.account import Account, mean_entries
from kptiprof.analysis.ledger.ledger import prepare_accounts
from kptiprof.analysis.ledger.profiles import UNIT, Weights, is_profile, weights_of
from kptiprof.analysis.ledger.selection import EVERY_NODE, NodeChoice, narrowed_spans
from kptiprof.analysis.ledger.workload import WorkloadAccount
from kptiprof.analysis.render.flame import Profile
from kptiprof.analysis.render.prose.caveats import (
    gap_notes,
    ledger_obstacle,
    merged_notes,
    profile_notes,
)
from kptiprof.analysis.render.prose.clocks import clock_notes
from kptiprof.analysis.render.prose.losses import describe_losses
from kptiprof.analysis.render.prose.nodes import missing_notes
from kptiprof.analysis.render.prose.phases import find_phase
from kptiprof.analysis.results.comparison import Comparison, compare
from kptiprof.analysis.results.overview import accounts_of, phase_accounts
from kptiprof.analysis.runs.configurations import find_configurations
from kptiprof.analysis.runs.differences import is_one_state
from kptiprof.analysis.runs.phases.split import split_sides
from kptiprof.analysis.runs.sides import Side
from kptiprof.analysis.runs.spans import WHOLE_RUN
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.frames import Entry
from kptiprof.analysis.stacks.matching import Matching
from kptiprof.analysis.stacks.places import places_of
from kptiprof.analysis.stacks.profile_rows import TRACING
from kptiprof.analysis.text import abridged, counted, duration, listed
from kptiprof.tracer.errors import KptiprofError

TIMES = {
    "all": frames.BUCKETS,
    "cpu": frames.ON_CPU,
    "wait": (frames.WAIT, frames.RUN_QUEUE),
    "helpers": (),
}
_DESCRIPTIONS = {
    "all": "on-CPU and waiting time",
    "cpu": "on-CPU time",
    "wait": "waiting time",
    "helpers": "on-CPU time outside the workload",
}
_JOINED = "the client's time, with the servers' scaled into its waits"
_MATCHED = (
    "The two sides ran different builds. Functions that were only renamed or inlined count as part "
    "of their callers; `diff --by function` names them."
)
_LONGEST_TITLE = 36
_MARKED = (frames.THUNKS, frames.WAIT, frames.RUN_QUEUE, TRACING)


@dataclass(frozen=True)
class Reach:
    """How far beyond the client a graph goes."""

    joined: bool = False
    rpc: str | None = None  # that kind's handlers alone


_CLIENT_ONLY = Reach()


def single_profile(
    side: Side,
    time: str,
    phase: str = WHOLE_RUN,
    nodes: NodeChoice = EVERY_NODE,
    reach: Reach = _CLIENT_ONLY,
) -> Profile:
    if is_profile(side):
        return _imported([side], time, phase, nodes, reach)[0]
    unit, accounts = accounts_of(side)
    if not accounts:
        raise KptiprofError(
            f"{side.name} has no traced run, so it has no stacks.", "Use `kptiprof record`."
        )
    if phase != WHOLE_RUN:
        split = find_phase(split_sides([side]), phase)
        unit, accounts = split.unit, phase_accounts(split)
    if nodes:
        accounts = prepare_accounts(narrowed_spans(accounts, nodes), [], one_state=True)[0]
    return _profile(side, unit, accounts, time, phase, nodes, reach)


def paired_profiles(
    base: Side,
    new: Side,
    time: str,
    phase: str = WHOLE_RUN,
    nodes: NodeChoice = EVERY_NODE,
    reach: Reach = _CLIENT_ONLY,
) -> tuple[Profile, Profile]:
    """From the accounts that `diff` uses, so that the two agree."""
    if is_profile(base) or is_profile(new):
        was, now = _imported([base, new], time, phase, nodes, reach)
        return was, now
    if found := find_configurations(base, new):
        raise KptiprofError(
            f"{base.name} and {new.name} hold {len(found)} configurations.",
            "Give the two recordings of one configuration.",
        )
    return compared_profiles(compare(base, new), time, phase, nodes, reach)


def compared_profiles(
    comparison: Comparison,
    time: str,
    phase: str,
    nodes: NodeChoice = EVERY_NODE,
    reach: Reach = _CLIENT_ONLY,
) -> tuple[Profile, Profile]:
    base, new = comparison.base, comparison.new
    if not (comparison.phases and comparison.phases[0].matrix):
        raise KptiprofError(ledger_obstacle(base, new) or "The runs have no timings.")
    if phase != WHOLE_RUN:
        find_phase(comparison.splits, phase)
    ledger = comparison.phase(phase)
    assert ledger
    assert ledger.matrix
    before, after = map(list, ledger.matrix.sides)
    if nodes:
        spans = narrowed_spans(before, nodes), narrowed_spans(after, nodes)
        before, after = prepare_accounts(*spans, is_one_state(comparison.state_changes))
    matching = ledger.matrix.matching
    was = _profile(base, ledger.unit, before, time, phase, nodes, reach, matching)
    now = _profile(new, ledger.unit, after, time, phase, nodes, reach, matching)
    if time == "all" and ledger.unexplained and not (nodes or reach.rpc):
        now.notes.insert(
            0,
            f"This is the time of the traced runs. The plain runs measured "
            f"{duration(ledger.extra, signed=True)} per {ledger.unit} ({phase}), which leaves "
            f"{duration(ledger.unexplained.extra, signed=True)} unexplained.",
        )
    return was, now


def _imported(
    sides: list[Side], time: str, phase: str, nodes: NodeChoice, reach: Reach
) -> list[Profile]:
    if time not in ("all", "cpu") or phase != WHOLE_RUN or nodes or reach != _CLIENT_ONLY:
        raise KptiprofError(
            "An imported profile has no phases, nodes, waiting, helper threads or RPCs.",
            "Leave out --time, --phase, --node, --role, --joined and --rpc.",
        )
    return list(map(imported_profile, weights_of(*sides)))


def imported_profile(own: Weights) -> Profile:
    return Profile(
        title=own.side.label or own.side.name,
        subtitle=f"{own.sampling}, mean of {counted(len(own.runs), 'imported profile')}",
        unit=UNIT,
        stacks=_stacks(own.means),
        notes=profile_notes(own),
        measure=own.sampling.unit,
    )


def _stacks(times: Mapping[Entry, float]) -> dict[frames.Frames, float]:
    stacks: dict[frames.Frames, float] = defaultdict(float)
    for (bucket, path), ns in times.items():
        stacks[(*path, f"[{bucket}]") if bucket in _MARKED else path] += ns
    return dict(stacks)


def has_helpers(accounts: Sequence[WorkloadAccount]) -> bool:
    """Whether there are threads to draw beside the workload's."""
    return all(has_tiers(account) and len(account.threads) for account in accounts)


def _layers(accounts: list[WorkloadAccount]) -> dict[str, str]:
    """Only where a stack of file-system layers was recorded; elsewhere most frames have none."""
    recordings = (account.span.record.recording for account in accounts if has_tiers(account))
    return {name: layer for each in recordings for name, layer in places_of(each).layers.items()}


def _shortened(path: str) -> str:
    """Two of them must fit in a title, and it is their ends that differ."""
    return path if len(path) <= _LONGEST_TITLE else f"…{path[1 - _LONGEST_TITLE :]}"


def _helpers(
    side: Side, accounts: list[WorkloadAccount], tiers: Sequence[str], must_exist: bool
) -> dict[Entry, float]:
    """The time of the threads outside the workload; with `tiers`, of those tiers' alone."""
    if not all(map(has_tiers, accounts)):
        raise KptiprofError(
            f"{side.name} holds only the workload's threads.", "Record with --kernel-threads."
        )
    recording = accounts[0].record.recording
    threads = recording.table("threads").to_pydict()
    known = {tier for _, tier in map(places_of(recording).role, threads["kind"], threads["name"])}
    if must_exist and known.isdisjoint(NETWORK if each == LNET else each for each in tiers):
        raise KptiprofError(
            f"No traced thread has the role {' or '.join(tiers)}.",
            f"The roles here: {listed(sorted(filter(None, known))) or 'none'}.",
        )
    return mean_entries([helper_account(account, tiers) for account in accounts])


def _handlers(
    side: Side, accounts: list[WorkloadAccount], rpc: str, roles: Sequence[str]
) -> list[Account]:
    """Where two roles serve that kind, each has its own root."""
    runs = [open_server_accounts(open_tier_account(each)) for each in accounts if has_tiers(each)]
    merged = []
    for run in runs:
        own = [
            a
            for (role, name), a in run.items()
            if name == rpc.lower() and role in (roles or [role])
        ]
        count, together = sum(each.span.work for each in own), Account()
        for each in own:
            for entry, ns in each.entries.items():
                together.enter(entry, ns * each.span.work / count)
        merged += [together] * bool(own)
    if not merged:
        known = sorted({name for run in runs for _, name in run if name})
        raise KptiprofError(
            f"{side.name} has no handler of the RPC {rpc}.",
            f"It has {listed(known)}." if known else "Record the servers, with --mds and --oss.",
        )
    return merged


def _joined(side: Side, accounts: list[WorkloadAccount], time: str) -> list[Account]:
    if time == "helpers" or not all(len(each.span.record.pool.rows("rpcs")) for each in accounts):
        raise KptiprofError(
            f"{side.name} has no workload with timed RPCs, so there is nothing to join.",
            "Record a command on Lustre or NFS, and its servers with --mds and --oss.",
        )
    return list(map(joined_account, accounts))


def _profile(
    side: Side,
    unit: str,
    accounts: list[WorkloadAccount],
    time: str,
    phase: str,
    nodes: NodeChoice,
    reach: Reach,
    matching: Matching | None = None,
) -> Profile:
    if not accounts:
        raise KptiprofError(f"No usable run in {side.name} traced {nodes.text}.")
    by_thread = nodes.means_threads(accounts[0].span.record.recording)
    if not reach.rpc and (by_thread or not any(len(account.threads) for account in accounts)):
        if time == "wait":
            raise KptiprofError("Of a server, only on-CPU time is drawn.", "Leave out --time.")
        time = "helpers"  # a server has no workload of its own
    lacking = gap_notes([account.span.record.run for account in accounts])
    drawn: Sequence[Account] = accounts
    what = _DESCRIPTIONS[time]
    if reach.rpc:
        drawn, unit = _handlers(side, accounts, reach.rpc, nodes.roles), RPC_UNIT
        what += f" of the handlers of {reach.rpc}"
    elif reach.joined:
        drawn, what = _joined(side, accounts, time), _JOINED
    times = {entry: ns for entry, ns in mean_entries(drawn).items() if entry[0] in TIMES[time]}
    if time == "helpers":
        times = _helpers(side, accounts, nodes.roles, by_thread)
    if matching:
        times, lacking = matching.merge(times), [*lacking, _MATCHED]
    runs = [account.span.record.run for account in accounts]
    only = f"; only {nodes.text}" if nodes else ""
    subject = abridged("; ".join(filter(None, side.commands))) or "What was running"
    return Profile(
        title=side.label or _shortened(side.name),
        subtitle=f"{subject}: {what}, {phase}, mean of "
        f"{counted(len(runs), 'traced run')}, probes taken out{only}",
        unit=unit,
        stacks=_stacks(times),
        layers=_layers(accounts),
        notes=clock_notes(side)
        + missing_notes(side.runs)
        + lacking
        + describe_losses(runs)
        + merged_notes(accounts),
    )
