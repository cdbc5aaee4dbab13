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
LOADED = "loaded"
CONVERSIONS = [
    (INDIRECT, "direct"),
    (INDIRECT, "static"),
    (INDIRECT, "guarded"),
    (LOADED, "direct"),
]


def main(folder: Path) -> None:
    forms = list(dict.fromkeys(form for pair in CONVERSIONS for form in pair))
    if not all((folder / f"{form}.kprof").exists() for form in forms):
        record_forms(fetched_kernel("6.1"), folder, forms, READS, REPEAT)
    rows = calls_of(folder, INDIRECT)[:3]
    for row in rows:
        share = row.extra / sum(each.extra for each in rows)
        print(f"{share:6.1%}  {site_title(row)}: {targets_text(row)}")
    print("\nInstructions saved for each call of the first site")
    for before, after in CONVERSIONS:
        conversion, calls = calls_of(folder, before)[0].conversion, READS * 6000
        assert conversion
        predicted = conversion.gain.scaled(1 / calls)
        ends = " to ".join(f"{end:.2f}" for end in predicted.ci or ())
        won = (plain_cpu_ns(folder, before) - plain_cpu_ns(folder, after)) / calls
        print(
            f"{before} -> {after}: predicted {predicted.extra:.2f} ({ends}), won {won:.2f}, "
            f"ratio {won / predicted.extra:.2f}"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch).absolute())
