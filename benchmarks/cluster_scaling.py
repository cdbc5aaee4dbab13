"""Times `diff` on many nodes: python -m benchmarks.cluster_scaling [BASE NEW] [--nodes 1000 10000]

The input is synthetic. benchmarks/synthetic draws each of so many clients of 32 ranks, 4 MDS and
32 OSS from two real recordings of Lustre, and packs them as `record` does. Nothing but the time and
memory of `diff` is a measurement. Its peer is `diff` of the real recordings, by turns with it.
"""

import argparse
import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.analysis_speed import KPTIPROF, PAIRS, beside, compile_sources


def scale_up(source: Path, clients: int, output: Path) -> int:
    """Returns the number of rows that the nodes sent."""
    from benchmarks.synthetic.cluster import Cluster
    from benchmarks.synthetic.packed import Packer
    from kptiprof.tracer.recording.archive import read_recording, write_recording

    packer = Packer(Cluster(read_recording(source), clients))
    write_recording(packer.recording(), output, force=True)
    return packer.rows


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("sides", type=Path, nargs="*", default=PAIRS["examples/lustre, servers"])
    parser.add_argument("--nodes", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder for the synthetic recordings")
    options = parser.parse_args()
    if len(options.sides) != 2:
        parser.error("Give two recordings, or none.")
    compile_sources()
    print("| Clients | Rows sent | MB kept | `diff` | `diff` of the real nodes | Ratio |")
    print("| --- " * 6 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for clients in options.nodes:
            folder = options.keep or Path(scratch)
            scaled = [folder / f"synthetic-{name}-{clients}.kprof" for name in ("base", "new")]
            # In another process, since a child's peak memory starts from its parent's.
            with ProcessPoolExecutor(1) as pool:
                rows = sum(pool.map(scale_up, options.sides, [clients] * 2, scaled))
            megabytes = sum(path.stat().st_size for path in scaled) / 1e6
            command = [*KPTIPROF, "diff", *scaled]
            cells = beside([*KPTIPROF, "diff", *options.sides], command, options.rounds)
            print(f"| {clients:,} | {rows:,} | {megabytes:.0f} | {cells} |", flush=True)
        shown = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    print("\nThe last verdict, of synthetic nodes:\n" + shown.split("\n\n")[0])


if __name__ == "__main__":
    main()
