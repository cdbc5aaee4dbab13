"""A large cluster's host states, which are kept as changes."""

import zipfile

import msgspec
import pytest

from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.recording.archive import Recording, read_recording, write_recording
from kptiprof.tracer.recording.manifest import Capture, HostSnapshots, Manifest, Node, Run
from kptiprof.tracer.recording.states import Change, States

NODES = 100


def written(path, captures=()):
    def state(node):
        return {"uname": f"Linux\nc{node}", "modules": "lustre\n" * 1000}

    hosts = [HostSnapshots(node=at, before=state(at), after=state(at)) for at in range(NODES)]
    hosts[5].after, hosts[6].before = {}, {"only": "here"}
    nodes = [Node(name=f"c{at}") for at in range(NODES)]
    runs = [Run(captures=list(captures)), Run()]
    manifest = Manifest(written_by="test", created="", source="libbpf", nodes=nodes, runs=runs)
    write_recording(Recording(manifest, [b"", b""], [hosts, hosts]), path)
    return hosts


def test_they_come_back_whole_from_a_fraction_of_the_text(tmp_path):
    hosts = written(path := tmp_path / "many.kprof")
    assert read_recording(path).hosts == [hosts, hosts]
    with zipfile.ZipFile(path) as archive:
        assert archive.getinfo("states.json").file_size < len(msgspec.json.encode(hosts)) / 20


@pytest.mark.parametrize(
    ("states", "reason"),
    [
        (States([Change({"a": "a" * 10**6}, [])] + [Change({}, [])] * 10**4, [[], []]), "unpack"),
        (
            States(
                [Change(dict.fromkeys(map(str, range(10**4)), ""), [])] + [Change({}, [])] * 10**4,
                [[], []],
            ),
            "unpack",
        ),
        (States([Change({}, [])], [[(1, 0, 1)], []]), "does not hold"),
        (States([Change({}, [])], [[(1, 0, 0)] * 2, []]), "two states"),
        (States([Change({}, [])], [[(NODES, 0, 0)], []]), "does not list"),
        (States([], []), "damaged"),
    ],
)
def test_bad_ones_are_refused(tmp_path, states, reason):
    written(good := tmp_path / "good.kprof")
    with zipfile.ZipFile(good) as source, zipfile.ZipFile(tmp_path / "bad.kprof", "w") as bad:
        for name in source.namelist():
            own = msgspec.json.encode(states) if name == "states.json" else source.read(name)
            bad.writestr(name, own)
    with pytest.raises(KptiprofError, match=reason):
        read_recording(tmp_path / "bad.kprof")


def test_a_sum_into_a_node_without_sums_is_refused(tmp_path):
    written(tmp_path / "bad.kprof", [Capture(node=1, event="", frequency_hz=1, summed_into=2)])
    with pytest.raises(KptiprofError, match="holds no sums"):
        read_recording(tmp_path / "bad.kprof")
