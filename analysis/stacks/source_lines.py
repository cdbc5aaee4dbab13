"""Finds the source line of a place in the kernel or a module, with binutils' addr2line."""

import os
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from kptiprof.tracer.errors import KptiprofError

INSTALLED = Path("/usr/lib/debug/.build-id")
_CORE = ""
_DEBUG_FILE = re.compile(r"vmlinux.*|(?P<module>.+)\.ko(\.debug)?")
_BUILD_ID = re.compile(r"[0-9a-f]{3,128}")
# A line of `objdump -t`: address, flags that end in F for a function, section, size and name.
_FUNCTION = re.compile(r"(?m)^([0-9a-f]+) .{6}F (\S+)\t([0-9a-f]+) +(?:\.\w+ )?(\S+)$")
# The innermost function and line that `addr2line -afi` gives for each address.
_INNERMOST = re.compile(r"(?m)^0x([0-9a-f]+)\n(.*)\n(.*):([1-9]\d*)")


class Place(NamedTuple):
    """A return address."""

    module: str
    build: str
    symbol: str
    offset: int


@dataclass(frozen=True)
class SourceLine:
    file: str
    number: int
    function: str  # which may have been inlined

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


class DebugInfo:
    """The files and folders that a user gave, and the installed debug packages.

    A file is used only if it has the build id that was recorded.
    """

    def __init__(self, paths: Sequence[Path] = (), without_folders: bool = False) -> None:
        self._paths, self._without_folders = paths, without_folders
        self._lines: dict[Place, SourceLine | None] = {}
        self.of_other_builds: set[str] = set()  # modules that only such a file was given for
        for file in (path for path in paths if not (path.is_dir() or build_id(path))):
            raise KptiprofError(
                f"{file} is not an ELF file with a build id.",
                "Give --debuginfo an uncompressed vmlinux or .ko, or a folder that holds them.",
            )

    @property
    def was_given(self) -> bool:
        return bool(self._paths)

    def lines(self, places: Iterable[Place]) -> dict[Place, SourceLine | None]:
        by_build: dict[tuple[str, str], list[Place]] = defaultdict(list)
        for place in set(places) - self._lines.keys():
            by_build[place.module, place.build].append(place)
            self._lines[place] = None
        for build, own in by_build.items():
            if file := self._file_of(*build):
                self._lines |= self._read(file, own)
        return self._lines

    @cached_property
    def _by_module(self) -> dict[str, list[Path]]:
        found = defaultdict(list)
        for folder in (path for path in self._paths if path.is_dir()):
            for parent, _, names in os.walk(folder):
                for name in names:
                    if (module := _module_in(name)) is not None:
                        found[module].append(Path(parent, name))
        for file in (path for path in self._paths if not path.is_dir()):
            found[_module_in(file.name) or _CORE].append(file)
        return found

    def _file_of(self, module: str, build: str) -> Path | None:
        if not _BUILD_ID.fullmatch(build):
            return None
        named = self._by_module.get(module, [])
        given = (path for path in self._paths if not path.is_dir())
        files = [*named, *given, INSTALLED / build[:2] / f"{build[2:]}.debug"]
        fitting = [file for file in files if build_id(file) == build]
        if named and not fitting:
            self.of_other_builds.add(module)
        # A stripped copy has the same build id.
        return max(fitting, key=lambda file: file.stat().st_size, default=None)

    def _read(self, file: Path, places: list[Place]) -> Iterator[tuple[Place, SourceLine]]:
        wanted, functions = {place.symbol for place in places}, defaultdict(list)
        for start, section, size, name in _FUNCTION.findall(self._run("objdump", "-t", file)):
            if name in wanted:
                functions[name].append((section, int(start, 16), int(size, 16)))
        by_section: dict[str, dict[int, Place]] = defaultdict(dict)
        for place in places:
            holders = [each for each in functions[place.symbol] if place.offset <= each[2]]
            if len(holders) == 1:  # static functions may share a name
                section, start, _ = holders[0]
                by_section[section][start + place.offset - 1] = place
        for section, own in by_section.items():
            # A module's addresses count from the start of each section.
            within = ["-j", section] * (next(iter(own.values())).module != _CORE)
            said = self._run("addr2line", "-afi", *within, "-e", file, *map(hex, own))
            for address, function, path, number in _INNERMOST.findall(said):
                path = os.path.basename(path) if self._without_folders else os.path.normpath(path)
                if path != "??" and int(address, 16) in own:
                    yield own[int(address, 16)], SourceLine(path, int(number), function)

    def _run(self, *command: str | Path) -> str:
        words = [each.absolute() if isinstance(each, Path) else each for each in command]
        try:
            done = subprocess.run(words, capture_output=True, text=True, errors="replace")
        except FileNotFoundError as error:
            if not self.was_given:
                return ""
            raise KptiprofError(
                f"--debuginfo needs {command[0]}, which was not found.", "Install binutils."
            ) from error
        return done.stdout


def _module_in(file_name: str) -> str | None:
    found = _DEBUG_FILE.fullmatch(file_name)
    return (found["module"] or _CORE).replace("-", "_") if found else None


def build_id(path: Path) -> str | None:
    try:
        if not path.is_file():
            return None
        from elftools.elf.elffile import ELFFile  # slow to load, and seldom needed

        with path.open("rb") as file:
            notes = (
                n for each in ELFFile(file).iter_sections("SHT_NOTE") for n in each.iter_notes()
            )
            ids = (note["n_desc"] for note in notes if note["n_type"] == "NT_GNU_BUILD_ID")
            return next((each for each in ids if isinstance(each, str)), None)
    except Exception:  # pyelftools raises many kinds for a bad file
        return None
