"""A simulated side whose samples in thunks have call sites. Nothing here was measured."""

import pyarrow as pa

from kptiprof.analysis.stacks import frames
from kptiprof.tracer.recording.tables import SCHEMAS
from tests.simulation import ENTRY, RETPOLINES, plus, simulate

THUNK = f"read:{ENTRY};ksys_read;vfs_read;__x86_indirect_thunk_rax"
# Kind, function, module, offset, target and its module, and their share of the thunk's samples.
SITES = {
    ("call", "vfs_read", "", 0x20, "ll_file_read_iter", "lustre"): 0.4,
    ("call", "vfs_read", "", 0x90, "one", ""): 0.2,
    ("call", "vfs_read", "", 0x90, "other", ""): 0.1,
    ("jump", "cl_io_start.isra.0", "obdclass", 0, "osc_io_start", "osc"): 0.1,
    ("jump", "cl_io_start.isra.0", "obdclass", 0, "lov_io_start", "lov"): 0.1,
    ("return", "vfs_read", "", 0x30, "rw_verify_area", ""): 0.1,
}


def with_sites(sites=SITES, build="aa11", seed=1, kernel="6.1.0", kept=1.0):
    host = RETPOLINES | {"uname": f"Linux\nnode\n{kernel}\n#1\nx86_64"}
    side = simulate(plus({THUNK: 200}), host=host, seed=seed)
    recording = side.recordings[0]
    leaves = {r["stack"]: r["frames"][-1:] for r in recording.table("stacks").to_pylist()}
    names = ("kind", "function", "module", "offset", "target", "target_module")
    rows = [
        row | dict(zip(names, site, strict=True)) | {"count": round(row["count"] * share * kept)}
        for row in recording.table("samples").to_pylist()
        if any(map(frames.is_thunk, leaves[row["stack"]]))
        for site, share in sites.items()
    ]
    recording.tables["thunks"] = pa.Table.from_pylist(rows, SCHEMAS["thunks"])
    for run in recording.manifest.runs:
        for capture in run.captures:
            capture.builds = {"": build, "obdclass": "bb22"}
    return side
