"""Dumps of a host's state."""

from benchmarks.readers.case import Case, padded, text_of
from kptiprof.analysis.state import interpret
from kptiprof.analysis.state.dumps import MAX_DUMP_BYTES, read_dump
from kptiprof.tracer.files.text import read_bounded
from tests.state_dumps import FLAGS, LAYOUTS, MODEL, USUAL

CPU = f"processor\t: {{}}\nmodel name\t: {MODEL}\nflags\t\t: {FLAGS}{' avx512' * 100}\n\n"


def read(path):
    assert interpret(read_dump(read_bounded(path, MAX_DUMP_BYTES, ""), "dump")).pti == "on"


def case(name, write, usual):
    return Case(name, write, read, usual, MAX_DUMP_BYTES, padded(write))


CASES = [
    case("cpuinfo", text_of(CPU.format, LAYOUTS["grep"](USUAL)), 200_000),
    case(
        "sysctl",
        text_of("net.ipv4.conf.eth{}.tag = 0\n".format, "kernel.pti_enabled = 1\n"),
        50_000,
    ),
    *(
        case(name, text_of(lambda _, name=name: LAYOUTS[name](USUAL)), 10_000)
        for name in ("lscpu-en", "inxi-80", "checker")
    ),
]
