"""Makes the recordings in guests on the instruction clock. Run as a program, it is their half."""

import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.accuracy.cases import KINDS
from benchmarks.accuracy.measure import ROOT, Lab

FREQUENCIES_HZ = (499, 997, 1999, 4999, 9999)
RETPOLINES = "retpolines"
_LIMIT_S = 4 * 3600


def record_planted(lab: Lab, kinds: Sequence[str], sizes: Sequence[int]) -> None:
    _boot(lab, "off", ["planted", ",".join(map(str, sizes)), *kinds])


def record_retpolines(lab: Lab) -> None:
    for state in ("off", "retpoline"):
        if not (lab.folder / RETPOLINES / str(FREQUENCIES_HZ[-1]) / f"{state}.kprof").exists():
            _boot(lab, state, [RETPOLINES, state])


def _boot(lab: Lab, preset: str, words: list[str]) -> None:
    """The large libraries are loaded here alone, since the guest would take minutes over them."""
    from kptiprof.tracer.capture.packing import pack
    from kptiprof.tracer.capture.spool import Spool
    from kptiprof.tracer.guests import Guest, fetched_kernel, run_in_guest
    from kptiprof.tracer.recording.archive import write_recording
    from kptiprof.tracer.sweep.states import make_state

    parameters = make_state((preset, [preset]), boots=True).parameters
    guest = Guest(
        fetched_kernel("6.1"),
        parameters,
        "icount",
        cpus=1,
        writable=(lab.folder,),
        timeout_s=_LIMIT_S,
    )
    command = [sys.executable, "-m", __name__, lab.folder, str(lab.pairs), *words]
    if run_in_guest(guest, command, ROOT, follow=sys.stderr.write).status:
        sys.exit("The guest could not make its recordings.")
    for spool in list(lab.folder.glob("*/*/*.raw")):
        write_recording(pack(Spool(spool)), spool.with_suffix(".kprof"))
        shutil.rmtree(spool)


def _in_guest(folder: str, pairs: str, job: str, detail: str, *kinds: str) -> None:
    # Reading a program from the host's files would put the host's delays on the clock.
    program = shutil.copy(Path(folder) / "planted", "/dev/shm")
    lab = Lab(Path(folder), int(pairs), program=program, raw=True)
    if job == RETPOLINES:
        for frequency_hz in FREQUENCIES_HZ:
            lab.record_unplanted(lab.folder / RETPOLINES / str(frequency_hz) / detail, frequency_hz)
    for kind in (kind for kind in KINDS if kind.name in kinds):
        print(kind.name, file=sys.stderr)
        lab.record_kind(kind, list(map(int, detail.split(","))))


if __name__ == "__main__":
    _in_guest(*sys.argv[1:])
