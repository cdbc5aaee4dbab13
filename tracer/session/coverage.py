"""Notices when the traced processes cannot be the whole job."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from kptiprof.tracer.recording.nodes import node_set

# By the first 15 bytes of their names. What these start does not descend from them.
_STARTERS = {"srun", "sbatch", "ssh", "rsh", "pdsh", "aprun", "jsrun", "qrsh", "blaunch", "pbsdsh"}
_LAUNCHERS = {
    *("mpirun", "mpirun.openmpi", "mpirun_rsh", "mpiexec", "mpiexec.openmpi", "mpiexec.hydra"),
    *("orterun", "prterun", "prun", "prte", "salloc", "clush", *_STARTERS),
}
_WRAPPERS = {"sh", "bash", "dash", "env", "time", "orted", "hydra_pmi_proxy", "hydra_bstrap_pr"}
_DAEMONS = {"sshd", "sshd-session", "slurmstepd", "orted", "prted"}
_THREAD = re.compile(rb'^\["thread",\s*(\d+),\s*(\d+),\s*\2,\s*"([^"\n]*)",\s*"workload"', re.M)
_LONGEST_LINE = 256


def process_names(pieces: Iterable[bytes]) -> set[str]:
    """The last name of each of the workload's processes in a capture."""
    names: dict[bytes, bytes] = {}
    unfinished = b""
    for piece in pieces:
        text, _, unfinished = (unfinished + piece).rpartition(b"\n")
        unfinished = unfinished[:_LONGEST_LINE]
        names |= {found[1]: found[3] for found in _THREAD.finditer(text)}
    return {name.decode(errors="replace") for name in names.values()}


def check_descendants(command: Sequence[str], names: set[str]) -> list[str]:
    """For a command that was followed only on this node, and only through its descendants."""
    launchers, starters = sorted(names & _LAUNCHERS), sorted(names & _STARTERS)
    others = names - _LAUNCHERS - {Path(command[0]).name[:15]}
    cure = "Name their nodes with --clients, or record inside the Slurm allocation."
    if launchers and not others - (_WRAPPERS if starters else set()):
        return [f"Only the launcher ({', '.join(launchers)}) was traced, not the ranks. {cure}"]
    if starters:
        return [f"Any ranks that {' and '.join(starters)} started were not traced. {cure}"]
    return []


def check_clients(names_by_node: Mapping[str, set[str]]) -> list[str]:
    idle = [node for node, names in names_by_node.items() if names <= _LAUNCHERS | _DAEMONS]
    if not idle:
        return []
    return [
        f"No rank was seen on {node_set(idle)}. "
        "Check that the job runs there, as the user who logs in."
    ]


def check_mitigations(mitigate: Sequence[str], names: set[str], has_remote: bool) -> list[str]:
    if not mitigate or not (has_remote or names & _STARTERS):
        return []
    return [
        f"--mitigate {','.join(mitigate)} reaches only the command's descendants on this node. "
        "Ranks that srun started, or that ran on other nodes, did not have it."
    ]
