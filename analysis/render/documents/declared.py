"""Fills a declared type from a result, so that no rename inside can change a key."""

import math
from dataclasses import dataclass, fields
from functools import reduce
from typing import Annotated, Any, ClassVar, Self, dataclass_transform, get_args, get_origin

import msgspec

JSON_VERSION = 1

Real = float | None  # null where it was not measured
Range95 = tuple[float, float] | None  # null with too few runs
Tested = bool | None  # null with too few runs
# For each field: its name, its path in the source, and the declared type within it, if any.
_Plan = list[tuple[str, list[str], "type[Declared] | None"]]


@dataclass(frozen=True)
class At:
    """Where the source keeps a field's value, if not under its name: `loss.measured_pct`.

    A path that meets None gives None. The empty path is the source itself.
    """

    path: str


@dataclass_transform()
class Declared:
    _plan: ClassVar[_Plan]

    def __init_subclass__(cls) -> None:
        cls._plan = _plan_of(dataclass(cls, eq=False, repr=False))

    @classmethod
    def of(cls, source: object = None, **given: object) -> Self:
        values = {}
        for name, path, inner in cls._plan:
            value = given[name] if name in given else reduce(_step, path, source)
            values[name] = _filled(value, inner)
        return cls(**values)

    @classmethod
    def copy(cls, other: "Declared", **given: object) -> Self:
        """From another declared type that has the remaining fields."""
        values = vars(other) | given
        return cls(**{name: values[name] for name, _, _ in cls._plan})


def _step(source: Any, name: str) -> Any:
    if source is None:
        return None
    return source[name] if isinstance(source, dict) else getattr(source, name)


def _plan_of(kind: Any) -> _Plan:
    plan = []
    for each in fields(kind):
        marks = get_args(each.type)[1:] if get_origin(each.type) is Annotated else ()
        path = next((mark.path for mark in marks if isinstance(mark, At)), each.name)
        plan.append((each.name, path.split(".") if path else [], _declared_in(each.type)))
    return plan


def _declared_in(hint: Any) -> type[Declared] | None:
    if isinstance(hint, type) and issubclass(hint, Declared):
        return hint
    return next(filter(None, map(_declared_in, get_args(hint))), None)


def _filled(value: Any, kind: type[Declared] | None) -> Any:
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if kind is None or value is None or isinstance(value, Declared):
        return value
    return (
        [_filled(each, kind) for each in value]
        if isinstance(value, list | tuple)
        else kind.of(value)
    )


class Document(Declared):
    json_version: int

    @classmethod
    def of(cls, source: object = None, **given: object) -> Self:
        return super().of(source, **given, json_version=JSON_VERSION)


def _builtin(value: Any) -> Any:
    """numpy scalars and paths, which msgspec does not know."""
    return value.item() if hasattr(value, "item") else str(value)


def as_builtins(document: Declared) -> dict[str, Any]:
    keys: dict[str, Any] = msgspec.to_builtins(document, enc_hook=_builtin)
    return keys


def to_json(document: Document) -> bytes:
    """UTF-8 in any locale."""
    return msgspec.json.format(msgspec.json.encode(document, enc_hook=_builtin)) + b"\n"
