"""Finds out what this machine allows, by trying what a recording would do."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from kptiprof.tracer.backends.availability import try_mechanism
from kptiprof.tracer.backends.choice import BACKENDS, KERNEL_BTF, LIBBPF, Trial, try_backend
from kptiprof.tracer.backends.collector import FAST_PATHS, TraceOptions, Tracing, try_tracing
from kptiprof.tracer.backends.event_counts import has_pmu
from kptiprof.tracer.backends.refusals import CAPABILITIES, Conditions
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.guests import Guest, GuestUnavailable, check_guest, fetched_kernel
from kptiprof.tracer.recording import gaps
from kptiprof.tracer.system.bundled import COLLECTOR, bundled
from kptiprof.tracer.system.relay import Relay
from kptiprof.tracer.system.workload import TASK_MITIGATIONS, Workload

TRACING = "tracing"
_JOB_ID_SOURCE = Path("/sys/fs/lustre/jobid_var")


@dataclass(frozen=True)
class Check:
    """`limited` does not stop a recording; `no` on `TRACING` leaves only the other back ends."""

    name: str
    status: Literal["yes", "limited", "no"]
    detail: str
    cure: str = ""


def run_checks() -> list[Check]:
    conditions = Conditions.here()
    try:
        checks = _tracing_checks(try_tracing(TraceOptions()), conditions)
        checks += [_kprobe_check(), _fentry_check()]
    except KptiprofError as error:
        checks = [Check(TRACING, "no", error.problem, error.cure)]
        checks += [] if conditions.is_root else [_privilege_check()]
    checks += [_btf_check(), _lockdown_check(conditions), *_job_id_checks()]
    checks.append(_counter_check())
    checks += map(_task_mitigation_check, TASK_MITIGATIONS)
    return [*checks, _guest_check()]


def backend_checks(collector: Check) -> tuple[str | None, list[Check]]:
    """The back end that `record` would take, and a check for each of the collector's stand-ins."""
    trials = [try_backend(name, TraceOptions()) for name in BACKENDS if name != LIBBPF]
    usable = [LIBBPF] * (collector.status == "yes") + [t.backend for t in trials if t.suffices]
    return next(iter(usable), None), list(map(_backend_check, trials))


def _backend_check(trial: Trial) -> Check:
    name = f"--backend {trial.backend}"
    if trial.refusal:
        return Check(name, "no", trial.refusal.problem, trial.refusal.cure)
    if not trial.unmeasured:
        return Check(name, "yes", "It measures all that the collector does.")
    cure = "For the kernel's side: `sudo -v`, or kernel.perf_event_paranoid=1 and kptr_restrict=0."
    detail = f"It does not measure {gaps.describe(trial.unmeasured)}."
    return Check(name, "limited", detail, "" if trial.suffices else cure)


def _tracing_checks(tracing: Tracing, conditions: Conditions) -> list[Check]:
    how = "as root" if conditions.is_root else "by its capabilities"
    how = "through sudo" if tracing.through_sudo else how
    checks = [Check(TRACING, "yes", f"Syscalls, scheduler and stacks; the collector runs {how}.")]
    if tracing.ready.event == "cycles":
        checks.append(Check("sampling", "yes", "Hardware cycles, which reach into the entry code."))
    else:
        checks.append(
            Check(
                "sampling",
                "limited",
                "The cpu-clock timer. Entry and exit cost is measured, but not split further.",
                "Hardware cycles need a PMU: bare metal, or a guest that is given one.",
            )
        )
    missing = [name for name in FAST_PATHS if name in tracing.fallbacks and name != "cycles"]
    if missing:
        detail = f"Without {', '.join(missing)}: the same results, at a little more cost."
        checks.append(Check("fast paths", "limited", detail, "Linux 5.11 has them all."))
    else:
        checks.append(Check("fast paths", "yes", "All in use."))
    return checks


def _counter_check() -> Check:
    if has_pmu():
        return Check("hardware counters", "yes", "Cycles, instructions, TLB and branch misses.")
    return Check("hardware counters", "no", "There is no PMU, so an even slowdown stays unnamed.")


def _kprobe_check() -> Check:
    tried, fallbacks = try_mechanism("kprobe")
    if not tried.mechanism:
        detail = f"Lustre's functions and RPCs cannot be timed: {tried.reason}."
        cure = "Record as root, with tracefs mounted, on a kernel with CONFIG_KPROBE_EVENTS."
        return Check("kprobes", "no", detail.replace(", and fentry cannot attach there", ""), cure)
    if "shared-events" in fallbacks:
        detail = "Function probes and RPC timing. Detaching takes some seconds on this kernel."
        return Check("kprobes", "yes", detail)
    return Check("kprobes", "yes", "Function probes and RPC timing.")


def _fentry_check() -> Check:
    if try_mechanism("fentry")[0].mechanism:
        return Check("fentry", "yes", "Cheaper function probes, in code that has BTF.")
    return Check("fentry", "no", "It does not attach. Where kprobes do, they serve in its place.")


def _job_id_checks() -> list[Check]:
    """Only where Lustre is loaded."""
    try:
        source = _JOB_ID_SOURCE.read_text(errors="replace").strip()
    except OSError:
        return []
    if source != "disable":
        return [Check("Lustre job ids", "yes", f"jobid_var={source}")]
    detail = "Off: a server cannot tell this job's RPCs from other jobs'."
    cure = "On the clients: lctl set_param jobid_var=SLURM_JOB_ID (or procname_uid)."
    return [Check("Lustre job ids", "limited", detail, cure)]


def _privilege_check() -> Check:
    collector = bundled(COLLECTOR)
    return Check(
        "privilege",
        "no",
        "Only the collector needs it. The workload always runs as you.",
        "Any of: `sudo -v` before recording; `sudo kptiprof record ...`; or, once, as root:\n"
        f"setcap {CAPABILITIES}=ep {collector}\n"
        "Whoever may run that file can then trace their own jobs; see docs/clusters.md.",
    )


def _btf_check() -> Check:
    if KERNEL_BTF.exists():
        return Check("kernel BTF", "yes", str(KERNEL_BTF))
    cure = (
        "Current RHEL 8 and 9 kernels have it, as do Debian's. Otherwise see the back ends below."
    )
    return Check("kernel BTF", "no", f"{KERNEL_BTF} is missing.", cure)


def _lockdown_check(conditions: Conditions) -> Check:
    name = "not locked down"
    if conditions.lockdown == "confidentiality":
        return Check(name, "no", "Confidentiality mode.", "Boot with lockdown=integrity.")
    if conditions.lockdown == "integrity":
        return Check(name, "limited", "Integrity mode allows tracing, but hides debugfs.")
    return Check(name, "yes", "")


def _task_mitigation_check(name: str) -> Check:
    """Asks for it in a process that never gets to run anything."""
    relay = Relay(quiet=True)
    try:
        with closing(Workload(["true"], [name], None, relay)) as workload:
            line = TASK_MITIGATIONS[name][0]
            return Check(f"--mitigate {name}", "yes", f"{line}: {workload.task_status[line]}")
    except KptiprofError as error:
        return Check(f"--mitigate {name}", "no", error.problem, error.cure.splitlines()[0])
    finally:
        relay.finish()


def _guest_check() -> Check:
    try:
        check_guest(Guest(fetched_kernel("6.1")))
    except GuestUnavailable as error:
        return Check("sweep --vm", "no", error.problem, error.cure)
    return Check("sweep --vm", "yes", "QEMU and a kernel are installed.")
