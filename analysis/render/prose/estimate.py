"""An estimate's answer, what it cannot see, and what to doubt in it."""

from collections.abc import Iterator

from kptiprof.analysis.cluster.names import role_title
from kptiprof.analysis.render.prose.caveats import account_notes, side_notes
from kptiprof.analysis.render.prose.clocks import clock_notes, clock_remark
from kptiprof.analysis.render.prose.servers import with_article
from kptiprof.analysis.results.estimate.bounds import Estimate
from kptiprof.analysis.results.estimate.likely import ASSUMED
from kptiprof.analysis.results.estimate.places import UNBOUNDED, NoExcess, lands_in
from kptiprof.analysis.results.estimate.prediction import Prediction
from kptiprof.analysis.stacks.frames import ENTRY_EXIT
from kptiprof.analysis.state.mechanisms import MECHANISMS
from kptiprof.analysis.state.names import names_of
from kptiprof.analysis.text import duration, percent

_WIDE = 3.0
_NO_EXCESS = {
    NoExcess.OTHER_ARCHITECTURE: "the limit on a bare syscall is known only for x86-64",
    NoExcess.NO_CALIBRATION: "the recording has no calibration",
    NoExcess.NOHZ_FULL: "nohz_full slows each crossing too",
    NoExcess.XEN: "Xen can slow each crossing too",
    NoExcess.UNKNOWN_MITIGATIONS: "it is not known which mitigations act on a crossing",
}


def share_range(*ends: float) -> str:
    return " to ".join(percent(end, signed=False) for end in ends)


def estimate_sentences(estimate: Estimate, prediction: Prediction | None) -> tuple[str, str]:
    """The answer, and what goes with it."""
    answer, more = _on_clients(estimate, prediction)
    servers = estimate.servers
    if not (servers and any(each.mechanisms for each in servers.roles)):
        return answer, more
    dearest = max(servers.roles, key=lambda each: each.upper_pct)
    text = (
        f"On the servers they probably take {share_range(dearest.lower_pct, dearest.upper_pct)} of "
        f"the CPU time of {with_article(role_title(dearest.role))}"
    )
    if servers.loss_pct:
        text += f", and cost this workload {share_range(*servers.loss_pct)} of its throughput"
    if not estimate.mechanisms:
        return f"{text.replace(' they ', ' the mitigations ', 1)}.", "The clients run none."
    return f"{answer} {text}.", more


def _on_clients(estimate: Estimate, prediction: Prediction | None) -> tuple[str, str]:
    subject, total = estimate.subject, estimate.total
    if not estimate.mechanisms:
        return "No mitigation that a recording can bound was running.", ""
    low, high = share_range(total.lower_pct), share_range(total.upper_pct)
    text = (
        f"That is {duration(total.lower_ns)} to {duration(total.upper_ns)} of the "
        f"{duration(subject.time_ns)} per {subject.unit}."
    )
    if prediction:
        text += f" From the sweep, the prediction for {names_of(prediction.mechanisms)} is "
        text += f"{share_range(prediction.loss_pct)}, or {duration(prediction.extra_ns)}"
        if prediction.interval_pct:
            text += f" (interval {share_range(*prediction.interval_pct)})"
        text += "." if prediction.swept.significant else ", but the sweep's cost may be only noise."
    elif total.upper_ns > _WIDE * total.lower_ns:
        text += " One recording cannot narrow that, and a sweep can."
    text = f"{text} {clock_remark(subject.host)}".rstrip()
    return f"The mitigations probably take between {low} and {high} of this workload's time.", text


def estimate_notes(estimate: Estimate, prediction: Prediction | None) -> Iterator[str]:
    subject = estimate.subject
    yield from clock_notes(subject.host)
    if reason := estimate.no_excess_because:
        yield f"The lower end ignores how slow a syscall is, as {_NO_EXCESS[reason]}."
    if subject.hides_cpu_time:
        yield (
            f"The workload waits for {subject.slack_share:.0%} of its time. Saved CPU time "
            "might only become more waiting, so `at least` is zero."
        )
    if len(subject.accounts) < 3 or not subject.side.plain:
        yield "With so few runs, the figures do not allow for noise. Record with --repeat 5."
    yield from account_notes(subject.accounts) + side_notes(subject.side)
    sharing = [each.key for each in estimate.mechanisms if lands_in(each.key, ENTRY_EXIT)]
    if estimate.total.floor_ns > sum(each.floor_ns for each in estimate.mechanisms):
        yield (
            f"The least cost is paid on entering and leaving the kernel, by {names_of(sharing)} "
            "together. Only a sweep can divide it."
        )
    if estimate.cpu_lower_ns > estimate.total.floor_ns:
        yield (
            f"They still take at least {duration(estimate.cpu_lower_ns)} of CPU time per "
            f"{subject.unit} in a working thread."
        )
    if prediction and prediction.not_covered:
        yield (
            f"The prediction leaves out {names_of(prediction.not_covered)}, which the sweep's "
            f"baseline, {prediction.baseline}, has too."
        )


def unseen_costs(estimate: Estimate) -> Iterator[str]:
    host, bounded = estimate.subject.host, {each.key for each in estimate.mechanisms}
    running = [key for key in MECHANISMS if key in bounded]
    if diffuse := names_of(key for key in running if lands_in(key, "diffuse")):
        yield (
            f"Diffuse costs, of {diffuse}: slowed code looks like any other, so `at most` "
            "counts all the code that can be slowed, and `at least` none."
        )
    if assumed := names_of(key for key in running if key in ASSUMED):
        yield f"The cost of {assumed} on this CPU: the likely range assumes a usual one."
    if unsampled := names_of(key for key in running if not MECHANISMS[key].sampled):
        yield f"{unsampled} is unmeasured: its time is sampled in the code around it."
    inside = names_of(sorted(host.active & UNBOUNDED))
    yield (
        f"Microcode{f' (here {inside})' if inside else ''}, and SMT where it was turned off: "
        "outside these figures."
    )
    yield (
        f"{'Helper threads' if estimate.servers else 'Servers, helper threads'} and a hypervisor: "
        "what their mitigations cost is waiting here, and is outside these figures."
        f"{'' if estimate.servers else ' Record the servers too, with --mds and --oss.'}"
    )
    if host.unrecognised:
        yield f"Whatever is behind the unrecognised text in {', '.join(host.unrecognised)}."
