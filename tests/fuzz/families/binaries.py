"""Programs' symbols, kernel images, and the texts that the collector reads."""

import struct
import subprocess
from functools import cache
from types import SimpleNamespace

from kptiprof.tracer.capture import stream, user_symbols
from kptiprof.tracer.guests.kernels import kernel_release
from tests.fuzz.target import Target, as_file, in_memory
from tests.support import ROOT

KALLSYMS = "ffffffff81000000 T _text\nffffffff81000010 t f\t[m]\nffffffff81000090 d __this_module\n"
MAPS = "1000-2000 r-xp 00000000 08:01 12 /bin/a b\n3000-4000 rwxp 00000000 00:00 0 \n"
REQUESTS = [
    "* clock 12\n* patience 30\ntoken state\n* align\n* finish\n* abort\n* leave\n",
    "* trace --job-of=0 --frequency=997 --slice-ms=100 --function=m:f --rpcs=nfs --btf=b\n",
    "* trace --await-exec=1 --count=4:1:0:0:u:name --map-entries=8 --light\n",
]
SYMBOLS = b"\0f".ljust(16, b"\0") + struct.pack("<IBBHQQ", 1, 2, 0, 1, 0, 99)
IMAGE = bytes(0x202) + b"HdrS" + bytes(8) + b"\x10\0" + b"6.1.0 (a@b)\0"


def symbol_table(data):
    """pyelftools reads the rest of a program, and none of its errors is let out."""
    names, rest = data[:16], data[16:]
    table = _Section(rest[: len(rest) // 24 * 24])
    elf = SimpleNamespace(
        elfclass=64,
        little_endian=True,
        get_section_by_name=lambda _: table,
        get_section=lambda _: _Section(names),
    )
    name = user_symbols._functions_of(elf, [(0, 99, 0)]).at(5)
    assert name == "f" or data != SYMBOLS


class _Section(dict):
    def __init__(self, content):
        super().__init__(sh_link=0)
        self.data = lambda: content


@cache
def collector_parts(driver, *parts):
    """A driver beside this package, under the address and undefined-behaviour sanitizers."""
    binary, folder = as_file(b"", driver), ROOT / "tracer/collector"
    sources = [folder / f"{name}.c" for name in ("stream", "memory", "table", *parts)]
    flags = ["-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-D_GNU_SOURCE"]
    paths = [f"-I{each}" for each in (folder, ROOT / "probes", ROOT / "tracer/programs")]
    sources.append(ROOT / f"tests/fuzz/{driver}.c")
    subprocess.run(["cc", *flags, *paths, *sources, "-lbpf", "-o", binary], check=True)
    return subprocess.Popen([binary], stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def fed(child, data):
    child.stdin.write(struct.pack("=I", len(data)) + data)
    child.stdin.flush()
    return child


def as_requests(data):
    assert fed(collector_parts("requests", "event_counts"), data).stdout.readline(), "it died"


def in_collector(data):
    """Whatever the text, all that the collector prints of it must be readable."""
    child = fed(collector_parts("kernel_texts"), data)
    while not isinstance(line := stream.decode_line(child.stdout.readline()), stream.End):
        assert line, "it died, or printed a line that cannot be read"


TARGETS = [
    Target("elf-symbols", symbol_table, [SYMBOLS], most_bytes=120, is_text=False),
    Target(
        "bzimage", lambda data: kernel_release(in_memory(data)), [IMAGE], (), 700, is_text=False
    ),
    Target("kallsyms-and-maps", in_collector, [KALLSYMS, MAPS], ["[", "//anon", "__pfx_"], 3000),
    Target(
        "requests-and-options", as_requests, REQUESTS, ["--without", "--mitigate", "token"], 600
    ),
]
