"""Gets the kernel's types from its headers, through BCC, for a kernel that has no BTF.

The probes read only the fields in probes/kernel.h. BCC compiles an `offsetof` for each, and the
answers become a small BTF file, by which libbpf adapts the same probes as on any other kernel.
"""

import hashlib
import os
import re
import struct
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kptiprof.probes import catalog
from kptiprof.tracer.backends.btf import BtfWriter
from kptiprof.tracer.backends.programs import last_words, missing
from kptiprof.tracer.errors import KptiprofError
from kptiprof.tracer.files.output import whole_file

# The distribution's own Python, where its BCC is installed. PyPI's `bcc` is another project.
_PYTHONS = ("/usr/libexec/platform-python", "/usr/bin/python3", "/usr/bin/python2")
_NO_BCC = 3
_COMPILE = f"""
import binascii, sys
try:
    from bcc import BPF
except ImportError:
    sys.exit({_NO_BCC})
program = BPF(text=sys.stdin.read())
for name in sys.argv[1:]:
    print(binascii.hexlify(program.dump_func(name)).decode())
"""
_HEADERS = ("sched", "pid_namespace", "cred", "cgroup", "kernfs", "ptrace")
_RECORD = re.compile(r"(?ms)^(?:struct (\w+)|typedef struct) \{\n(.*?)^\} ?(\w*);")
_FIELD = re.compile(r"(?m)^ +(?:const )?([\w ]+?) (\*?)(\w+)(\[\d+\])?;")
_ENUM = re.compile(r"(?ms)^enum (\w+) \{(.*?)^\};")
_MOVE_NUMBER = (0xB7, 0xB4)


@dataclass(frozen=True)
class _Field:
    record: str  # as C names it: `struct pid`, or `kuid_t`
    name: str
    type: str
    is_pointer: bool
    is_array: bool

    @property
    def offset(self) -> str:
        return f"__builtin_offsetof({self.record}, {self.name})"

    @property
    def size(self) -> str:
        return f"sizeof((({self.record} *)0)->{self.name}{'[0]' * self.is_array})"


def headers_folder() -> Path:
    """Where BCC will look."""
    return Path(os.environ.get("BCC_KERNEL_SOURCE") or f"/lib/modules/{os.uname().release}/build")


def _generated(name: str) -> bytes:
    try:
        return (headers_folder() / "include/generated" / name).read_bytes()
    except OSError as error:
        release = os.uname().release
        what = f"The header tree {headers_folder()}"
        raise missing(what, f"linux-headers-{release}", f"kernel-devel-{release}") from error


def require_matching_headers() -> None:
    """Another build's offsets would load, and give nonsense."""
    if f'"{os.uname().release}"'.encode() not in _generated("utsrelease.h"):
        raise KptiprofError(
            f"The headers in {headers_folder()} are not those of Linux {os.uname().release}.",
            "Install the running kernel's, or point BCC_KERNEL_SOURCE at them.",
        )


def kernel_types() -> bytes:
    """Compiling takes seconds, so the result is kept for each build of the kernel."""
    declared = Path(catalog.__file__).with_name("kernel.h").read_text()
    build = _generated("utsrelease.h") + _generated("autoconf.h") + declared.encode()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    path = cache / "kptiprof/types" / f"{hashlib.sha256(build).hexdigest()[:32]}.btf"
    with suppress(OSError):
        return path.read_bytes()
    types = _describe(declared)
    with suppress(OSError, KptiprofError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with whole_file(path, force=True) as draft:
            draft.write_bytes(types)
    return types


def _describe(declared: str) -> bytes:
    fields = [
        # `task_struct___old` is libbpf's way to declare another version of a struct.
        _Field(typedef or f"struct {tag.partition('___')[0]}", name, kind, bool(star), bool(array))
        for tag, body, typedef in _RECORD.findall(declared)
        for kind, star, name, array in _FIELD.findall(body)
    ]
    records = list(dict.fromkeys(field.record for field in fields))
    enums = {name: re.findall(r"\w+", body) for name, body in _ENUM.findall(declared)}
    questions = [f"sizeof({record})" for record in records]
    questions += [question for field in fields for question in (field.offset, field.size)]
    answers = _evaluate(questions + [name for names in enums.values() for name in names])

    btf = BtfWriter([record for record in records if f"sizeof({record})" in answers])
    for record in btf.records:
        members = [
            (field.name, _type_of(field, answers[field.size], btf), answers[field.offset])
            for field in fields
            if field.record == record and field.offset in answers and field.size in answers
        ]
        btf.define(record, answers[f"sizeof({record})"], members)
    for enum, names in enums.items():
        btf.enum(enum, {name: answers[name] for name in names if name in answers})
    return btf.encoded()


def _type_of(field: _Field, size: int, btf: BtfWriter) -> int:
    if field.is_pointer:
        element = btf.pointer()
    else:
        element = btf.record(field.type) if field.type in btf.records else btf.integer(size)
    return btf.array(element) if field.is_array else element


def _evaluate(questions: list[str]) -> dict[str, int]:
    """Leaves out those that do not compile, such as a field that this kernel lacks."""
    done = _compile(questions)
    if done.returncode:
        failed = {int(line) for line in re.findall(rb"question:(\d+):\d+: error", done.stderr)}
        questions = [text for line, text in enumerate(questions, 1) if line not in failed]
        done = _compile(questions) if failed else done
    programs = [
        bytes.fromhex(line) for line in re.findall(r"(?m)^[0-9a-f]+$", done.stdout.decode())
    ]
    # Each program is one instruction that sets the result, and one that returns.
    are_numbers = all(len(code) == 16 and code[0] in _MOVE_NUMBER for code in programs)
    if done.returncode or len(programs) != len(questions) or not are_numbers:
        raise KptiprofError(
            f"BCC could not compile the headers in {headers_folder()}.", last_words(done.stderr)
        )
    numbers = (struct.unpack_from("=i", code, 4)[0] for code in programs)
    return dict(zip(questions, numbers, strict=True))


def _compile(questions: list[str]) -> "subprocess.CompletedProcess[bytes]":
    names = [f"answer_{at}" for at in range(len(questions))]
    text = "".join(f"#include <linux/{name}.h>\n" for name in _HEADERS) + '#line 1 "question"\n'
    for name, question in zip(names, questions, strict=True):
        text += f"int {name}(void *context) {{ enum {{ answer = {question} }}; return answer; }}\n"
    for python in filter(os.path.exists, _PYTHONS):
        command = [python, "-E", "-s", "-c", _COMPILE, *names]
        done = subprocess.run(
            command, input=text.encode(), capture_output=True, cwd="/", check=False
        )
        if done.returncode != _NO_BCC:
            return done
    raise missing("BCC", "python3-bpfcc", "python3-bcc")
