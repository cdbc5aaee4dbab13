"""Advice in words: what to do, what that gives up, and how to check it."""

from collections.abc import Sequence

from kptiprof.analysis.cluster.names import CLIENT
from kptiprof.analysis.render.prose.commands import (
    record_command,
    state_option,
    sweep_command,
)
from kptiprof.analysis.render.prose.indirect_calls import site_title, threads_title
from kptiprof.analysis.results.advice import levers
from kptiprof.analysis.results.advice.model import Advice, DirectCall, FewerCalls, Gain, Setting
from kptiprof.analysis.results.indirect_calls import STATIC_CALL
from kptiprof.analysis.state.names import brief, names_of
from kptiprof.analysis.text import capitalised, listed, percent, quantity

_MOST_FRAMES = 3
_ADVISED = "advised.kprof"
_READS_KERNEL = "read the kernel's memory"
_READS_ANY = "read the memory of the kernel or of other programs"
_SAMPLES = "sample data that the kernel or other programs have just used"
# A vulnerability file -> its flaw, and what code on the node can do through it.
_FLAWS = {
    "meltdown": ("Meltdown", _READS_KERNEL),
    "spectre_v1": ("Spectre v1", _READS_KERNEL),
    "spectre_v2": ("Spectre v2", _READS_ANY),
    "retbleed": ("Retbleed", _READS_KERNEL),
    "spec_rstack_overflow": ("SRSO", _READS_KERNEL),
    "indirect_target_selection": ("ITS", _READS_KERNEL),
    "spec_store_bypass": ("Spectre v4", "read beyond its sandbox"),
    "mds": ("the MDS flaw", _SAMPLES),
    "tsx_async_abort": ("TAA", _SAMPLES),
    "mmio_stale_data": ("MMIO stale data", _SAMPLES),
    "reg_file_data_sampling": ("RFDS", _SAMPLES),
    "tsa": ("TSA", _SAMPLES),
    "gather_data_sampling": ("Downfall", _SAMPLES),
    "srbds": ("SRBDS", "read other programs' random numbers"),
}
_DECISION = "That is the site's decision, for nodes that run no untrusted code."
# What is less certain with these than with the form that they replace.
_WEAKER = {
    "call-depth": "Call depth tracking makes Retbleed impractical, but does not rule it out as "
    "IBRS does.",
    "eibrs": "Enhanced IBRS guards against Spectre v2 too, but leaves BHI to the kernel's other "
    "defences.",
    "retbleed-unret": "The return thunk guards the kernel's returns, where IBPB clears all "
    "predictions.",
    "srso-safe-ret": "Safe RET guards the kernel's returns, where IBPB clears all predictions.",
    "retpoline": "Retpolines guard only code that was built with them, so every module must be.",
}


def action(advice: Advice) -> str:
    match advice:
        case Setting():
            return _setting(advice)
        case FewerCalls(syscall=name, request_bytes=None):
            return f"Make half as many {name} calls{_at(advice.frames)}, by keeping their answers."
        case FewerCalls(syscall=name, request_bytes=float(size), factor=factor):
            return (
                f"Make the {name} requests{_at(advice.frames)} {factor} times as large: "
                f"{_size(size * factor)} in place of {_size(size)}."
            )
        case DirectCall(site=site, conversion=conversion):
            where = f" ({threads_title(site.role)})" * (site.role != CLIENT)
            form = "a " * (conversion.form == STATIC_CALL) + conversion.form
            targets = listed(conversion.targets)
            return f"Call {targets} directly from {site_title(site)}{where}, with {form}."
    raise AssertionError(advice.kind)


def _at(site: Sequence[str]) -> str:
    return f" in {' > '.join(site[-_MOST_FRAMES:])}" if site else ""


def _size(size: float) -> str:
    number, unit = quantity(round(size), "B").split()
    return f"{float(number.replace(',', '')):g} {unit}"


def _setting(advice: Setting) -> str:
    lever, what = advice.lever, names_of(advice.lever.mechanisms)
    where = f" on {brief(advice.nodes)}" * bool(advice.nodes)
    boot = " and ".join(
        f"{word} `{' '.join(own)}`"
        for word, own in (("with", lever.parameters), ("without", lever.removes))
        if own
    ).replace(" and without", " in place of")
    if lever.kind == levers.PCID:
        how = f"boot {boot}" if boot else "give the virtual machine a CPU model that has it"
        return f"Turn PCID on{where}, so that KPTI keeps the TLB: {how}."
    if lever.kind == levers.CHEAPER_FORM:
        return f"Use {names_of(lever.instead)} in place of {what}{where}: boot {boot}."
    if lever.kind == levers.PER_TASK and boot:
        return f"Keep {what}{where} for the programs that ask for it: boot {boot}."
    if lever.kind == levers.PER_TASK:
        return f"Run the job without asking for {what}."
    return f"Turn {what} off{where}: boot {boot}."


def security(advice: Advice) -> str | None:
    """What following it gives up."""
    if not isinstance(advice, Setting) or advice.kind == levers.PCID:
        return None
    lever, texts = advice.lever, advice.host.vulnerabilities
    if lever.kind == levers.CHEAPER_FORM:
        return next((_WEAKER[key] for key in _WEAKER if key in lever.instead), None)
    flaws = [_FLAWS[name] for name in lever.flaws if texts.get(name) != "Not affected"]
    names = listed([name for name, _ in flaws])
    if not flaws:
        return (
            f"This CPU is not affected by {listed([_FLAWS[name][0] for name in lever.flaws])}, so "
            "only a second line of defence goes."
        )
    if lever.kind == levers.PER_TASK:
        who = "programs that do not ask are" if lever.parameters else "the job is"
        return f"{capitalised(who)} then open to {names}. {_DECISION}"
    harms = dict.fromkeys(harm for _, harm in flaws)
    harm = listed([each for each in harms if each != _READS_KERNEL or _READS_ANY not in harms])
    return f"Through {names}, code on the node could then {harm}. {_DECISION}"


def confirmation(advice: Advice) -> list[list[str]]:
    """The commands that measure the gain."""
    side = advice.side
    if isinstance(advice, Setting) and (advice.lever.parameters or advice.lever.removes):
        now = levers.booted_with(advice.host)
        then = [word for word in now if word not in advice.lever.removes]
        states = state_option("now", now) + state_option(
            "advised", [*then, *advice.lever.parameters]
        )
        return [sweep_command(side, states, advice.host, advice.roles)]
    if isinstance(advice, Setting) and advice.kind == levers.PER_TASK:
        preset = "ssbd" if "ssbd" in advice.lever.mechanisms else "ibpb"
        return [sweep_command(side, ["--states", f"{preset},off"], advice.host, ())]
    return [record_command(side, _ADVISED), ["kptiprof", "diff", side.name, _ADVISED]]


def gain_text(gain: Gain) -> str:
    ends = " to ".join(percent(end, signed=False) for end in gain.ci or ())
    basis = "measured" if gain.is_measured else "estimated"
    return f"{percent(gain.pct, signed=False)} of the time ({basis}, {ends or 'from too few runs'})"
