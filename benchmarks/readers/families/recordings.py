"""The collector's stream, a recording, and a probe pack."""

import zipfile

from benchmarks.readers.case import Case, padded, text_of
from kptiprof.probes.catalog import PackError
from kptiprof.probes.pack_files import MAX_PACK_BYTES, load_catalog
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.importers.captures import MAX_CAPTURE_BYTES, open_input
from kptiprof.tracer.recording.archive import read_recording, write_recording

START = """["state","before",[["uname","Linux\\nn1"]]]
["ready",1,"cpu-clock",99,0,0]
["thread",1,7,7,"app","workload",0,0]
"""
PACK = (
    '[roles]\nsite = { tier = "client", modules = ["m"] }\n[layers]\nsite = { modules = ["m"] }\n'
)
POINT = '[[points]]\nlayer = "site"\nmodule = "m"\nroles = ["site"]\nfunctions = ["f{}"]\n'
LARGEST_MEMBER = 256 << 20


def one_slice(n):
    samples = (f'["sample",{n},1,"read","user",0,0,0,1,"f{at}"]\n' for at in range(50))
    return f'{"".join(samples)}["slice",{n},{n * 10**8},{(n + 1) * 10**8}]\n["complete",{n}]\n'


write_capture = text_of(one_slice, START, '["end"]\n')


def read_capture(path):
    assert len(open_input(path).table("samples")) >= 50


def write_archive(path, size):
    write_capture(path, size)
    write_recording(open_input(path), path, force=True)


def write_large_member(path, size):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("manifest.json", bytes(size))


def read_archive(path):
    assert len(read_recording(path).table("samples")) >= 50


def read_pack(path):
    try:
        assert load_catalog([path], user_packs=False).pack(path.stem).points
    except PackError as error:
        raise KptiprofError(str(error)) from error


CASES = [
    Case(
        "stream", write_capture, read_capture, 1_000_000, MAX_CAPTURE_BYTES, padded(write_capture)
    ),
    Case("archive", write_archive, read_archive, 1_000_000, LARGEST_MEMBER, write_large_member),
    Case("pack", text_of(POINT.format, PACK), read_pack, 20_000, MAX_PACK_BYTES),
]
