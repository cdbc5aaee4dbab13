"""What packing costs: python -m benchmarks.long_run [FILE] [--ranks 32 256] [--clients 100 1000]

No hour was recorded. A real capture of IOR is stretched to one: each second, each rank draws 997
samples and its share of waits from those of the real ranks, and its counters are theirs with
noise. The rows go to the packer as tables, so the time to parse the collector's lines is left out.

No large cluster was recorded either. One traced run of benchmarks/synthetic is written as its
collectors' lines, and packed by `import`. Its peer is `import --every-node`, up to 300 clients.
"""

import argparse
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from msgspec.structs import replace

from benchmarks.analysis_speed import KPTIPROF, PAIRS, compile_sources, measure
from benchmarks.synthetic.cluster import Cluster
from benchmarks.synthetic.spooled import write_spool
from kptiprof.tracer.capture.coarsening import SlicedRows, amounts_of
from kptiprof.tracer.recording.archive import Recording, read_recording, write_recording
from kptiprof.tracer.recording.tables import SCHEMAS

SECONDS = 3600
FREQUENCY = 997
SECOND_NS = 10**9
# Distinct seconds, from which the hour is drawn; making each anew would take longer than packing.
POOL = 97
MOST_UNSUMMED = 300
SLICED = ("thread_time", "samples", "waits", "syscalls", "syscall_latency")


class Stretcher:
    def __init__(self, real: Recording, run: int, ranks: int) -> None:
        self._chance, self._ranks = np.random.default_rng(1), ranks
        self._seconds = {}
        busy_s = real.rows_of_run("thread_time", run)["cpu_ns"].to_numpy().sum() / SECOND_NS
        for name in SLICED:
            rows = real.rows_of_run(name, run).to_pandas().assign(run=0, node=0, slice=0)
            rows = rows.assign(thread=0) if "thread" in rows else rows
            keys = [column for column in rows if column not in amounts_of(name)]
            model = rows.groupby(keys, as_index=False).sum()
            model[amounts_of(name)] /= busy_s
            if name == "samples":
                model["count"] *= FREQUENCY / model["count"].sum()
            self._seconds[name] = [self._draw(name, model) for _ in range(POOL)]

    def _draw(self, name: str, model: pd.DataFrame) -> pa.Table:
        """One second. A table without threads has the sum of all the ranks."""
        copies, factor = (self._ranks, 1) if "thread" in model else (1, self._ranks)
        means = np.tile(model[amounts_of(name)].to_numpy() * factor, (copies, 1))
        drawn = self._chance.poisson(means * self._chance.uniform(0.8, 1.2, (len(means), 1)))
        kept = np.flatnonzero(drawn[:, 0])
        rows = model.iloc[kept % len(model)].assign(
            **dict(zip(amounts_of(name), drawn[kept].T, strict=True))
        )
        rows = rows.assign(thread=kept // len(model)) if "thread" in model else rows
        return pa.Table.from_pandas(rows, SCHEMAS[name], preserve_index=False)

    def seconds(self, numbers: range) -> dict[str, pa.Table]:
        ids = np.array(numbers)
        columns = [ids * 0, ids * 0, ids, ids * SECOND_NS, (ids + 1) * SECOND_NS]
        tables = {"slices": pa.table(columns, SCHEMAS["slices"])}
        for name, pool in self._seconds.items():
            parts = [pool[at] for at in self._chance.integers(POOL, size=len(ids))]
            slices = pa.array(np.repeat(ids, list(map(len, parts))))
            tables[name] = pa.concat_tables(parts).set_column(2, "slice", slices)
        return tables


def pack_an_hour(source: Path, ranks: int) -> str:
    real = read_recording(source)
    run = next(at for at, each in enumerate(real.manifest.runs) if each.traced)
    stretcher, sliced = Stretcher(real, run, ranks), SlicedRows(SECONDS * SECOND_NS)
    started, rows, samples, step = time.process_time(), 0, 0, max(1, 1024 // ranks)
    for second in range(0, SECONDS, step):
        tables = stretcher.seconds(range(second, min(second + step, SECONDS)))
        rows += sum(map(len, tables.values()))
        samples += tables["samples"]["count"].to_numpy().sum()
        sliced.add(tables)
    sliced.fit()
    tables = {name: pa.concat_tables(parts) for name, parts in sliced.tables().items() if parts}
    assert tables["samples"]["count"].to_numpy().sum() == samples
    manifest = replace(real.manifest, runs=[real.manifest.runs[run]])
    tables["stacks"] = real.table("stacks")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "hour.kprof")
        write_recording(Recording(manifest, [real.outputs[run]], [real.hosts[run]], tables), path)
        megabytes = path.stat().st_size / 1e6
    return (
        f"| {ranks} | {rows:,} | {sum(map(len, tables.values())):,} | {sliced.width_ns / 1e9:g} s "
        f"| {megabytes:.1f} | {time.process_time() - started:.0f} "
        f"| {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} |"
    )


def spool_a_run(clients: int, folder: Path) -> float:
    """Returns its MB."""
    real = read_recording(PAIRS["examples/lustre, servers"][1])
    traced = next(at for at, run in enumerate(real.manifest.runs) if run.traced)
    write_spool(Cluster(real, clients), folder, runs=traced + 1)
    return sum(path.stat().st_size for path in folder.iterdir()) / 1e6


def pack_a_cluster(clients: int) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        spool, output = Path(scratch, "spool"), Path(scratch, "cluster.kprof")
        # In another process, since a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            megabytes = pool.submit(spool_a_run, clients, spool).result()
        command = [*KPTIPROF, "import", spool, "--force", "-o", output]
        summed = measure(*command)
        row = f"| {clients:,} | {megabytes:,.0f} | {output.stat().st_size / 1e6:.1f} | {summed} |"
        if clients > MOST_UNSUMMED:
            return f"{row} | |"
        whole = measure(*command, "--every-node")
        return f"{row} {whole} | {summed.mib / whole.mib:.2f}x |"


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    default = Path(__file__).parent.parent / "tests/data/ior-4k.kprof"
    parser.add_argument("file", type=Path, nargs="?", default=default)
    parser.add_argument("--ranks", type=int, nargs="*", default=[32, 256])
    parser.add_argument("--clients", type=int, nargs="*", default=[100, 300, 1000])
    options = parser.parse_args()
    print("| Ranks | Rows streamed | Rows kept | Slices | MB | CPU seconds | Peak MiB |")
    print("| --- " * 7 + "|")
    for ranks in options.ranks:
        with ProcessPoolExecutor(1) as pool:
            print(pool.submit(pack_an_hour, options.file, ranks).result(), flush=True)
    compile_sources()
    print("\n| Clients | MB sent | MB kept | Packing | With --every-node | Ratio of memory |")
    print("| --- " * 6 + "|")
    for clients in options.clients:
        print(pack_a_cluster(clients), flush=True)


if __name__ == "__main__":
    main()
