"""Makes off.kprof and on.kprof beside this file, in emulated guests. See README.md."""

import shlex
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from kptiprof.tracer.capture.packing import pack
from kptiprof.tracer.capture.spool import Spool, SpooledRun
from kptiprof.tracer.guests import Guest, fetched_kernel, run_in_guest
from kptiprof.tracer.recording.archive import write_recording
from kptiprof.tracer.system.bundled import LAUNCHER, WORKLOAD, bundled

BOOTS = 4
PAIRS_PER_BOOT = 2
COMMAND = [WORKLOAD, "null", "--seconds", "1"]


class Boots(Spool):
    """The spools of several boots, read as one."""

    def read_runs(self) -> Iterator[tuple[SpooledRun, bytes, Path]]:
        for boot in range(BOOTS):
            for spooled, output, capture in Spool(self.folder.with_name(str(boot))).read_runs():
                spooled.run.pair += boot * PAIRS_PER_BOOT
                yield spooled, output, capture


def record_boot(parameter: str, spool: Path) -> None:
    spool.parent.mkdir(exist_ok=True)
    warm_up = [
        ["cksum", str(bundled(LAUNCHER))],
        [str(bundled(WORKLOAD)), "null", "--seconds", "0.3"],
    ]
    record = [sys.executable, "-m", "kptiprof.cli.main", "record", "--raw", "-o", str(spool)]
    record += ["--label", f"{parameter}, emulated", "--frequency", "251"]
    record += ["--repeat", str(PAIRS_PER_BOOT), "--", *COMMAND]
    guest = Guest(fetched_kernel("6.1"), (parameter,), "tcg", writable=(spool.parent,))
    script = " && ".join(map(shlex.join, [*warm_up, record]))
    result = run_in_guest(guest, ["sh", "-c", script], cwd=Path("/"))
    if result.status:
        sys.exit(result.stderr)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for boot in range(BOOTS):
            for state in ("on", "off") if boot % 2 else ("off", "on"):
                record_boot(f"pti={state}", Path(scratch, state, str(boot)))
        for state in ("off", "on"):
            recording = pack(Boots(Path(scratch, state, "0")))
            write_recording(recording, Path(__file__).with_name(f"{state}.kprof"), force=True)


if __name__ == "__main__":
    main()
