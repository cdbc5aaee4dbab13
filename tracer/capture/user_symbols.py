"""Names the function at an offset in a program or library. Runs without privilege."""

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from elftools.elf.elffile import ELFFile
from numpy.typing import NDArray

_FUNCTION_TYPES = (2, 10)  # STT_FUNC, STT_GNU_IFUNC
_DEBUG_FOLDER = Path("/usr/lib/debug/.build-id")
# pyelftools takes a minute over a large program's symbols, so numpy reads that one table.
_SYMBOL_FIELDS = {
    64: [("name", "u4"), ("info", "u1"), ("", "V3"), ("start", "u8"), ("size", "u8")],
    32: [("name", "u4"), ("start", "u4"), ("size", "u4"), ("info", "u1"), ("", "V3")],
}


@dataclass(frozen=True)
class _Functions:
    segments: list[tuple[int, int, int]]  # file offset, size, address
    symbols: NDArray[np.void]
    starts: NDArray[np.int64]
    names: bytes

    def at(self, offset: int) -> str:
        for first, size, address in self.segments:
            if first <= offset < first + size:
                return self._at_address(offset - first + address)
        return ""

    def _at_address(self, address: int) -> str:
        end = int(np.searchsorted(self.starts, address, side="right"))
        if not end:
            return ""
        aliases = self.symbols[int(np.searchsorted(self.starts, self.starts[end - 1])) : end]
        names = [
            self.names[symbol["name"] : self.names.find(b"\0", symbol["name"])]
            for symbol in aliases
            if address < int(symbol["start"]) + int(symbol["size"])
        ]
        # `read` rather than `__libc_read`.
        best = min(names, key=lambda name: (name.startswith(b"_"), len(name), name), default=b"")
        return best.partition(b"@")[0].decode(errors="backslashreplace")


def function_at(path: Path, offset: int) -> str:
    """Empty where the file is gone or has no symbol that covers the offset."""
    functions = _read_functions(path)
    return functions.at(offset) if functions else ""


@functools.lru_cache(maxsize=64)
def _read_functions(path: Path) -> _Functions | None:
    try:
        if not (path.is_absolute() and path.is_file()):
            return None
        with path.open("rb") as file:
            elf = ELFFile(file)
            segments = [
                (segment["p_offset"], segment["p_filesz"], segment["p_vaddr"])
                for segment in elf.iter_segments("PT_LOAD")
            ]
            debug_file = _debug_file(elf)
            if debug_file is None:
                return _functions_of(elf, segments)
            with debug_file.open("rb") as debug:
                return _functions_of(ELFFile(debug), segments)
    except Exception:  # pyelftools raises many kinds for a bad file; none may cost a recording
        return None


def _debug_file(elf: ELFFile) -> Path | None:
    for segment in elf.iter_segments("PT_NOTE"):
        for note in segment.iter_notes():
            if note["n_type"] == "NT_GNU_BUILD_ID":
                path = _DEBUG_FOLDER / note["n_desc"][:2] / f"{note['n_desc'][2:]}.debug"
                return path if path.is_file() else None
    return None


def _functions_of(elf: ELFFile, segments: list[tuple[int, int, int]]) -> _Functions | None:
    table = elf.get_section_by_name(".symtab") or elf.get_section_by_name(".dynsym")
    if table is None:
        return None
    layout = np.dtype(_SYMBOL_FIELDS[elf.elfclass]).newbyteorder("<" if elf.little_endian else ">")
    symbols = np.frombuffer(table.data(), layout)
    symbols = symbols[np.isin(symbols["info"] & 0xF, _FUNCTION_TYPES) & (symbols["size"] > 0)]
    symbols = symbols[np.argsort(symbols["start"])]
    names = elf.get_section(table["sh_link"]).data()
    return _Functions(segments, symbols, symbols["start"].astype(np.int64), names)
