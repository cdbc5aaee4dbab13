"""Reads probe packs. Each is a TOML file named after it; see packs/ and docs/probe-packs.md.

Ours are read first, then those in ~/.config/kptiprof/packs, then any given by path. A later file
adds to an earlier one.
"""

import json
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated

import msgspec

from kptiprof.probes.catalog import (
    BUILT_IN,
    SETS,
    TIERS,
    Catalog,
    FunctionName,
    Label,
    Layer,
    ModuleName,
    Pack,
    PackError,
    PackTable,
    Point,
    ProbeSet,
    Protocol,
    Role,
    Threads,
    Wait,
    as_loaded,
)

MAX_PACK_BYTES = 1 << 20


class _PointGroup(PackTable, frozen=True):
    layer: Label
    module: ModuleName
    roles: Annotated[tuple[Label, ...], msgspec.Meta(min_length=1)]
    functions: Annotated[tuple[FunctionName, ...], msgspec.Meta(min_length=1)]
    set: ProbeSet = "default"
    optional: bool = False
    note: str = ""


class _PackFile(PackTable, frozen=True):
    extends: Label | None = None
    description: str = ""
    on_request: bool = False
    rpcs: Protocol | None = None
    roles: dict[Label, Role] = msgspec.field(default_factory=dict)
    layers: dict[Label, Layer] = msgspec.field(default_factory=dict)
    threads: tuple[Threads, ...] = ()
    waits: tuple[Wait, ...] = ()
    points: tuple[_PointGroup, ...] = ()


def user_folder() -> Path:
    config = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return Path(config) / "kptiprof" / "packs"


def load_catalog(paths: Iterable[Path] = (), user_packs: bool = True) -> Catalog:
    """Our packs, the user's own, and those at `paths`, which are files or folders of them."""
    folders = [BUILT_IN]
    if user_packs and os.path.isdir(user_folder()):
        folders.append(user_folder())
    packs: dict[str, Pack] = {}
    own_files = []
    for place in (*folders, *paths):
        texts = {path: _read_text(path) for path in _pack_files(place)}
        files = [(path, _parse(text, path)) for path, text in texts.items()]
        # A file may extend another in its folder, whatever their names.
        for path, file in sorted(files, key=lambda pair: pair[1].extends is not None):
            _apply(packs, file, path)
            own_files += [(path.name, texts[path])] * (place != BUILT_IN)
    return Catalog(packs.values(), own_files)


def catalog_with(own_files: tuple[tuple[str, str], ...]) -> Catalog:
    """Our packs, and another catalog's `own_files`."""
    packs = load_catalog(user_packs=False).packs
    for name, text in own_files:
        _apply(packs, _parse(text, Path(name)), Path(name))
    return Catalog(packs.values(), own_files)


def _apply(packs: dict[str, Pack], file: _PackFile, path: Path) -> None:
    if file.extends and file.extends not in packs:
        raise PackError(
            f"The probe pack {path} extends {file.extends!r}, which does not exist.",
            f"Choose from {', '.join(sorted(packs))}.",
        )
    name = file.extends or path.stem
    pack = _extend(packs.pop(name, Pack(name)), file, path)
    _check_references(pack, packs.values(), path)
    packs[name] = pack


def pack_name(path: Path) -> str:
    """The pack that a file defines or extends."""
    return _parse(_read_text(path), path).extends or path.stem


def _pack_files(place: Path) -> list[Path]:
    if not os.path.isdir(place):
        return [place]
    try:
        return sorted(p for p in place.iterdir() if p.suffix == ".toml" and p.name[0] != ".")
    except OSError as error:
        raise PackError(f"Could not list {place}: {error.strerror}.", "Check its mode.") from error


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_PACK_BYTES + 1)
        if len(data) > MAX_PACK_BYTES:
            raise PackError(
                f"The probe pack {path} is larger than {MAX_PACK_BYTES >> 20} MiB.",
                "Check that it is a pack. Globs such as ll_file_* keep one short.",
            )
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise PackError(
            f"Could not read the probe pack {path}: {error.strerror}.", "Check its name."
        ) from error
    except UnicodeDecodeError as error:
        raise PackError(f"The probe pack {path} is not UTF-8 text.", "Save it as UTF-8.") from error


def _parse(text: str, path: Path) -> _PackFile:
    try:
        tables = tomllib.loads(text)
        if not tables:
            raise PackError(f"The probe pack {path} is empty.")
        _check_named_tables(tables, path)
        return msgspec.convert(tables, _PackFile)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise PackError(f"The probe pack {path} is not valid TOML: {error}.") from error
    except msgspec.ValidationError as error:
        raise PackError(f"The probe pack {path} is malformed: {_explain(error)}.") from error


def _check_named_tables(tables: Mapping[str, object], path: Path) -> None:
    """msgspec does not say which key of a table holds a fault, so each is tried alone."""
    for section, kind in (("roles", Role), ("layers", Layer)):
        entries = tables.get(section)
        for name, entry in entries.items() if isinstance(entries, dict) else ():
            try:
                msgspec.convert(entry, kind)
            except msgspec.ValidationError as error:
                raise PackError(
                    f"The probe pack {path} is malformed in {section}.{name}: {_explain(error)}."
                ) from error


def _explain(error: msgspec.ValidationError) -> str:
    text = re.sub(r"`str` matching regex '.*'", "a plain name", str(error))
    text = text.replace(" - at `$.", " at `")
    for key, choices in (("set", SETS), ("tier", TIERS)):
        if text.endswith(f"{key}`") and "enum" in text:
            return f"{text}; choose from {', '.join(choices)}"
    return text


def _extend(pack: Pack, file: _PackFile, path: Path) -> Pack:
    """Lists are added to; a point that is named again is replaced."""
    roles, layers = dict(pack.roles), dict(pack.layers)
    for name, role in file.roles.items():
        old = roles.get(name, Role())
        roles[name] = Role(
            role.tier or old.tier,
            old.modules + role.modules,
            old.filesystems + role.filesystems,
            role.source or old.source,
        )
    for name, layer in file.layers.items():
        was = layers.pop(name, Layer())
        layers[name] = Layer(
            layer.tier or was.tier, was.modules + layer.modules, was.prefixes + layer.prefixes
        )
    points = {(point.module, point.function): point for point in pack.points}
    return Pack(
        pack.name,
        pack.description or file.description,
        roles,
        layers,
        pack.threads + file.threads,
        tuple((points | _points(file, path)).values()),
        (*pack.files, path),
        pack.on_request or file.on_request,
        file.rpcs or pack.rpcs,
        pack.waits + file.waits,
    )


def _points(file: _PackFile, path: Path) -> dict[tuple[str, str], Point]:
    points: dict[tuple[str, str], Point] = {}
    for group in file.points:
        module = as_loaded(group.module)
        for function in group.functions:
            if (module, function) in points:
                raise PackError(
                    f"The probe pack {path} lists {module}:{function} twice.", "Remove one."
                )
            points[module, function] = Point(
                function, module, group.layer, group.roles, group.set, group.optional, group.note
            )
    return points


def _check_references(pack: Pack, others: Iterable[Pack], path: Path) -> None:
    layers = {*pack.layers, *(name for other in others for name in other.layers)}
    roles = {role for point in pack.points for role in point.roles}
    roles |= {role for threads in pack.threads for role in threads.roles}
    for kind, used, known in (
        ("layer", {point.layer for point in pack.points}, layers),
        ("role", roles, set(pack.roles)),
    ):
        if unknown := sorted(used - known):
            choices = f", or choose from {', '.join(sorted(known))}" if known else ""
            raise PackError(
                f"The probe pack {path} uses the {kind} {unknown[0]!r}, which is not defined.",
                f"Define it under [{kind}s]{choices}.",
            )
