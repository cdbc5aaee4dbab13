"""`kptiprof sweep`: one workload in several mitigation states, and the cost of each."""

import os
import random
import re
import shlex
import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import msgspec

from kptiprof.analysis.results.sweep.checks import RoundInspector, promised
from kptiprof.analysis.state import Status, interpret
from kptiprof.analysis.text import printable
from kptiprof.cli.cluster_options import ClusterOptions, cluster_options, named_roles
from kptiprof.cli.exports import Exports, export_options
from kptiprof.cli.given import OUTPUT_OPTIONS, allow_only, given_options
from kptiprof.cli.output import tell
from kptiprof.cli.redaction import redact_option
from kptiprof.cli.sweep_results import show_sweep
from kptiprof.cli.switching import SwitchOptions, switch_options
from kptiprof.cli.until import precision_of, report_precision, until_options
from kptiprof.cli.workload_options import WorkloadOptions, workload_options
from kptiprof.tracer.backends.choice import check_tracing
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.guests import SERIES, Guest, check_guest, fetched_kernel
from kptiprof.tracer.guests.qemu import choose_accelerator
from kptiprof.tracer.recording.sweep_folder import Mode, State, Sweep
from kptiprof.tracer.session.runs import Plan
from kptiprof.tracer.sweep import states as presets
from kptiprof.tracer.sweep.cluster import ClusterSwitcher
from kptiprof.tracer.sweep.folder import open_sweep
from kptiprof.tracer.sweep.guest import EMULATED_FREQUENCY_HZ
from kptiprof.tracer.sweep.machine import booted_parameters, loaded_microcode
from kptiprof.tracer.sweep.process import signals_as_errors
from kptiprof.tracer.sweep.rounds import Rounds
from kptiprof.tracer.sweep.switchers import (
    AlternatingSwitcher,
    GuestSwitcher,
    RebootSwitcher,
    StateSwitcher,
    guest_in,
)
from kptiprof.tracer.system.bundled import WORKLOAD
from kptiprof.tracer.system.host import read_snapshot
from kptiprof.tracer.system.workload import TASK_MITIGATIONS, resolve_command

EXIT_NEEDS_REBOOT = os.EX_TEMPFAIL
# Rounds, and pairs of runs in each. A boot is dear, so it is given more runs.
_DEFAULT_SIZE = {"task": (8, 1), "guest": (4, 2), "machine": (3, 3), "cluster": (3, 3)}
_COUNT = click.IntRange(min=1)


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("-o", "--output", type=Path, metavar="DIR", help="[default: sweep-PROGRAM]")
@click.option(
    "--states",
    default="",
    metavar="A,B,...",
    help=f"Presets, the baseline first: off, {', '.join(presets.PRESETS)}, default; or A+B.",
)
@click.option(
    "--state",
    "custom",
    multiple=True,
    metavar="NAME=WORDS",
    help="A state of your own: boot parameters, presets, microcode:REVISION, kernel:FILE.",
)
@click.option(
    "--workload",
    "named",
    multiple=True,
    metavar="NAME=COMMAND",
    help="In place of one COMMAND: run each of these in every round, and give one table.",
)
@click.option("--rounds", type=_COUNT, metavar="N", help="[default: 8; guests 4; reboots 3]")
@click.option(
    "--repeat",
    type=_COUNT,
    metavar="N",
    help="Pairs of a plain and a traced run in each round. [default: 1; guests 2; reboots 3]",
)
@click.option(
    "--warm-up",
    type=click.IntRange(min=0),
    metavar="N",
    help="Unrecorded runs at the start and after each boot. [default: 0; guests, clusters 1]",
)
@click.option(
    "--alternate/--no-alternate",
    default=None,
    help="Per task: start every state's plain run at once, and let them take 5 ms turns. "
    "[default: for kptiprof-workload]",
)
@click.option("--vm", metavar="KERNEL", help=f"Boot guests on this image, or {', '.join(SERIES)}.")
@click.option("--vm-modules", type=Path, metavar="DIR", help="Kernel modules for the guests.")
@click.option("--vm-setup", type=Path, metavar="SCRIPT", help="Run this as root after each boot.")
@click.option("--vm-share", type=Path, multiple=True, metavar="DIR", help="Let guests write here.")
@click.option(
    "--vm-cpu-model", metavar="MODEL", help="QEMU's -cpu. [default: host; emulated Nehalem]"
)
@click.option(
    "--vm-clock",
    type=click.Choice(["real", "instructions"]),
    help="`instructions` is free of noise, and counts a nanosecond for each. [default: real]",
)
@click.option("--vm-cpus", type=_COUNT, metavar="N", help="[default: 2; instruction clock 1]")
@click.option("--vm-memory", type=_COUNT, metavar="MIB", help="[default: 2048]")
@click.option(
    "--vm-disk",
    type=_COUNT,
    multiple=True,
    metavar="MIB",
    help="Add a blank disk: /dev/vda and on.",
)
@click.option("--vm-timeout", type=_COUNT, metavar="SECONDS", help="For a boot. [default: 3600]")
@cluster_options
@switch_options
@click.option("--show", type=Path, metavar="DIR", help="Show this sweep, and run nothing.")
@until_options
@redact_option
@export_options
@workload_options
def command(
    output: Path | None,
    states: str,
    custom: tuple[str, ...],
    named: tuple[str, ...],
    rounds: int | None,
    repeat: int | None,
    warm_up: int | None,
    alternate: bool | None,
    cluster: ClusterOptions,
    switching: SwitchOptions,
    show: Path | None,
    until: float | None,
    time_limit: float | None,
    redact: bool,
    exports: Exports,
    workload: WorkloadOptions,
    **vm_options: Any,
) -> int:
    """Run COMMAND in several mitigation states, interleaved, and print what each one costs.

    The same command line carries on after an interruption or a reboot. Exits with 75 when the
    machine must reboot first, and with 3 if a state did not take effect.

    \b
    Examples:
      kptiprof sweep -- ior -w -r -t 4k                    per task: SSBD and IBPB
      kptiprof sweep --vm 6.1 -- kptiprof-workload stat    in guests
      kptiprof sweep --states off,pti,default -- mdtest    here, by reboots
      kptiprof sweep --states off,retpoline --mds mds1 --switch mds -- mdtest
    """
    exports.check()
    if show:
        if workload.argv:
            raise click.UsageError("--show takes a folder, and no command.")
        allow_only("--show", "--redact", *OUTPUT_OPTIONS)
        return show_sweep(show, exports, redact)

    if named and (workload.argv or until or alternate):
        raise click.UsageError("--workload goes without a COMMAND, --until and --alternate.")
    commands = presets.read_workloads(named) or {"": workload.argv}
    workload = replace(workload, argv=next(iter(commands.values())))
    plan = workload.plan(repeat=repeat, mitigate=(), label="")
    guest, precision = _guest(**vm_options), precision_of(until, time_limit)
    if any(named_roles(vars(cluster)).values()) or switching.switch:
        if guest:
            raise click.UsageError("Give --vm or a cluster's nodes, not both.")
        plan = cluster.added_to(plan, workload)
    switched, reboot_command = switching.nodes_in(plan.cluster), switching.reboot_command
    mode, wanted = _choose_states(states, custom, guest, reboot_command, switched)
    usual_rounds, usual_repeat = _DEFAULT_SIZE[mode]
    plan = _checked(replace(plan, repeat=repeat or usual_repeat), guest, wanted, commands.values())
    plans = {name: replace(plan, command=words) for name, words in commands.items()}
    alternate = not named and _alternates(alternate, mode, plan)
    name = "workloads" if named else re.sub(r"[^\w.]+", "-", Path(plan.command[0]).name)[:60]
    folder = output or Path(f"sweep-{name}")
    here = read_snapshot()
    described = Sweep(
        mode=mode,
        command=[printable(word) for word in commands.get("", ())],
        workloads=list(filter(None, commands)),
        states=wanted,
        rounds=rounds or usual_rounds,
        seed=random.getrandbits(31),
        settings=_settings(plan, guest, commands, bool(switched))
        | {"--alternate": "yes" * alternate},
        original_parameters=booted_parameters(here) if mode == "machine" else [],
        original_microcode=next(iter(loaded_microcode(here)), None)
        if wanted[0].microcode and mode == "machine"
        else None,
    )
    warm_ups = int(mode in ("guest", "cluster")) if warm_up is None else warm_up
    with open_sweep(described, folder) as sweep:
        # The last workload is recorded last, so it shows which boots have served their round.
        inspector = RoundInspector(folder, precision, sweep.workload_names[-1])
        switcher = StateSwitcher(plan, warm_ups)
        if alternate:
            switcher = AlternatingSwitcher(plan, warm_ups)
        elif guest:
            switcher = GuestSwitcher(plan, warm_ups, guest)
        elif mode == "machine":
            switcher = RebootSwitcher(
                plan, warm_ups, sweep, folder, reboot_command, inspector.boots_of, tell
            )
        elif switched:
            switcher = ClusterSwitcher(
                plan, warm_ups, sweep, folder, switching.site, inspector.boots_of, tell
            )
        if switching.restore:
            switcher.restore(may_reboot=True)
            return EXIT_NEEDS_REBOOT if sweep.rebooting else 0
        try:
            with signals_as_errors():
                if not Rounds(sweep, folder, plans, switcher, inspector, tell).run():
                    return EXIT_NEEDS_REBOOT
                report_precision(precision)
                status = show_sweep(folder, exports, redact)
        except KptiprofError:
            switcher.restore(may_reboot=False)
            raise
        first, last = (
            shlex.quote(str(folder / wanted[at].name / inspector.workload)) for at in (0, -1)
        )
        tell(f"next: `kptiprof diff {first} {last}` shows a state's whole ledger")
        sys.stdout.flush()
        switcher.restore(may_reboot=True)
    return status


def _guest(vm: str | None, **given: Any) -> Guest | None:
    if vm is None:
        if stray := next((name for name, value in given.items() if value), None):
            raise click.UsageError(f"--{stray.replace('_', '-')} needs --vm KERNEL.")
        return None
    counts_instructions = given["vm_clock"] == "instructions"
    return Guest(
        kernel=_kernel(vm),
        accelerator=choose_accelerator("icount" if counts_instructions else "auto"),
        cpu_model=given["vm_cpu_model"],
        cpus=given["vm_cpus"] or (1 if counts_instructions else Guest.cpus),
        memory_mib=given["vm_memory"] or Guest.memory_mib,
        modules=given["vm_modules"],
        setup=given["vm_setup"],
        writable=given["vm_share"],
        disks_mib=given["vm_disk"],
        timeout_s=given["vm_timeout"] or 3600,
    )


def _alternates(asked: bool | None, mode: Mode, plan: Plan) -> bool:
    """Two copies of an unknown command might write to one file."""
    if asked and mode != "task":
        raise click.UsageError("--alternate needs states that switch per task: ssbd and ibpb.")
    if asked and plan.result_files:
        raise click.UsageError("With --alternate the runs would mix in one --results file.")
    is_safe = mode == "task" and plan.command[0] == WORKLOAD and not plan.result_files
    return is_safe if asked is None else asked


def _kernel(name: str) -> Path:
    return (fetched_kernel(name) if name in SERIES else Path(name)).absolute()


def _choose_states(
    names: str,
    custom: tuple[str, ...],
    guest: Guest | None,
    reboot_command: str | None,
    switched: tuple[str, ...],
) -> tuple[Mode, list[State]]:
    if guest and reboot_command:
        raise click.UsageError("Give --vm or --reboot-command, not both.")
    if not names and not custom:
        if reboot_command or switched:
            raise click.UsageError(
                "Name the states to reboot into, such as --states off,pti,default."
            )
        names = ",".join(presets.BOOT_STATES if guest else _usual_task_states())
    definitions = presets.read_definitions(names, custom)
    mode: Mode = "guest" if guest else "machine" if presets.needs_boot(definitions) else "task"
    mode = "cluster" if switched else mode
    states = [presets.make_state(each, boots=mode != "task") for each in definitions]
    states = [msgspec.structs.replace(each, nodes=switched) for each in states]
    if len({state.microcode is None for state in states}) > 1:
        raise click.UsageError("If one state names a microcode revision, every state must.")
    for at, state in enumerate(states):
        _require_possible(state, mode)
        if state.kernel:
            states[at] = msgspec.structs.replace(state, kernel=str(_kernel(state.kernel)))
    return mode, states


def _offered_per_task() -> list[str]:
    mechanisms = interpret(read_snapshot()).mechanisms
    return [
        name
        for name in TASK_MITIGATIONS
        if any(mechanisms[key] in (Status.ON_REQUEST, Status.UNKNOWN) for key in promised(name))
    ]


def _usual_task_states() -> list[str]:
    offered = _offered_per_task()
    if not offered:
        raise KptiprofError(
            "This kernel lets no mitigation be switched per task.",
            "Use guests (--vm KERNEL), or reboots (--states off,pti,retpoline,default).",
        )
    return list(dict.fromkeys([presets.OFF, *offered, "+".join(offered)]))


def _require_possible(state: State, mode: Mode) -> None:
    if state.kernel and mode != "guest":
        raise click.UsageError(f"{state.name}: kernel:FILE needs --vm.")
    if state.mitigate and mode == "cluster":
        raise click.UsageError(
            f"{state.name}: a task asks for that, and a server has none. Give boot parameters: "
            "--state 'ssbd=off spec_store_bypass_disable=on'."
        )
    if state.microcode and mode == "guest":
        raise click.UsageError(f"{state.name}: a guest cannot load microcode. Leave out --vm.")
    if mode == "machine" and state.exclusive and os.uname().machine != "x86_64":
        raise KptiprofError(
            f"The presets in {state.name} are x86 boot parameters.",
            "Give this CPU's own: --state none=mitigations=off --state usual=default.",
        )
    for name in state.mitigate if mode == "task" else ():
        if name not in _offered_per_task():
            raise KptiprofError(
                f"{name.upper()} cannot be switched per task here: it is always on, or never.",
                f"That needs a CPU that has it, and the parameter {TASK_MITIGATIONS[name][2]}.",
            )


def _checked(
    plan: Plan, guest: Guest | None, states: list[State], commands: Iterable[tuple[str, ...]]
) -> Plan:
    """Fails now for what would fail after a boot."""
    if not (guest and guest.setup):  # a set-up script may install or mount the program
        for words in commands:
            resolve_command(words)
    if guest is None:
        if not plan.cluster.roles:  # each recording checks a cluster's nodes
            check_tracing(plan.trace)
        return plan
    for state in states:
        check_guest(guest_in(state, guest))
    if guest.accelerator == "icount":
        tell("the guests' clock counts instructions, so their figures are not hardware's timings")
        return plan
    if guest.accelerator == "kvm":
        tell("the guests use KVM; if a boot hangs, as it can in a VM, set KPTIPROF_ACCEL=tcg")
        return plan
    tell("the guests are emulated, so their timings are not hardware's")
    if "--frequency" in given_options():
        return plan
    return replace(plan, trace=replace(plan.trace, frequency_hz=EMULATED_FREQUENCY_HZ))


def _settings(
    plan: Plan, guest: Guest | None, commands: Mapping[str, tuple[str, ...]], is_switched: bool
) -> dict[str, str]:
    trace, probing = plan.trace, plan.trace.probing
    settings: dict[str, object] = {
        "command": shlex.join(commands.get("", ())),
        **{f"workload {name}": shlex.join(words) for name, words in commands.items() if name},
        "working folder": Path.cwd(),
        "--prepare": plan.prepare,
        "--metric": shlex.join(plan.metric_patterns),
        "--results": shlex.join(map(str, plan.result_files)),
        "--user": plan.user and plan.user.name,
        "--backend": trace.backend,
        "--light": trace.light,
        **({"--user-stacks": True} if trace.user_stacks else {}),
        **({"--budget": trace.budget_pct} if trace.budget_pct else {}),
        "--frequency": trace.frequency_hz,
        "--slice-ms": trace.slice_ms,
        "--map-entries": trace.map_entries,
        "--without": ",".join(trace.without),
        "--count": "the usual" if trace.events is None else ",".join(trace.events),
        "--probe": ",".join(probing.own),
    }
    if is_switched:  # each round waits for Lustre, and chooses its probes then
        settings |= {
            "--probes": plan.cluster.probes,
            "--kernel-threads": str(plan.cluster.kernel_threads),
        }
    else:  # these follow the modules and mounts, which a reboot can change
        settings |= {
            "choice of probe packs": ",".join(probing.packs),
            "number of function probes": len(probing.functions),
            "--kernel-threads": probing.kernel_threads,
        }
    if nodes := plan.cluster.roles:
        settings["set of nodes"] = " ".join(f"{n}:{'+'.join(nodes[n])}" for n in sorted(nodes))
    if guest:
        settings |= {
            "--vm": guest.kernel,
            "accelerator": guest.accelerator,
            "--vm-cpu-model": guest.cpu_model,
            "--vm-cpus": guest.cpus,
            "--vm-memory": guest.memory_mib,
            "--vm-modules": guest.modules,
            "--vm-setup": guest.setup,
            "--vm-share": shlex.join(map(str, guest.writable)),
            "--vm-disk": " ".join(map(str, guest.disks_mib)),
        }
    return {name: printable(str(value or "")) for name, value in settings.items()}
