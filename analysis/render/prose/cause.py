"""Says why a mitigation is named as the cause, or why none is."""

from collections.abc import Iterable

from kptiprof.analysis.stacks.frames import ENTRY_EXIT
from kptiprof.analysis.state.changes import StateChange, changed_mechanisms, changed_nodes
from kptiprof.analysis.state.fleet_changes import HOST
from kptiprof.analysis.state.names import brief, names_of
from kptiprof.analysis.text import capitalised, listed, number
from kptiprof.analysis.verdict.cause import Cause, Reason
from kptiprof.analysis.verdict.model import Verdict
from kptiprof.analysis.verdict.places import MOST

_SWEEP = "`kptiprof sweep`"
# The state of a sweep that turns on each mechanism alone.
_PRESETS = {key: key for key in ("pti", "retpoline", "ibrs", "eibrs", "verw", "ssbd", "ibpb")}
_PRESETS["srso-safe-ret"] = "safe-ret"
_UNRECORDED = "Something that was not recorded, such as other load"


def placed_names(keys: Iterable[str], nodes: str) -> str:
    """Such as `KPTI on oss[1-8]`."""
    return names_of(keys) + f" on {brief(nodes)}" * bool(nodes)


def changed_names(changes: list[StateChange]) -> str:
    return placed_names(changed_mechanisms(changes), changed_nodes(changes))


def cause_clause(verdict: Verdict) -> str:
    """What the first sentence says of the cause, after the figure."""
    cause = verdict.cause
    if cause and cause.is_named:
        what = placed_names(cause.suspects, cause.nodes)
        is_gain = verdict.sign < 0
        return f"{', probably' * cause.only_likely} because of {'the change in ' * is_gain}{what}"
    if cause and cause.reason in (Reason.NONE_DIFFERS, Reason.FASTER_WITH_IT):
        return ", and no mitigation is to blame"
    return ", and the cause is not certain"


def cause_sentences(cause: Cause, changes: list[StateChange]) -> str:
    what, others = placed_names(cause.suspects, cause.nodes), listed(cause.others)
    unrelated = listed([f"the {name}" for name in cause.others])
    is_placed = bool(cause.seen and cause.seen.places)
    match cause.reason:
        case Reason.UNRECORDED:
            return "The mitigation state was not recorded."
        case Reason.UNREPORTED:
            return "The kernel does not report its mitigations, so none can be ruled out."
        case Reason.MIXED_SIDE:
            return (
                f"The runs in {cause.mixed_side} differ among themselves in {others}. Give each "
                "state a folder of its own."
            )
        case Reason.NONE_DIFFERS:
            return f"No mitigation differs{f'; what differs is {unrelated}' * bool(others)}."
        case Reason.FASTER_WITH_IT:
            return f"The side with {changed_names(changes)} is the faster one."
        case Reason.NOT_ON_THOSE_NODES:
            doubt = "the time did not go there" if is_placed else "no ledger confirms it"
            return f"All that was added is {what}, but {doubt}. {_UNRECORDED}, may be the cause."
        case Reason.SERVERS_DO_NOT_CROSS:
            return (
                f"The servers gained {what}, but that is paid on entering and leaving the kernel, "
                "which their own threads never do. Other load or the reboot may be the cause."
            )
        case Reason.NO_SERVER_TIME:
            has_tier = cause.seen and cause.seen.tier
            doubt = (
                "the network may have slowed instead" if has_tier else "no timed RPC confirms it"
            )
            return f"That fits {what}, but {doubt}."
        case Reason.CONFOUNDED:
            return (
                f"The cause may be {what}, but {unrelated} changed too. {_SWEEP} changes one "
                "thing at a time."
            )
        case Reason.OTHER_WORK:
            return f"{capitalised(what)} changed, but so did the work: {_other_work(cause)}."
        case Reason.LIKE_DRIFT:
            return (
                f"That fits {what}, but other load or a lower clock would look the same. To rule "
                f"those out, let the states take turns, as {_SWEEP} does."
            )
        case Reason.SMALLER_PART:
            return (
                f"The only mitigation added is {what}, and the smaller part is where its cost "
                "lands. The larger may be its indirect cost, or something that was not recorded."
            )
        case Reason.UNUSUAL_PLACE:
            doubt = "its cost does not usually land there" if is_placed else "no ledger confirms it"
            return (
                f"The only mitigation added is {what}, but {doubt}. {_UNRECORDED} or a server's "
                "state, may be the cause."
            )
        case Reason.EACH_IN_ITS_PLACE:
            return (
                f"Those are the places of {what}, in that order.{_separating_sweep(cause.suspects)}"
            )
        case Reason.SAME_PLACE:
            return (
                f"{capitalised(what)} changed together, and their costs look alike."
                f"{_separating_sweep(cause.suspects)}"
            )
        case Reason.UNRECOGNISED:
            return f"That may be {what}; see what differs, below."
        case Reason.LAGGING_NODES | Reason.SLOWER_TIER:
            where = (
                "the nodes that lag" if cause.reason is Reason.LAGGING_NODES else "those servers"
            )
            rest = ", and nothing else there explains it" * cause.is_named
            return f"What changed on {where} is {what}{rest}."
        case Reason.OWN_THUNKS:
            shares = cause.seen.thunks if cause.seen else {}
            parts = [f"{shares[key]:.0%} those of {names_of([key])}" for key in cause.suspects]
            return f"Of the thunks that were sampled, {listed(parts).replace('% ', '% are ', 1)}."
        case Reason.BY_COUNTERS:
            return f"Of what differs, only {what} is known to cause the misses that grew."
        case Reason.BY_TURNS:
            return (
                f"The two sides ran at once, by turns, and differ in nothing but {what}, which can "
                "slow any code."
            )
        case Reason.ITS_PLACE:
            return _in_its_place(cause, what, any(each.name == HOST for each in changes))


def _other_work(cause: Cause) -> str:
    work = cause.seen.other_work if cause.seen else None
    if not work:
        return ""
    return f"{work.name} went from {number(work.base)} to {number(work.new)} for each unit of it"


def _separating_sweep(keys: list[str]) -> str:
    """Only where a sweep has a state for each of them."""
    presets = [_PRESETS.get(key) for key in keys]
    if None in presets:
        return ""
    states = ",".join(["off", *filter(None, presets)])
    return f" `kptiprof sweep --states {states}` would give each one's own cost."


def _in_its_place(cause: Cause, what: str, on_another_host: bool) -> str:
    rest = f"nothing else differs{' but the host' * on_another_host}"
    if cause.others:
        rest = f"although {listed(cause.others)} changed too, that would not show there"
    text = f"That is where the cost of {what} lands, and {rest}."
    if cause.seen and cause.seen.spills_over and cause.seen.shares.get(ENTRY_EXIT, 0) < MOST:
        text += " Other code slows with it too."
    if cause.companions:
        text += (
            f" {capitalised(names_of(cause.companions))} came with it, and are part of that cost."
        )
    if cause.seen and cause.seen.may_be_drift:
        text += " Other load can shift time so too. To rule that out, let the states take turns."
    return text
