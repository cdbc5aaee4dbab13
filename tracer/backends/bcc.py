"""The BCC back end: the collector's own probes, adapted to the kernel's headers by BCC."""

import tempfile
from typing import IO

from kptiprof.tracer.backends.collector import TraceOptions, Tracing
from kptiprof.tracer.backends.interface import Target, Tracer
from kptiprof.tracer.backends.kernel_types import kernel_types, require_matching_headers
from kptiprof.tracer.backends.writer import StreamWriter
from kptiprof.tracer.capture import stream

NAME = "bcc"
_NEED_KERNEL_BTF = ("--without=task-btf", "--without=fentry")


def start_with_headers(options: TraceOptions, target: Target, capture: IO[bytes]) -> Tracer:
    require_matching_headers()
    # A copy, since root may be unable to read a home folder on NFS.
    with tempfile.NamedTemporaryFile(prefix="kptiprof-", suffix=".btf") as types:
        types.write(kernel_types())
        types.flush()
        StreamWriter(capture).write(stream.Source(NAME, []))
        arguments = [*target.arguments(), *options.arguments(), *_NEED_KERNEL_BTF]
        return Tracing([*arguments, f"--btf={types.name}"], capture)
