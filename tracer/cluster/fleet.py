"""Keeps a line open to each node's collector, asks all at once, and notices who falls silent."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence

from kptiprof.tracer.capture.clocks import Offset
from kptiprof.tracer.capture.storage import CaptureWriter
from kptiprof.tracer.cluster import bootstrap
from kptiprof.tracer.cluster.agent import Agent, message_text
from kptiprof.tracer.cluster.plan import ClusterPlan
from kptiprof.tracer.cluster.transports import Srun, Ssh, Transport
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.system.interrupts import Interrupts
from kptiprof.tracer.system.privilege import User, workload_user

_HEARTBEATS_PER_TIMEOUT = 5
_CLOCK_ROUNDS = 6
_POLL_S = 0.1
# As multiples of the time-out. A node that is slow but answers its heartbeats gets the longer one.
_TO_LOG_IN, _TO_WORK = 2, 20


class Fleet:
    def __init__(self, plan: ClusterPlan, names: Sequence[str], interrupts: Interrupts) -> None:
        self.agents = {name: Agent(name) for name in names}
        self._plan = plan
        self._interrupts = interrupts
        self._transports: list[Transport] = []
        self._listening: list[Transport] = []  # those past the delivery of the collector
        self._lock = threading.Lock()
        self._news = threading.Event()
        self._closed = threading.Event()
        self._clock_round = 0

    @property
    def present(self) -> list[Agent]:
        return [agent for agent in self.agents.values() if not agent.failure]

    def connect(self, user: User | None) -> None:
        """`user` runs the command, and so owns the Slurm job. ssh is always the caller's own."""
        if self.agents:
            self._log_in(list(self.agents), user)
            threading.Thread(target=self._beat, daemon=True).start()

    def reconnect(self, names: Sequence[str], user: User | None) -> None:
        """One that cannot be reached keeps its first reason, and is not tried again."""
        earlier = {name: self.agents[name] for name in names}
        self.request("leave", earlier.values())
        with self._lock:
            self.agents |= {name: Agent(name) for name in names}
        self._log_in(names, user)
        self.read_files()
        for name in (name for name in names if self.agents[name].failure):
            self.agents[name].failure = earlier[name].failure

    def _log_in(self, names: Sequence[str], user: User | None) -> None:
        script, first = (
            bootstrap.script(may_copy=self._plan.collector is None),
            len(self._transports),
        )
        if own := [name for name in names if name in self._plan.through_slurm]:
            self._open(Srun(own, script, user))
        if own := [name for name in names if name not in self._plan.through_slurm]:
            self._open(Ssh(own, script, self._plan.timeout_s, user and workload_user(None)))
        self._await(lambda agent: agent.wants_copy is not None, "answer", _TO_LOG_IN)
        for transport in self._transports[first:]:
            with_copy = any(self.agents[name].wants_copy for name in transport.names)
            transport.send(bootstrap.delivery(with_copy, self._plan.collector))
            self._listening.append(transport)
        self._await(lambda agent: agent.hello is not None, "start the collector", _TO_LOG_IN)
        self.request(f"patience {self._plan.timeout_s}")

    def close(self) -> None:
        self._closed.set()
        transports, self._transports = self._transports, []
        for transport in transports:
            transport.hang_up()
        for transport in transports:
            transport.wait()

    def request(self, text: str, agents: Iterable[Agent] | None = None) -> None:
        addressees = "*" if agents is None else ",".join(agent.token for agent in agents)
        for transport in self._listening if addressees else ():
            transport.send(f"{addressees} {text}\n".encode())

    def dismiss(self, agent: Agent) -> None:
        self.request("leave", [agent])
        self.fail(agent, "dismissed")

    def read_files(self) -> None:
        for agent in self.agents.values():
            agent.files = None
        self.request("state")
        self._await(lambda agent: agent.files is not None, "send its state")

    def measure_clocks(self) -> dict[str, Offset]:
        for agent in self.agents.values():
            agent.offset = None
        for _ in range(_CLOCK_ROUNDS):
            self._clock_round += 1
            sent_ns = time.monotonic_ns()
            for agent in self.present:
                agent.clock_request = self._clock_round, sent_ns
            self.request(f"clock {self._clock_round}")
            self._await(lambda agent: agent.clock_request is None, "tell its time")
        return {agent.name: agent.offset for agent in self.present if agent.offset}

    def start_tracing(self, orders: Mapping[str, tuple[Sequence[str], CaptureWriter]]) -> None:
        """Takes each node's arguments. Returns once it has attached, or has said why it cannot."""
        alike: dict[str, list[Agent]] = defaultdict(list)
        with self._lock:
            for agent in self.present:
                arguments, capture = orders[agent.name]
                agent.expect_capture(capture)
                alike[" ".join(arguments)].append(agent)
        for text, agents in alike.items():
            self.request(f"trace {text}", agents)
        self._await(lambda agent: bool(agent.outcome or not agent.capture), "attach its probes")

    def stop_tracing(self, calibrate: bool) -> None:
        with self._lock:
            for agent in self.present:
                if not agent.capture:
                    agent.finished = False
                    agent.fail_with_messages("its collector was stopped")
        self.request("finish" if calibrate else "abort")

    def fail(self, agent: Agent, reason: str) -> None:
        with self._lock:
            agent.fail(reason)

    def await_captures(self) -> None:
        self._await(lambda agent: agent.capture is None, "finish its capture")

    def _open(self, transport: Transport) -> None:
        messages: deque[str] = deque(maxlen=2)
        agents = {name: self.agents[name] for name in transport.names}  # not their successors

        def listen(name: str | None, line: bytes) -> None:
            with self._lock:
                if name is None:
                    messages.append(message_text(line))
                elif agents[name].take(line):
                    self._news.set()

        def end() -> None:
            with self._lock:
                for name in transport.names:
                    agents[name].messages += messages
                    agents[name].take(bootstrap.FAREWELL)
            self._news.set()

        self._transports.append(transport)
        transport.start(listen, end)

    def _await(self, done: Callable[[Agent], bool], what: str, timeouts: int = _TO_WORK) -> None:
        """Those that are not done in time have failed."""
        allowed_s = timeouts * self._plan.timeout_s
        left_s, waiting = float(allowed_s), self.present
        while waiting and left_s > 0:
            self._news.clear()
            # From the end, so that a thousand replies do not each cause a thousand checks.
            while waiting and (waiting[-1].failure or done(waiting[-1])):
                waiting.pop()
            if self._interrupts.insistent or (self._interrupts.received and timeouts == _TO_LOG_IN):
                left_s, what = 0, f"{what} before the interrupt, or"
            elif waiting:
                since = time.monotonic()
                self._news.wait(_POLL_S)
                left_s -= min(time.monotonic() - since, 1)  # more means that we were stopped
        with self._lock:
            for agent in waiting:
                if not done(agent):
                    agent.fail_with_messages(f"did not {what} within {allowed_s} s")
        if self._interrupts.received and timeouts == _TO_LOG_IN:
            raise KptiprofError("Interrupted.")

    def _beat(self) -> None:
        """Silence is counted in heartbeats, so that a pause of our own loses no node."""
        left_behind: set[Agent] = set()
        while not self._closed.wait(self._plan.timeout_s / _HEARTBEATS_PER_TIMEOUT):
            with self._lock:
                for agent in self.agents.values():
                    agent.unanswered += bool(agent.hello)
                    if agent.unanswered > _HEARTBEATS_PER_TIMEOUT:
                        agent.drop(f"was silent for {self._plan.timeout_s} s")
                    # It may still hear us, and nobody else would ever stop its probes.
                    if agent.failure and agent.hello and agent not in left_behind:
                        left_behind.add(agent)
                        self.request("leave", [agent])
                        self._news.set()
            self.request("clock 0")
