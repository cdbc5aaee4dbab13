"""What a command line says about where it ran, and what is left of it without that."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

_LAUNCHER = re.compile(r"srun|mpirun|mpiexec|orterun|prterun|aprun")
_RANKS = ("-n", "-np", "--np", "--ntasks")
_HOSTS = ("-H", "-host", "--host", "-hosts", "--hosts")
_PLACES = ("-w", "--nodelist", "-f", "-hostfile", "--hostfile", "-machinefile", "--machinefile")
_SLURM_NODES = ("-N", "--nodes")
_TAKES_NO_VALUE = re.compile(
    r".*=.*|--|-[lqvu]|--?(?:oversubscribe|allow-run-as-root|exclusive|overlap|overcommit|label"
    r"|unbuffered|quiet|verbose|tag-output|timestamp-output|report-bindings|use-hwthread-cpus)"
)
_JOB_NUMBER = re.compile(r"\d{3,}")


@dataclass(frozen=True)
class Launch:
    words: list[str]  # the command without its hosts and its counts of nodes and ranks
    nodes: int | None
    ranks: int | None


def parse_launch(command: Sequence[str]) -> Launch:
    launcher = PurePath(command[0]).name if command else ""
    if not _LAUNCHER.match(launcher):
        return Launch(list(command), 1 if command else None, None)
    taken = (*_RANKS, *_HOSTS, *_PLACES, *(_SLURM_NODES if launcher == "srun" else ()))
    kept, rest = [launcher], list(command[1:])
    values: dict[str, str] = {}
    while rest:
        word = rest.pop(0)
        joined = re.fullmatch(r"(-[nN])(\d+)|(--[\w-]+)=(.*)", word)
        option = (joined[1] or joined[3]) if joined else word
        if option in taken and option not in values and (joined or rest):
            values[option] = (joined[2] or joined[4]) if joined else rest.pop(0)
            continue
        may_be_value = kept[-1].startswith("-") and not _TAKES_NO_VALUE.fullmatch(kept[-1])
        kept.append(word)
        if not word.startswith("-") and not may_be_value:
            break  # the program; the options after it are its own

    def count(options: tuple[str, ...]) -> int | None:
        texts = (values.get(option, "") for option in options)
        return next((int(text) for text in texts if re.fullmatch(r"[1-9]\d{0,8}", text)), None)

    listed = next((values[option] for option in _HOSTS if option in values), "")
    hosts = {host.partition(":")[0] for host in listed.split(",") if host}
    return Launch(kept + rest, count(_SLURM_NODES) or len(hosts) or None, count(_RANKS))


def without_job_numbers(words: Sequence[str]) -> list[str]:
    """Nightly jobs write to paths such as /scratch/job4711, and are the same job all the same."""
    return [_JOB_NUMBER.sub("#", word) if "/" in word else word for word in words]


def without_numbers(command: str) -> str:
    """Not those in paths, which may name a file system."""
    return " ".join(
        w if "/" in w else re.sub(r"\d+[kKmMgGtT]?\b", "N", w) for w in command.split(" ")
    )
