"""Says what grew against the rest of its run."""

from collections.abc import Sequence

from kptiprof.analysis.cluster.names import LNET, role_title
from kptiprof.analysis.ledger.findings import Finding
from kptiprof.analysis.render.prose.places import PLACES
from kptiprof.analysis.stacks import frames
from kptiprof.analysis.text import duration, first_few, listed, percent

_MOST_NAMED = 3
_NOTABLE_STRETCH = 1.1


def subject(finding: Finding) -> str:
    """Such as `time in __seccomp_filter`."""
    if finding.role:
        where = "in" if finding.role == LNET else "on the"
        return f"{_activity(finding)} {where} {role_title(finding.role)}"
    return _activity(finding) + f" by the thread {finding.frames[0]}" * finding.in_helper


def _activity(finding: Finding) -> str:
    function = finding.frames[-1] if len(finding.frames) > 1 else ""
    if finding.waits_for:
        return f"waiting for {finding.waits_for}"
    if finding.bucket in frames.MITIGATED or not function or function.startswith("["):
        place = PLACES[finding.bucket]
        return place if place.startswith(("waiting", "entering")) else f"time in {place}"
    return f"{'waiting' if finding.bucket == frames.WAIT else 'time'} in {function}"


def finding_clause(finding: Finding) -> str:
    verb = "grew" if finding.extra > 0 else "shrank"
    return f"{subject(finding)} {verb} by {percent(abs(finding.cost_pct), signed=False)} of the run"


def findings_sentence(findings: Sequence[Finding], unit: str) -> str:
    parts = [
        f"{subject(each)} ({duration(each.extra, signed=True)} per {unit}, "
        f"{percent(abs(each.cost_pct), signed=False)} of the run)"
        for each in findings
        if not (each.behind or (each.is_echo and findings[0].role))
    ]
    verb = "grew" if findings[0].extra > 0 else "shrank"
    how = "against the rest of the run" if all(each.is_relative for each in findings) else "most"
    text = f"What {verb} {how} is {listed(first_few(parts, _MOST_NAMED))}."
    if any(each.stretch > _NOTABLE_STRETCH for each in findings):
        text = f"{text[:-1]}, counting the threads that queue behind it."
    echoes = [subject(each) for each in findings if each.behind]
    return text + "".join(f" The workload feels that as {each}." for each in echoes[:1])


def size_sentence(finding: Finding, unit: str) -> str:
    """For one that the headline has named already."""
    ends = " to ".join(duration(end) for end in sorted(map(abs, finding.ci or ())))
    callers = " > ".join(finding.frames[:-1][:2])
    return (
        f"That is {duration(abs(finding.extra))} per {unit} (95% interval {ends})"
        f"{f', under {callers}' * (len(finding.frames) > 2)}, against the rest of each run."
    )
