"""python -m benchmarks.indirect_calls [FOLDER]

Boots Debian's Linux 6.1 once, with retpolines, on the instruction clock. Each conversion's true
gain is the CPU time that it saves in plain runs.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.indirect_calls.recording import INDIRECT, calls_of, plain_cpu_ns, record_forms
from kptiprof.analysis.render.prose.indirect_calls import site_title, targets_text
from kptiprof.tracer.guests import fetched_kernel

READS, REPEAT = 1000, 3
CONVERSIONS = "direct", "static", "guarded"


def main(folder: Path) -> None:
    forms = [INDIRECT, *CONVERSIONS]
    if not all((folder / f"{form}.kprof").exists() for form in forms):
        record_forms(fetched_kernel("6.1"), folder, forms, READS, REPEAT)
    rows = calls_of(folder, INDIRECT)[:3]
    for row in rows:
        share = row.extra / sum(each.extra for each in rows)
        print(f"{share:6.1%}  {site_title(row)}: {targets_text(row)}")
    calls = READS * 6000
    predicted = rows[0].conversion.gain.scaled(1 / calls)
    ends = " to ".join(f"{end:.2f}" for end in predicted.ci or ())
    print(f"\nInstructions saved for each call: predicted {predicted.extra:.2f} ({ends})")
    for form in CONVERSIONS:
        won = (plain_cpu_ns(folder, INDIRECT) - plain_cpu_ns(folder, form)) / calls
        print(f"{form}: {won:.2f}, which is {won / predicted.extra:.2f} of that")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch).absolute())
