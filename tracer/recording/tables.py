"""The Parquet tables of a recording. Times are ns since the run started. See docs/format.md."""

import pyarrow as pa

from kptiprof.tracer.recording.thread_counters import THREAD_COUNTERS as THREAD_COUNTERS

FRAME_SEPARATOR = ";"
CUT_FRAME = "[...]"  # starts a user stack whose outer frames could not be found
LOADER_FRAME = "[dynamic loader]"

# The sources in `counters` that are lists of counts.
STATISTICS = r"(stats|/rpc/nfsd?)$"
# Only a recording whose nodes were summed has these.
CROWD_TABLES = ("crowd_threads", "crowd_slices", "node_time", "node_rpcs", "node_syscalls")
NODE_TIMES = (
    *("cpu_ns", "runnable_ns", "blocked_ns", "io_calls"),
    *("samples", "spinning", "waited_ns", "idle_ns"),
)

_INT = pa.int64()
_TEXT = pa.string()
_NAMES = pa.list_(_TEXT)
_CAPTURE = {"run": _INT, "node": _INT}
_SLICE = {**_CAPTURE, "slice": _INT}


def _integers(*names: str) -> dict[str, pa.DataType]:
    return dict.fromkeys(names, _INT)


def _texts(*names: str) -> dict[str, pa.DataType]:
    return dict.fromkeys(names, _TEXT)


# Who made a call or an RPC, and for which RPC or job.
_ORIGIN = {
    **_SLICE,
    **_texts("kind", "thread_class", "syscall", "protocol"),
    "opcode": _INT,
    "job": _TEXT,
}
_FUNCTION = {**_ORIGIN, **_texts("function", "module")}
_RPC = {**_ORIGIN, "side": _TEXT, "service": _INT}

SCHEMAS: dict[str, pa.Schema] = {
    name: pa.schema(columns)
    for name, columns in {
        "output_times": _integers("run", "end_offset", "time_ns"),
        "slices": {**_SLICE, **_integers("start_ns", "end_ns")},
        "windows": {**_SLICE, "open_ns": _INT},
        "collector_time": {**_SLICE, **_integers("cpu_ns", "ns_per_cpu")},
        "threads": {
            **_CAPTURE,
            **_integers("thread", "pid", "tid"),
            "name": _TEXT,
            "process": _TEXT,
            "kind": _TEXT,
            **_integers("start_ns", "end_ns"),
        },
        "thread_time": {**_SLICE, **_integers("thread", *THREAD_COUNTERS)},
        "syscalls": {
            **_SLICE,
            "abi": _TEXT,
            "name": _TEXT,
            **_integers("count", "errors", "bytes", "timed", "total_ns"),
        },
        "syscall_latency": {**_SLICE, "abi": _TEXT, "name": _TEXT, **_integers("log2_ns", "count")},
        "samples": {
            **_SLICE,
            "thread": _INT,
            "syscall": _TEXT,
            "place": _TEXT,
            "stack": _INT,
            "user_function": _TEXT,
            "user_object": _TEXT,
            "count": _INT,
        },
        "thunks": {
            **_SLICE,
            "thread": _INT,
            "syscall": _TEXT,
            "stack": _INT,
            **_texts("kind", "function", "module"),
            "offset": _INT,
            **_texts("target", "target_module"),
            "count": _INT,
        },
        "call_sites": {
            **_SLICE,
            "thread": _INT,
            **_texts("syscall", "callers"),
            **_integers("samples", "count", "total_ns", "bytes"),
        },
        "waits": {
            **_SLICE,
            "thread": _INT,
            "syscall": _TEXT,
            "stack": _INT,
            "thinned": pa.bool_(),
            **_integers("count", "blocked_ns"),
        },
        "wakers": {
            **_SLICE,
            "thread": _INT,
            "syscall": _TEXT,
            **_integers("stack", "waker", "blocked_ns"),
        },
        "stacks": {"stack": _INT, "frames": _NAMES, "modules": _NAMES},
        "profile": {
            **_CAPTURE,
            **_texts("process", "syscall", "place"),
            **_integers("stack", "user_frames", "samples"),
            "weight": pa.float64(),
        },
        "functions": {
            **_FUNCTION,
            **_integers("stack", "entries", "returns", "total_ns", "self_ns", "blocked_ns"),
        },
        "function_latency": {**_FUNCTION, **_integers("log2_ns", "count")},
        "function_hits": {**_SLICE, **_integers("thread", "kprobe_hits", "fentry_hits")},
        "rpcs": {
            **_RPC,
            **_integers("count", "total_ns", "client_ns", "waited_ns", "queued", "queue_ns"),
        },
        "handlers": {
            **_RPC,
            **_integers("log2_bytes", "count", "total_ns", "queue_ns", "cpu_ns", "runnable_ns"),
            **_integers("switches", "kprobe_hits", "fentry_hits"),
        },
        "rpc_latency": {**_RPC, **_integers("log2_ns", "count")},
        "rpc_samples": {
            **_RPC,
            "peer": _TEXT,
            **_integers("xid", "total_ns", "client_ns", "queue_ns"),
        },
        "event_counts": {
            **_CAPTURE,
            **_texts("event", "mode"),
            **_integers("count", "enabled_ns", "running_ns"),
        },
        "counters": {**_CAPTURE, **_texts("when", "source", "text")},
        "crowd_threads": {**_CAPTURE, **_integers("thread", "threads")},
        "crowd_slices": {**_SLICE, **_integers("start_ns", "end_ns")},
        "node_time": {
            **_CAPTURE,
            **_integers("start_ns", "end_ns", "thread", "threads", *NODE_TIMES),
        },
        "node_rpcs": {
            **_CAPTURE,
            **_integers("start_ns", "end_ns"),
            **_texts("thread_class", "protocol"),
            **_integers("opcode", "service", "count", "total_ns", "queued", "queue_ns"),
        },
        "node_syscalls": {**_CAPTURE, "name": _TEXT, "count": _INT},
    }.items()
}
