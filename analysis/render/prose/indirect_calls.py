"""The words for the call sites of thunks."""

from pathlib import PurePosixPath

from kptiprof.analysis.cluster.names import CLIENT, role_title
from kptiprof.analysis.results.indirect_calls import (
    CLIENT_HELPERS,
    OTHER_THREADS,
    STATIC_CALL,
    Conversion,
    IndirectCall,
    IndirectCalls,
)
from kptiprof.analysis.text import duration, first_few, listed, percent, share_text

_MOST_TARGETS = 3
_ROLES = {CLIENT_HELPERS: "client's helpers", OTHER_THREADS: "other threads"}


def threads_title(role: str) -> str:
    return _ROLES.get(role) or role_title(role)


def site_title(row: IndirectCall) -> str:
    """As the kernel's own stack traces spell it, and then its line."""
    words = [
        row.caller + (f"+{row.offset:#x}" if row.offset else ""),
        row.module and f"[{row.module}]",
        "(tail call)" * row.is_tail_call,
        f"at {PurePosixPath(row.source.file).name}:{row.source.number}" if row.source else "",
    ]
    return " ".join(filter(None, words))


def targets_text(row: IndirectCall) -> str:
    return ", ".join(first_few([f"{t.name} {t.share:.0%}" for t in row.targets], _MOST_TARGETS))


def conversion_sentence(row: IndirectCall, change: Conversion, unit: str) -> str:
    share = sum(target.share for target in row.targets[: len(change.targets)])
    form = change.form
    if form == STATIC_CALL:
        form = "That is in another module, so a static call"
    elif len(row.targets) == 1 and row.has_static_calls:
        form += ", or a static call if the pointer is global,"
    ends = f" ({' to '.join(map(duration, change.gain.ci))})" if change.gain.ci else ""
    parts = [f"{percent(change.gain_pct.extra, False)} of the time"] if change.gain_pct else []
    if row.role != CLIENT:
        threads = threads_title(row.role)
        parts.append(f"{percent(change.role_cpu_pct, False)} of the CPU time of the {threads}")
    return (
        f"{site_title(row)} sends {share_text(share)} of its calls to {listed(change.targets)}. "
        f"{form} would remove {duration(change.gain.extra)}{ends} of thunks per {unit}"
        f"{': ' * bool(parts)}{listed(parts)}."
    )


def indirect_call_notes(calls: IndirectCalls) -> list[str]:
    notes = []
    if calls.lacks_sites:
        notes.append(
            "Some of these runs name only the calling function. For offsets, lines and targets, "
            "record again with the libbpf back end."
        )
    if calls.other_builds:
        modules = listed([name or "vmlinux" for name in calls.other_builds])
        notes.append(f"--debuginfo has {modules} from another build, so it gives no lines there.")
    elif any(row.offset for row in calls.rows) and not any(row.source for row in calls.rows):
        notes.append(
            "--debuginfo holds no lines for these modules."
            if calls.was_given_debuginfo
            else "For files and lines, give --debuginfo the vmlinux and modules, or their folder."
        )
    return notes
