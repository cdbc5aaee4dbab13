"""Makes a recording of the output of bpftrace scripts that were run by hand."""

import io
from collections.abc import Sequence

from kptiprof.probes.catalog import KERNEL
from kptiprof.tracer.backends.bpftrace_json import NAME, BpftraceOutput
from kptiprof.tracer.backends.probing import load_packs
from kptiprof.tracer.backends.writer import StreamWriter
from kptiprof.tracer.capture.table_builder import TableBuilder
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.recording.archive import Recording
from kptiprof.tracer.recording.manifest import Manifest, Run


def bpftrace_recording(outputs: Sequence[BpftraceOutput], manifest: Manifest) -> Recording:
    """Each is one traced stretch, as from `record --pid` or `--duration`."""
    if len({bool(output.pid) for output in outputs}) > 1:
        raise KptiprofError(
            "Some of the files follow a process, and some the whole machine.", "Import them apart."
        )
    catalog, _ = load_packs([])
    named = (name for output in outputs for name in output.packs if name in catalog.packs)
    manifest.source, manifest.packs = NAME, list(dict.fromkeys(named))
    modules = {
        point.function: point.module
        for name in manifest.packs
        for point in catalog.pack(name).points
        if point.module != KERNEL
    }
    builder = TableBuilder()
    for index, output in enumerate(outputs):
        lines = io.BytesIO()
        output.write(StreamWriter(lines), bool(output.pid), modules, output.end_ns)
        lines.seek(0)
        capture = builder.add_capture(lines, index, output.start_ns)
        capture.scope = "job" if output.pid else "machine"
        wall_s = max(output.end_ns - output.start_ns, 0) / 1e9
        manifest.runs.append(Run(pair=index, traced=True, wall_s=wall_s, captures=[capture]))
    return Recording(manifest, [b""] * len(outputs), [[] for _ in outputs], builder.tables())
