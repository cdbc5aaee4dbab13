"""Runs the workload once, plain or traced, and keeps the raw facts."""

import subprocess
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from kptiprof.tracer.backends.collector import TraceOptions
from kptiprof.tracer.backends.interface import Target
from kptiprof.tracer.capture.spool import RawRun, Spool
from kptiprof.tracer.cluster.nodes import Job, Nodes
from kptiprof.tracer.cluster.plan import ClusterPlan
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.recording.manifest import Run
from kptiprof.tracer.session.named_files import SettingsFiles, folders_named_by
from kptiprof.tracer.session.observing import Observation
from kptiprof.tracer.system.control import time_control
from kptiprof.tracer.system.host import storable
from kptiprof.tracer.system.interrupts import Interrupts
from kptiprof.tracer.system.privilege import User
from kptiprof.tracer.system.relay import Relay
from kptiprof.tracer.system.workload import Workload, as_user, resolve_command

# The kernel frees an earlier collector's maps after it has gone, which a plain run must not meet.
_SETTLE_S = 0.03


@dataclass(frozen=True)
class Plan:
    """What to record. Without `repeat` there is one traced run; with it, that many pairs.

    With no `command`, it is `pids` or else the whole machine, for `duration_s`.
    """

    command: tuple[str, ...]
    repeat: int | None = None
    prepare: str | None = None
    mitigate: tuple[str, ...] = ()
    label: str = ""
    metric_patterns: tuple[str, ...] = ()
    result_files: tuple[Path, ...] = ()
    user: User | None = None
    quiet: bool = False
    trace: TraceOptions = field(default_factory=TraceOptions)
    pids: tuple[int, ...] = ()
    duration_s: float | None = None
    cluster: ClusterPlan = field(default_factory=ClusterPlan)

    def nodes(self, interrupts: Interrupts) -> Nodes:
        job = Job(bool(self.command), bool(self.pids), self.user, self.mitigate)
        return Nodes(self.cluster, self.trace, job, interrupts)

    def relay(self) -> Relay:
        return Relay(self.quiet, any_lines=bool(self.metric_patterns))


def timestamp() -> str:
    return datetime.now().astimezone().isoformat(timespec="milliseconds")


def run_once(
    plan: Plan,
    pair: int,
    traced: bool,
    interrupts: Interrupts,
    nodes: Nodes | None = None,
    spool: Spool | None = None,
) -> RawRun | None:
    """None if a signal came before the workload started. Captures go straight into `spool`."""
    prepare(plan)
    observation = Observation(
        nodes or plan.nodes(interrupts), spool, folders_named_by(plan.command)
    )
    earlier_results = {path: _read_if_present(path) for path in plan.result_files}
    settings = SettingsFiles(plan.command)
    command, relay = resolve_command(plan.command), plan.relay()
    with ExitStack() as cleanup:
        cleanup.callback(relay.finish)
        workload = Workload(command, plan.mitigate, plan.user, relay)
        cleanup.enter_context(closing(workload))
        if traced:
            observation.attach(cleanup, Target(launcher=workload.pid, mitigate=plan.mitigate))
        control_ps = []
        if not traced:
            time.sleep(_SETTLE_S)
            control_ps = time_control()
        interrupts.forward_to = workload.send_signal
        if interrupts.received:
            return None
        observation.begin()
        run = Run(pair=pair, traced=traced, partial=True, task_status=workload.task_status)
        interrupts.continued = False
        run.started, start_ns = timestamp(), workload.release()
        observation.note_start(run, start_ns)
        ending = workload.wait()
        interrupts.note_exit(ending.exit_code)
        run.partial = interrupts.received is not None
        note_stop(run, interrupts)
        observation.stop(calibrate=interrupts.received is None)
        run.control_ps = control_ps and control_ps + time_control()
    for path, earlier in earlier_results.items():
        written = _written_since(path, earlier, start_ns)
        relay.log.add_file(written, ending.time_ns)
        if not (written.strip() or run.partial):
            run.warnings.append(f"A run added nothing to the --results file {storable(str(path))}.")
    run.wall_s, run.cpu_s = (ending.time_ns - start_ns) / 1e9, ending.cpu_s
    run.exit_code, run.output_cut_bytes = ending.exit_code, relay.log.cut_bytes
    run.warnings += relay.warnings
    run.settings_files = settings.digests()
    if traced and not run.partial:
        run.warnings += observation.check_coverage(plan.command, plan.mitigate)
    return observation.result(run, start_ns, relay.log)


def note_stop(run: Run, interrupts: Interrupts) -> None:
    if interrupts.continued and not run.partial:
        run.partial = True
        run.warnings.append(
            "A run was stopped for a while, as by Ctrl-Z, and is kept out of the statistics."
        )


def prepare(plan: Plan) -> None:
    if plan.prepare is None:
        return
    # stdin and stdout belong to the workload.
    status = subprocess.call(
        ["sh", "-c", plan.prepare],
        stdin=subprocess.DEVNULL,
        stdout=2,
        **as_user(plan.user),
    )
    if status:
        raise KptiprofError(
            f"The --prepare command ended with status {status}: {plan.prepare}",
            "Runs without it would not compare. It runs as the workload's user; "
            "put sudo in it if it needs root.",
        )


def _read_if_present(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""


def _written_since(path: Path, earlier: bytes, start_ns: int) -> bytes:
    """What this run put in a result file, which benchmarks either rewrite or append to."""
    text = _read_if_present(path)
    if text != earlier:
        return b"\n" + text.removeprefix(earlier)
    age_s = (time.monotonic_ns() - start_ns) / 1e9
    rewritten = bool(text) and path.stat().st_mtime > time.time() - age_s
    return b"\n" + text if rewritten else b""
