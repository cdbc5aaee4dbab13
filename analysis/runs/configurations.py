"""Sorts two sides' runs by what was run, so that different benchmarks never pass for repeats."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from pathlib import PurePath

from kptiprof.analysis.runs.sides import RunRecord, Side
from kptiprof.analysis.text import abridged, quantity

Setting = tuple[str, int | float | str]
# The benchmarks in a run's output, each with its parameters.
Signature = tuple[tuple[str, tuple[Setting, ...]], ...]

# From the disks up.
_LAYERS = ("fio", "obdfilter-survey", "lnet-selftest", "mdtest", "ior")
_FIRST_SETTINGS = ("nodes", "ranks", "transfer_bytes")
# These follow from the others, or say only how often the benchmark repeated itself.
_INCIDENTAL = ("iterations", "rows")
_MOST_SETTINGS_NAMED = 3
_PATH = re.compile(r"[^=]*/.*")


@dataclass
class Configuration:
    """One of the two lists of runs is empty if only the other side ran it."""

    signature: Signature
    base: list[RunRecord] = field(default_factory=list)
    new: list[RunRecord] = field(default_factory=list)
    name: str = ""

    @property
    def is_paired(self) -> bool:
        return bool(self.base and self.new)

    @property
    def tool(self) -> str:
        return self.signature[0][0] if self.signature else ""

    @property
    def settings(self) -> dict[str, int | float | str]:
        return dict(self.signature[0][1]) if self.signature else {}


def find_configurations(base: Side, new: Side) -> list[Configuration]:
    """Empty if each side ran one thing: those two compare, even if they differ."""
    by_signature: dict[Signature, Configuration] = {}
    for side, other in ((base, new), (new, base)):
        for record, signature in _signatures(side, other):
            group = by_signature.setdefault(signature, Configuration(signature))
            (group.base if side is base else group.new).append(record)
    found = [each for group in by_signature.values() for each in _by_command(group)]
    if sum(bool(each.base) for each in found) < 2 and sum(bool(each.new) for each in found) < 2:
        return []
    _name(found)
    return sorted(found, key=_order)


def _signature(record: RunRecord) -> Signature:
    described = (
        (each.tool, tuple(sorted(i for i in each.parameters.items() if i[0] not in _INCIDENTAL)))
        for each in record.results
    )
    return tuple(dict.fromkeys(described))


def _signatures(side: Side, other: Side) -> list[tuple[RunRecord, Signature]]:
    """A failed run may not have printed its parameters, so it goes with its command's good runs."""
    good = {_command(record): _signature(record) for record in (*other.usable, *side.usable)}
    return [
        (run, good.get(_command(run), _signature(run)) if run.failure else _signature(run))
        for run in side.runs
    ]


def _command(record: RunRecord) -> tuple[str, ...]:
    return tuple(record.recording.manifest.command)


def _without_paths(record: RunRecord) -> tuple[str, ...]:
    program, *words = _command(record) or ("",)
    return PurePath(program).name, *(_PATH.sub("PATH", word) for word in words)


def _by_command(group: Configuration) -> list[Configuration]:
    """Parameters do not tell everything: the same IOR may run on two file systems."""
    pairs, rest = _pair_by(_command, group)
    more, rest = _pair_by(_without_paths, rest)
    if all(len({_without_paths(record) for record in side}) <= 1 for side in (rest.base, rest.new)):
        return [*pairs, *more, *([rest] if rest.base or rest.new else [])]
    return [*pairs, *more, *_grouped(_without_paths, rest)]


def _grouped(key: Callable[[RunRecord], Hashable], group: Configuration) -> list[Configuration]:
    parts: dict[Hashable, Configuration] = {}
    for record in group.base:
        parts.setdefault(key(record), Configuration(group.signature)).base.append(record)
    for record in group.new:
        parts.setdefault(key(record), Configuration(group.signature)).new.append(record)
    return list(parts.values())


def _pair_by(
    key: Callable[[RunRecord], Hashable], group: Configuration
) -> tuple[list[Configuration], Configuration]:
    parts = _grouped(key, group)
    rest = Configuration(group.signature)
    for part in parts:
        if not part.is_paired:
            rest.base += part.base
            rest.new += part.new
    return [part for part in parts if part.is_paired], rest


def _name(found: list[Configuration]) -> None:
    """By their files, if each has one name on both sides; else by what sets them apart."""
    stems = [
        {path.stem for run in each.base + each.new if (path := run.recording.path)}
        for each in found
    ]
    by_file = all(len(own) == 1 for own in stems) and len(set().union(*stems)) == len(found)
    names = [min(own) for own in stems] if by_file else [_describe(each, found) for each in found]
    seen: Counter[str] = Counter()
    for each, name in zip(found, names, strict=True):
        seen[name] += 1
        each.name = name + f" #{seen[name]}" * (names.count(name) > 1)


def _describe(one: Configuration, found: list[Configuration]) -> str:
    kin = [each for each in found if each.tool == one.tool]
    keys = dict.fromkeys([*_FIRST_SETTINGS, *one.settings])
    differing = [
        _setting_text(key, one.settings[key])
        for key in keys
        if key in one.settings and len({each.settings.get(key) for each in kin}) > 1
    ]
    twins = [set(_first_command(each)) for each in kin if each.signature == one.signature]
    words = _first_command(one)
    own_words = [word for word in words[1:] if not all(word in twin for twin in twins)]
    program = one.tool or (PurePath(words[0]).name if words else "log")
    details = differing[:_MOST_SETTINGS_NAMED] + [abridged(shlex.join(own_words))] * bool(own_words)
    return f"{program} {', '.join(details)}".strip()


def _first_command(one: Configuration) -> tuple[str, ...]:
    return _command((one.base or one.new)[0])


def _setting_text(key: str, value: int | float | str) -> str:
    if isinstance(value, str):
        return value
    if key.endswith("_bytes"):
        size = re.sub(r"\.0+ ", " ", quantity(value, "B"))
        return size if key == "transfer_bytes" else f"{key.removesuffix('_bytes')} {size}"
    return f"{value:,.10g} {key.removesuffix('s') if value == 1 else key}"


def _order(one: Configuration) -> tuple[int, list[float], list[tuple[str, int]]]:
    layer = _LAYERS.index(one.tool) if one.tool in _LAYERS else len(_LAYERS)
    sizes = [float(one.settings.get(key, 0)) for key in _FIRST_SETTINGS]
    parts = re.findall(r"(\D*)(\d{0,18})", one.name)
    return layer, sizes, [(text, int(digits or 0)) for text, digits in parts]


def side_of(side: Side, runs: list[RunRecord]) -> Side:
    recordings = {id(record.recording): record.recording for record in runs}
    return Side(side.name, list(recordings.values()), runs)
