"""A sweep's folder: `sweep.json`, and a folder of recordings for each state. See docs/sweep.md."""

import re
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.files.output import write_text
from kptiprof.tracer.files.text import read_bounded

SWEEP_FILE = "sweep.json"
SWEEP_VERSION = 1
MAX_SWEEP_BYTES = 64 << 20
# Holds the recordings of failed and interrupted rounds. No state's name can start like this.
SET_ASIDE = "_set-aside"
STATE_NAME = re.compile(r"\A[A-Za-z0-9][A-Za-z0-9._+-]{0,63}\Z")
# One by one, because mitigations=off overrides spectre_v2=, and on Linux 6.12 pti=on as well.
# A kernel ignores those that it is too old to know.
ALL_OFF = (
    *("pti=off", "nospectre_v1", "spectre_v2=off", "spectre_v2_user=off", "spectre_bhi=off"),
    *("spec_store_bypass_disable=off", "retbleed=off", "spec_rstack_overflow=off"),
    *("mds=off", "tsx_async_abort=off", "mmio_stale_data=off", "reg_file_data_sampling=off"),
    *("tsa=off", "indirect_target_selection=off", "gather_data_sampling=off", "srbds=off"),
)

Mode = Literal["task", "guest", "machine", "cluster"]


class State(Struct, kw_only=True, frozen=True):
    """What is asked for. Only a recording can tell whether it came about."""

    name: Annotated[str, Meta(pattern=STATE_NAME.pattern)]
    parameters: tuple[str, ...] = ()
    mitigate: tuple[str, ...] = ()
    microcode: str | None = None
    kernel: str | None = None
    expects: tuple[str, ...] = ()  # presets' names, each of which promises a mechanism
    exclusive: bool = False  # every other mitigation was asked to be off
    nodes: tuple[str, ...] = ()  # in a cluster, those that it is asked of


class Reboot(Struct, kw_only=True):
    """A reboot that the user's command was asked for."""

    state: str
    from_boot: str


class SwitchedNode(Struct, kw_only=True):
    """As it was before a cluster's sweep first changed it."""

    parameters: list[str]
    microcode: str | None = None
    targets: int = 0  # Lustre's, that it served


class Sweep(Struct, kw_only=True):
    version: int = SWEEP_VERSION
    mode: Mode
    command: list[str]  # empty where there are `workloads`
    workloads: list[Annotated[str, Meta(pattern=STATE_NAME.pattern)]] = []
    states: Annotated[list[State], Meta(min_length=1)]  # the first is the baseline
    rounds: Annotated[int, Meta(ge=1)]
    seed: int = 0
    # All that must stay the same for two rounds to compare, by the name that the user knows.
    settings: dict[str, str] = {}
    added_later: list[str] = []
    original_parameters: list[str] = []  # the machine's, before the first reboot
    original_microcode: str | None = None  # its revision then, if the states change that
    dropped_parameters: list[str] = []  # of states that left the sweep; it may still have them
    reboot: Reboot | None = None
    switched: dict[str, SwitchedNode] = {}
    # The nodes whose boot entries may have been changed, and the boots that they were to leave.
    rebooting: dict[str, str] = {}
    failed_over: list[str] = []  # those whose targets have not been given back yet

    @property
    def workload_names(self) -> list[str]:
        """A lone command has the empty name."""
        return self.workloads or [""]


def round_path(folder: Path, state: State, number: int, workload: str = "") -> Path:
    return folder / state.name / workload / f"round-{number:02}.kprof"


def read_sweep(folder: Path) -> Sweep:
    path = folder / SWEEP_FILE
    cure = "Give a folder that `kptiprof sweep` made."
    data = read_bounded(path, MAX_SWEEP_BYTES, cure)
    if len(data) > MAX_SWEEP_BYTES:
        raise KptiprofError(f"{path} is larger than {MAX_SWEEP_BYTES >> 20} MiB.", cure)
    try:
        sweep = msgspec.json.decode(data, type=Sweep)
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise KptiprofError(
            f"{path} is damaged ({error}).",
            "`kptiprof diff` still compares any two of the folders beside it.",
        ) from error
    if sweep.version > SWEEP_VERSION:
        raise KptiprofError(f"{path} is from a newer kptiprof.", "Upgrade kptiprof.")
    return sweep


def write_sweep(sweep: Sweep, folder: Path) -> None:
    text = msgspec.json.format(msgspec.json.encode(sweep)).decode()
    write_text(folder / SWEEP_FILE, text + "\n", force=True)
