"""A recording's nodes: what each is to trace, and what became of each in a run."""

import functools
import os
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

from kptiprof.tracer.backends.collector import TraceOptions, require_probes
from kptiprof.tracer.backends.probing import choose_probes, facts_of
from kptiprof.tracer.backends.refusals import Conditions, explain
from kptiprof.tracer.capture import stream
from kptiprof.tracer.capture.clocks import Alignment, Offset, align
from kptiprof.tracer.capture.storage import CaptureWriter
from kptiprof.tracer.cluster.agent import Agent
from kptiprof.tracer.cluster.fleet import Fleet
from kptiprof.tracer.cluster.plan import ClusterPlan, names_this_node, with_detected
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.files.scratch import BOOT_ID
from kptiprof.tracer.recording.manifest import Absence, Node, Scope, Snapshot
from kptiprof.tracer.recording.nodes import CLIENT, node_set
from kptiprof.tracer.system.host import MOUNTS, read_snapshot, snapshot_of
from kptiprof.tracer.system.interrupts import Interrupts
from kptiprof.tracer.system.privilege import User

_MOST_REASONS = 8
_NO_RIGHTS = "lets this user trace only their own jobs, and a server is traced as a whole"


@dataclass(frozen=True)
class Job:
    """What the clients follow. Without a command they are traced as a whole, like servers."""

    has_command: bool = True
    has_pids: bool = False
    user: User | None = None
    mitigate: tuple[str, ...] = ()


@dataclass
class _Member:
    node: Node
    agent: Agent | None = None  # None for a controller that is traced directly, or not at all
    arguments: list[str] = field(default_factory=list)


class Nodes:
    """With an empty plan there is only the controller, and every step here does nothing."""

    def __init__(
        self, plan: ClusterPlan, trace: TraceOptions, job: Job, interrupts: Interrupts
    ) -> None:
        self.trace_here = trace
        self.packs = dict.fromkeys(trace.probing.packs)
        self._plan, self._trace, self._job = plan, trace, job
        self._members = [_Member(Node(name=os.uname().nodename))]
        self._before: dict[str, Offset] = {}
        self._choose_probes = functools.cache(choose_probes)  # most nodes are alike
        self._after: dict[str, Offset] = {}
        remote = [n for n in plan.roles if n in plan.through_slurm or not names_this_node(n)]
        self._fleet = Fleet(plan, remote, interrupts)

    @property
    def described(self) -> list[Node]:
        return [member.node for member in self._members]

    @property
    def remote_clients(self) -> list[int]:
        return [index for index, _ in self._agents() if self.scope(index) == "job"]

    @property
    def scope_here(self) -> Scope | None:
        """What a collector that is started directly on the controller follows, if one is needed."""
        controller = self._members[0]
        if controller.agent:
            return None
        if self._job.has_pids or (self._job.has_command and not self._plan.clients):
            return "job"
        return self.scope(0) if controller.node.roles or not self._plan.roles else None

    @property
    def has_agents(self) -> bool:
        return bool(self._agents())

    @property
    def names_clients(self) -> bool:
        return bool(self._plan.clients)

    @property
    def absent(self) -> list[Absence]:
        return [Absence(index, agent.failure) for index, agent in self._agents() if agent.failure]

    def connect(self) -> None:
        self._fleet.connect(self._job.user)
        self._fleet.read_files()
        self._enrol()
        for index, _ in self._agents():
            self._choose_arguments(index)
        here = self._members[0].node
        if not self._plan.roles:
            here.roles = list(self._trace.probing.roles)
        elif self.scope_here:
            runs_job = [CLIENT] * (self.scope_here == "job")
            self.trace_here = self._trace_for_controller(here.roles)
            here.roles = with_detected([*runs_job, *here.roles], self._trace.probing.roles)
        self.require_all()

    def close(self) -> None:
        self._fleet.close()

    def reconnect(self) -> list[str]:
        """Tries again those whose connection dropped. Returns the names of those that are back."""
        dropped = {each.name: at for at, each in self._agents() if each.has_dropped}
        if not dropped:
            return []
        self._fleet.reconnect(list(dropped), self._job.user)
        for name, index in dropped.items():
            self._members[index].agent = self._fleet.agents[name]
            self._choose_arguments(index)
        return [name for name in dropped if not self._fleet.agents[name].failure]

    def require_all(self) -> None:
        absent = self.absent
        if not absent or (self._plan.allow_missing and self._has_enough()):
            return
        names: dict[str, list[str]] = defaultdict(list)
        for absence in absent:
            name = self._members[absence.node].node.name
            names[absence.reason.replace(f" {name} ", " NODE ")].append(name)
        groups = ((node_set(alike), reason) for reason, alike in names.items())
        lines = [f"{nodes}: {reason.replace(' NODE ', f' {nodes} ')}." for nodes, reason in groups]
        cure = "--allow-missing records without them. " * self._has_enough()
        cure += "--local records this node alone. " * bool(self._plan.through_slurm)
        raise KptiprofError(
            f"{len(absent)} of the nodes cannot be recorded, so the run was not started.",
            "\n".join([*lines[:_MOST_REASONS], f"{cure}docs/clusters.md says what a node needs."]),
        )

    def _has_enough(self) -> bool:
        """A job needs one of its clients, and anything else one node."""
        scopes = [self.scope(index) for index, agent in self._agents() if not agent.failure]
        scopes += filter(None, [self.scope_here])
        return "job" in scopes if self._job.has_command else bool(scopes)

    def snapshots(self, folders: Sequence[Path] = ()) -> list[Snapshot]:
        """One for each node. That of a node which is absent is empty."""
        self._fleet.read_files()
        return [read_snapshot(folders)] + [
            snapshot_of(agent.files or {}, folders if self.scope(index) == "job" else ())
            for index, agent in self._agents()
            if index
        ]

    def try_tracing(self) -> None:
        with tempfile.TemporaryFile() as file:
            self._attach(file, ["--check"])
            self._fleet.await_captures()
        self.require_all()

    def start_tracing(self, file: IO[bytes]) -> None:
        self._attach(file, [])
        self._before, self._after = self._fleet.measure_clocks(), {}

    def require_probes(self, points_here: Sequence[stream.Point]) -> None:
        """One node is enough, since a server's functions are not a client's."""
        if self.has_agents:
            points = [point for agent in self._fleet.present for point in agent.points]
            require_probes([*points_here, *points], self._trace.probing.own)

    def begin_run(self) -> None:
        self.require_all()
        self._fleet.request("align")

    def stop_tracing(self, calibrate: bool) -> None:
        """Returns at once, so that all nodes stop together."""
        self._fleet.stop_tracing(calibrate)

    def await_captures(self) -> None:
        self._fleet.await_captures()
        self._after = self._fleet.measure_clocks()

    def finished(self, index: int) -> bool:
        agent = self._members[index].agent
        return bool(agent and agent.finished and agent.name in self._before)

    def alignments(self, start_ns: int, end_ns: int) -> dict[int, Alignment]:
        """Of the nodes that were tracing as the run started."""
        return {
            index: align(self._before[agent.name], self._after.get(agent.name), start_ns, end_ns)
            for index, agent in self._agents()
            if agent.name in self._before
        }

    def _agents(self) -> list[tuple[int, Agent]]:
        return [(index, each.agent) for index, each in enumerate(self._members) if each.agent]

    def scope(self, index: int) -> Scope:
        is_client = CLIENT in self._members[index].node.roles
        return "job" if is_client and self._job.has_command else "machine"

    def _job_uid(self) -> int:
        return self._job.user.uid if self._job.user else os.getuid()

    def _enrol(self) -> None:
        """A machine is one node, however many names it was given."""
        controller, here = self._members[0], _identity_here()
        known = {here: controller}
        for name, roles in self._plan.roles.items():
            agent = self._fleet.agents.get(name)
            identity = (_identity(agent) or name) if agent else here
            if identity not in known:
                known[identity] = _Member(Node(name=name), agent)
                self._members.append(known[identity])
            elif agent and name in self._plan.through_slurm and not known[identity].agent:
                controller.agent, controller.node.name = agent, name
            elif agent:
                self._fleet.dismiss(agent)
            node = known[identity].node
            node.roles = list(dict.fromkeys([*node.roles, *roles]))

    def _choose_arguments(self, index: int) -> None:
        member = self._members[index]
        agent = member.agent
        if not (agent and agent.hello and agent.files):
            return
        facts = facts_of(agent.files.get("/proc/modules", ""), agent.files.get(MOUNTS, ""))
        probing = self._choose_probes(
            self._plan.probes, self._trace.probing.own, self._plan.kernel_threads, facts
        )
        trace = self._for_roles(replace(self._trace, probing=probing), member.node.roles)
        member.node.roles = with_detected(member.node.roles, probing.roles)
        self.packs |= dict.fromkeys(probing.packs)
        if self.scope(index) == "job":
            # A root login watches on the user's behalf. Any other is the job's own.
            target = f"--job-of={agent.hello.uid or self._job_uid()}"
        else:
            target = "--everything"
            if agent.hello.own_jobs_only:
                self._fleet.fail(agent, _NO_RIGHTS)
        member.arguments = [target, *trace.arguments()]
        member.arguments += [f"--mitigate={name}" for name in self._job.mitigate if not index]

    def _for_roles(self, trace: TraceOptions, roles: Sequence[str]) -> TraceOptions:
        """A client that also serves does that in kernel threads."""
        if roles and CLIENT not in roles:
            trace = replace(trace, user_stacks=False)
        if set(roles) <= {CLIENT} or self._plan.kernel_threads is not None:
            return trace
        return replace(trace, probing=replace(trace.probing, kernel_threads=True))

    def _trace_for_controller(self, roles: Sequence[str]) -> TraceOptions:
        trace = self._for_roles(self._trace, roles)
        if self.has_agents:  # see `require_probes`
            functions = (*trace.probing.own, *trace.probing.functions)
            trace = replace(trace, probing=replace(trace.probing, own=(), functions=functions))
        # A client's ranks need not descend from the command, even here.
        follows_job = self.names_clients and self.scope_here == "job"
        return replace(trace, job_of=self._job_uid() if follows_job else None)

    def _attach(self, file: IO[bytes], extra: list[str]) -> None:
        self._fleet.start_tracing(
            {
                agent.name: (self._members[index].arguments + extra, CaptureWriter(file, index))
                for index, agent in self._agents()
            }
        )
        for agent in self._fleet.present:
            match agent.outcome:
                case stream.Ready(version=stream.STREAM_VERSION):
                    pass
                case stream.Error():
                    error = explain(agent.outcome, Conditions.of(agent.files or {}))
                    self._fleet.fail(agent, " ".join(str(error).split())[:600].rstrip("."))
                case _:
                    self._fleet.fail(agent, "its collector would not trace")


def _identity_here() -> str:
    try:
        return f"{Path(BOOT_ID).read_text()} {os.stat('/proc/self/ns/pid').st_ino}"
    except OSError:
        return ""


def _identity(agent: Agent) -> str | None:
    if agent.hello and agent.files and BOOT_ID in agent.files:
        return f"{agent.files[BOOT_ID]} {agent.hello.pid_namespace}"
    return None
