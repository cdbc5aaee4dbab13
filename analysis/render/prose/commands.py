"""The command lines that would make a side's recording again, or try another state."""

from collections.abc import Sequence

from kptiprof.analysis.runs.sides import Side
from kptiprof.analysis.state import HostState
from kptiprof.tracer.recording.nodes import CLIENT, ROUTER, node_set
from kptiprof.tracer.recording.sweep_folder import ALL_OFF

_ROLE_OPTIONS = {CLIENT: "clients", "mds": "mds", "oss": "oss", "server": "oss", ROUTER: "routers"}
_FEWEST_PAIRS = 5
_LONGEST_COMMAND = 2000
_USUAL_HZ = (997, 251)


def record_command(side: Side, output: str) -> list[str]:
    manifest = side.recordings[0].manifest
    words = [
        "kptiprof",
        "record",
        "-o",
        output,
        "--repeat",
        str(max(len(side.traced), _FEWEST_PAIRS)),
    ]
    words += ["--mitigate", ",".join(manifest.mitigate)] * bool(manifest.mitigate)
    return [*words, *_workload(side)]


def sweep_command(
    side: Side, states: Sequence[str], host: HostState, roles: Sequence[str]
) -> list[str]:
    """`states` are its options that name them, and `roles` those of the nodes to reboot."""
    words = ["kptiprof", "sweep", *states]
    # Without --switch it is the node that runs the command which reboots.
    options = {_ROLE_OPTIONS.get(role) for role in roles}
    if switched := [each for each in _other_nodes(side) if each in options]:
        words += ["--switch", ",".join(switched)]
    elif "KPTIPROF_GUEST" in host.raw and "--state" in states and not side.fleet.is_cluster:
        words += _guest(host)
    return [*words, *_workload(side)]


def abbreviated(parameters: Sequence[str], off: str) -> Sequence[str]:
    """One word stands for a sweep's many parameters, and later ones override it."""
    names = {word.partition("=")[0] for word in parameters}
    if any(word.partition("=")[0] not in names for word in ALL_OFF):
        return parameters
    return [off, *(word for word in parameters if word not in ALL_OFF)]


def state_option(name: str, parameters: Sequence[str]) -> list[str]:
    return ["--state", f"{name}={' '.join(abbreviated(parameters, 'off')) or 'default'}"]


def _guest(host: HostState) -> list[str]:
    """A recording does not say which image was booted, unless it is one of Debian's."""
    release = host.kernel or ""
    words = ["--vm", ".".join(release.split(".")[:2]) if release.endswith("-amd64") else "KERNEL"]
    if host.emulated and "Nehalem" not in (host.cpu_model or ""):
        words += ["--vm-cpu-model", "MODEL"]
    return words + ["--vm-clock", "instructions"] * host.counts_instructions


def _other_nodes(side: Side) -> dict[str, str]:
    """By the option that names them. A server runs LNet too, but is no router."""
    names: dict[str, list[str]] = {}
    for node in side.recordings[0].manifest.nodes[1:]:
        roles = [role for role in node.roles if role in _ROLE_OPTIONS]
        for role in [role for role in roles if role != ROUTER] or roles:
            names.setdefault(_ROLE_OPTIONS[role], []).append(node.name)
    return {option: node_set(own) for option, own in names.items()}


def _workload(side: Side) -> list[str]:
    manifest = side.recordings[0].manifest
    words = [word for role, nodes in _other_nodes(side).items() for word in (f"--{role}", nodes)]
    words += ["--prepare", manifest.prepare] if manifest.prepare else []
    words += [word for pattern in manifest.metric_patterns for word in ("--metric", pattern)]
    words += ["--user-stacks"] * bool(len(side.recordings[0].column("call_sites", "run")))
    capture = side.traced[0].capture if side.traced else None
    if capture and capture.frequency_hz not in _USUAL_HZ:
        words += ["--frequency", str(capture.frequency_hz)]
    words += ["--", *(manifest.command or ["COMMAND"])]
    return words if sum(map(len, words)) <= _LONGEST_COMMAND else ["--", "COMMAND"]
