"""Turns accounts into the weighted stacks that flame graphs are drawn from."""

from collections import defaultdict
from collections.abc import Sequence

from kptiprof.analysis.cluster.accounts import has_tiers
from kptiprof.analysis.cluster.cpu import helper_stacks
from kptiprof.analysis.ledger.accounts import Account
from kptiprof.analysis.ledger.compare import prepare_accounts
from kptiprof.analysis.ledger.profiles import is_profile, weights_of
from kptiprof.analysis.ledger.selection import EVERY_NODE, NodeChoice, narrowed_spans
from kptiprof.analysis.render.flame import Profile
from kptiprof.analysis.render.prose.caveats import EMULATED, ledger_obstacle, merged_notes
from kptiprof.analysis.render.prose.losses import describe_losses
from kptiprof.analysis.render.prose.nodes import missing_notes
from kptiprof.analysis.render.prose.phases import find_phase
from kptiprof.analysis.results.comparison import Comparison, compare
from kptiprof.analysis.results.overview import accounts_of, mean_entries, phase_accounts
from kptiprof.analysis.runs.configurations import find_configurations
from kptiprof.analysis.runs.differences import is_one_state
from kptiprof.analysis.runs.gaps import gap_notes
from kptiprof.analysis.runs.phases.split import split_sides
from kptiprof.analysis.runs.sides import Side
from kptiprof.analysis.runs.spans import WHOLE_RUN
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.places import places_of
from kptiprof.analysis.text import counted, listed
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.recording.archive import Recording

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
_LONGEST_TITLE = 36
_MARKED = (frames.THUNKS, frames.WAIT, frames.RUN_QUEUE)


def single_profile(
    side: Side, time: str, phase: str = WHOLE_RUN, nodes: NodeChoice = EVERY_NODE
) -> Profile:
    if is_profile(side):
        return _imported([side], time, phase, nodes)[0]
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
    return _profile(side, unit, accounts, time, phase, nodes)


def paired_profiles(
    base: Side, new: Side, time: str, phase: str = WHOLE_RUN, nodes: NodeChoice = EVERY_NODE
) -> tuple[Profile, Profile]:
    """From the accounts that `diff` uses, so that the two agree."""
    if is_profile(base) or is_profile(new):
        was, now = _imported([base, new], time, phase, nodes)
        return was, now
    if found := find_configurations(base, new):
        raise KptiprofError(
            f"{base.name} and {new.name} hold {len(found)} configurations.",
            "Give the two recordings of one configuration.",
        )
    return compared_profiles(compare(base, new), time, phase, nodes)


def compared_profiles(
    comparison: Comparison, time: str, phase: str, nodes: NodeChoice = EVERY_NODE
) -> tuple[Profile, Profile]:
    base, new = comparison.base, comparison.new
    if WHOLE_RUN not in comparison.matrices:
        raise KptiprofError(ledger_obstacle(base, new) or "The runs have no timings.")
    unit = comparison.phases[0].unit
    if phase != WHOLE_RUN:
        unit = find_phase(list(comparison.splits.values()), phase).unit
    before, after = map(list, comparison.matrices[phase].accounts)
    if nodes:
        spans = narrowed_spans(before, nodes), narrowed_spans(after, nodes)
        before, after = prepare_accounts(*spans, is_one_state(comparison.state_changes))
    return (
        _profile(base, unit, before, time, phase, nodes),
        _profile(new, unit, after, time, phase, nodes),
    )


def _imported(sides: list[Side], time: str, phase: str, nodes: NodeChoice) -> list[Profile]:
    if time not in ("all", "cpu") or phase != WHOLE_RUN or nodes:
        raise KptiprofError(
            "An imported profile has no phases, nodes, waiting or helper threads.",
            "Leave out --time, --phase, --node and --role.",
        )
    return [weights.flame() for weights in weights_of(*sides)]


def has_helpers(accounts: Sequence[Account]) -> bool:
    """Whether there are threads to draw beside the workload's."""
    return all(has_tiers(account) and len(account.threads) for account in accounts)


def _layers(accounts: list[Account]) -> dict[str, str]:
    """Only where a stack of file-system layers was recorded; elsewhere most frames have none."""
    recordings = (account.span.record.recording for account in accounts if has_tiers(account))
    return {name: layer for each in recordings for name, layer in places_of(each).layers.items()}


def _shortened(path: str) -> str:
    """Two of them must fit in a title, and it is their ends that differ."""
    return path if len(path) <= _LONGEST_TITLE else f"…{path[1 - _LONGEST_TITLE :]}"


def _threads_of(recording: Recording, tiers: Sequence[str]) -> set[str]:
    """The names under which the threads that work for these tiers alone are drawn."""
    threads = recording.table("threads").to_pydict()
    roles = set(map(places_of(recording).role, threads["kind"], threads["name"]))
    if found := {name for name, tier in roles if tier in tiers}:
        return found
    known = listed(sorted({tier for _, tier in roles if tier})) or "none"
    raise KptiprofError(
        f"No traced thread has the role {' or '.join(tiers)}.", f"The roles here: {known}."
    )


def _helpers(
    side: Side, accounts: list[Account], tiers: Sequence[str]
) -> dict[frames.Frames, float]:
    """The stacks of the threads outside the workload; with `tiers`, of those tiers' alone."""
    stacks: dict[frames.Frames, float] = defaultdict(float)
    for account in accounts:
        if not has_tiers(account):
            raise KptiprofError(
                f"{side.name} holds only the workload's threads.", "Record with --kernel-threads."
            )
        recording = account.span.record.recording
        wanted = _threads_of(recording, tiers) if tiers else None
        for path, ns in helper_stacks(account.span, places_of(recording)).items():
            if wanted is None or path[0] in wanted:
                stacks[path] += ns / len(accounts)
    return stacks


def _profile(
    side: Side, unit: str, accounts: list[Account], time: str, phase: str, nodes: NodeChoice
) -> Profile:
    if not accounts:
        raise KptiprofError(f"No usable run in {side.name} traced {nodes.text}.")
    by_thread = nodes.means_threads(accounts[0].span.record.recording)
    if by_thread or not any(len(account.threads) for account in accounts):
        if time == "wait":
            raise KptiprofError("Of a server, only on-CPU time is drawn.", "Leave out --time.")
        time = "helpers"  # a server has no workload of its own
    lacking = gap_notes([account.span.record.run for account in accounts])
    stacks: dict[frames.Frames, float] = defaultdict(float)
    if time == "helpers":
        stacks |= _helpers(side, accounts, nodes.roles if by_thread else ())
    for (bucket, path), ns in mean_entries(accounts).items():
        if bucket in TIMES[time]:
            stacks[(*path, f"[{bucket}]") if bucket in _MARKED else path] += ns
    runs = [account.span.record.run for account in accounts]
    only = f"; only {nodes.text}" if nodes else ""
    subject = "; ".join(filter(None, side.commands)) or "What was running"
    return Profile(
        title=side.label or _shortened(side.name),
        subtitle=f"{subject}: {_DESCRIPTIONS[time]}, {phase}, mean of "
        f"{counted(len(runs), 'traced run')}, probes taken out{only}",
        unit=unit,
        stacks=dict(stacks),
        layers=_layers(accounts),
        notes=[EMULATED] * side.emulated
        + missing_notes(side.runs)
        + lacking
        + describe_losses(runs)
        + merged_notes(accounts),
    )
