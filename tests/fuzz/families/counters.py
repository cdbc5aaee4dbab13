"""The text of Lustre's counters, and of the other files that a node sends from /proc."""

from pathlib import Path

from kptiprof.analysis.runs import counters
from kptiprof.tracer.backends.probing import facts_of
from kptiprof.tracer.cluster.looking import _sighting
from kptiprof.tracer.system.host import MOUNTS, snapshot_of
from tests.fuzz.target import Target

STATS = "start_time 1515403800.5 secs.nsecs\nread_bytes {} samples [bytes] 1 9 70\nopen 3 samples\n"
NODE = """\
lustre 1000 1 - Live 0x0 (OE)
microcode : 0x2b

timebase : 5
36 25 0:32 / /fs rw - lustre 10.0.0.1@tcp:/fs rw,flock
status: COMPLETE
"""
FILES = ("/proc/cpuinfo", "/proc/modules", "/proc/cmdline", MOUNTS, "/fs/mdt/a/recovery_status")


def growth(data):
    before, _, after = data.decode(errors="replace").partition("---\n")
    texts = {"before": before, "after": after}
    rows = [{"source": "/llite/0/stats", "when": key, "text": text} for key, text in texts.items()]
    grown = counters.Growth(rows, ["read"]).of(counters.Source(("llite/*/stats",), "read"))
    assert grown is None or grown >= 0
    counters._NID.findall(after)


def node_files(data):
    text = data.decode(errors="replace")
    files = dict.fromkeys(FILES, text)
    return snapshot_of(files, [Path("/fs/a")]), facts_of(text, text), _sighting(files)


TARGETS = [
    Target("lustre", growth, [f"{STATS.format(5)}---\n{STATS.format(9)}0@lo up\n"], ["read"], 600),
    Target("node-files", node_files, [NODE], ["\\040", " -- "], 400),
]
