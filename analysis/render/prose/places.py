"""Says where the time went: in which buckets, and in which tier."""

from kptiprof.analysis.ledger.levelling import KERNEL_FRAME
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.state.mechanisms import DIFFUSE
from kptiprof.analysis.text import duration, factor_text, percent, share_text
from kptiprof.analysis.verdict.places import Doubt, Location, Place
from kptiprof.analysis.verdict.tiers import TierFinding

PLACES = {
    frames.ENTRY_EXIT: "entering and leaving the kernel",
    frames.THUNKS: "indirect-branch thunks",
    frames.CONTEXT_SWITCH: "context switches",
    frames.FAULTS: "page faults and interrupts",
    frames.KERNEL: "kernel code",
    frames.USER: "user code",
    frames.WAIT: "waiting",
    frames.RUN_QUEUE: "waiting for a CPU",
}
_DOUBTS = {
    Doubt.ONLY_LAUNCHER: "Only the launcher was traced, not its ranks, so there is no telling "
    "where the time went.",
    Doubt.NOT_IN_WALL_TIME: "That does not show in the run's wall time, so the ledger cannot say "
    "where the time went.",
    Doubt.ALL_NOISE: "No part of the time stands out from the noise.",
    Doubt.UNEXPLAINED: "The traced runs do not match the plain ones, so do not rely on that.",
    Doubt.LIKE_THE_REST: "That is about its share of the profile: an even change, or more work, "
    "looks so too.",
}
_PSEUDO_FRAMES = {
    frames.MPI_FRAME: ", most of it spinning in MPI for a slower rank",
    frames.UNSTAFFED_FRAME: ", most of it in start-up and tear-down",
    frames.USER_FRAME: "",
    KERNEL_FRAME: "",
}
_STAGES = {"network": " in transit", "queue": " in its queue", "handling": " to handle"}


def location_sentences(location: Location, sign: int) -> str:
    ledger, doubt = location.ledger, _DOUBTS.get(location.doubt, "") if location.doubt else ""
    if location.doubt in (Doubt.ONLY_LAUNCHER, Doubt.NOT_IN_WALL_TIME):
        return doubt
    sentences = []
    if location.stands_in_for:
        sentences.append(
            f"The phase {location.stands_in_for} has no ledger, so this is the whole run's."
        )
    way, whole = "longer" if sign > 0 else "less", "that" if ledger.traced else "the change"
    if ledger.traced:
        text = f"Each {ledger.unit} takes {duration(abs(ledger.extra))} {way}"
        if (location.is_overstated or location.is_crowded) and not location.of_cpu_time:
            text += f", and {duration(abs(ledger.traced.extra))} {way} in the traced runs"
            whole = "the change in those"
            if location.is_crowded:
                text, whole = f"{text}, which also waited for a CPU", "the rest"
        sentences.append(f"{text}.")
    if location.of_cpu_time:
        sentences.append("The threads take turns, so their waiting follows their CPU time.")
        whole = "the extra CPU time" if sign > 0 else "the CPU time saved"
    if parts := place_parts(location, sign):
        sentences.append(f"Of {whole}, {', and '.join(parts)}.")
    return " ".join(filter(None, [*sentences, doubt]))


def place_parts(location: Location, sign: int) -> list[str]:
    return [_part(location, at, sign) for at in range(len(location.places))]


def _part(location: Location, at: int, sign: int) -> str:
    place, diffuse = location.places[at], location.ledger.diffuse
    if place.name == DIFFUSE and diffuse:
        follows_own_code = at and location.places[0].name in frames.MITIGATED
        return (
            f"{share_text(place.share)} is an even {factor_text(diffuse.factor)} "
            f"{'slowdown' if sign > 0 else 'speed-up'} "
            f"of {'other' if follows_own_code else 'most'} code"
        )
    verb = "went to" if sign > 0 else "was saved in"
    return f"{share_text(place.share)} {verb} {PLACES[place.name]}{_detail(place)}"


def _detail(place: Place) -> str:
    if place.more_syscalls_pct is not None:
        return f", as there are {percent(place.more_syscalls_pct)} syscalls"
    if place.ns_per_syscall is not None:
        return f" ({duration(place.ns_per_syscall)} a syscall)"
    if place.path is None or place.name == frames.CONTEXT_SWITCH:
        return ""
    function, waits_for = place.path.frames[-1], place.path.waits_for
    named = f", most of it {f'for {waits_for} ' * bool(waits_for)}in {function}"
    return _PSEUDO_FRAMES.get(function, named)


def tier_sentence(found: TierFinding, sign: int) -> str:
    subject = found.title if found.title == "LNet" else f"The {found.title}"
    if found.figure == "round_trip":
        subject = f"The round trip to the {found.title}"
    text = f"{subject} accounts for {share_text(found.share)} of the change"
    if found.ns_per_rpc:
        text += f": each {found.rpc} RPC takes {duration(found.ns_per_rpc)} "
        text += ("more" if sign > 0 else "less") + _STAGES.get(found.figure, "")
    elif found.rpc:
        text += f": there are {'more' if sign > 0 else 'fewer'} {found.rpc} RPCs"
    text += f", most of it in {found.function}" * bool(found.function)
    return text + f", waiting for {found.waits_for}" * bool(found.waits_for) + "."
