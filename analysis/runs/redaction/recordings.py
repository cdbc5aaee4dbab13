"""Redacts whole recordings, sides and sweeps."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Literal, TypeVar, get_origin

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct, structs

from kptiprof.analysis.benchmarks import run_results
from kptiprof.analysis.runs.redaction.aliases import Aliases
from kptiprof.analysis.runs.redaction.counters import redact_counters
from kptiprof.analysis.runs.redaction.hosts import redact_snapshot
from kptiprof.analysis.runs.redaction.output import blank_output, redact_result
from kptiprof.analysis.runs.sides import Side
from kptiprof.analysis.state.cmdline import split_parameters
from kptiprof.tracer.recording.archive import Recording
from kptiprof.tracer.recording.manifest import HostSnapshots
from kptiprof.tracer.recording.sweep_folder import Sweep
from kptiprof.tracer.recording.tables import CUT_FRAME, FRAME_SEPARATOR, LOADER_FRAME

_Struct = TypeVar("_Struct", bound=Struct)
_Rule = Callable[[Any], Any]

# Our own keywords, and the kernel's.
_KEPT_FIELDS = (
    *("format", "written_by", "created", "source", "mitigate", "packs", "roles", "started"),
    *("task_status", "event", "unit", "lost", "fallbacks", "backend", "unmeasured", "followed"),
    *("request", "symbol", "module", "mechanism", "expects", "microcode", "builds"),
)
_KEPT_COLUMNS = (
    *("kind", "abi", "name", "syscall", "place", "event", "mode", "protocol", "side"),
    *("frames", "modules", "function", "module", "user_function", "target", "target_module"),
)
_THREAD_COLUMNS = frozenset({"process", "thread_class"})
_PUBLIC_CALLERS = frozenset({CUT_FRAME, LOADER_FRAME, "main"})
_OUR_FRAMES = frozenset({"[unknown]", "[bpftrace]"})
_SYMBOL = re.compile(r"[\w.]*")
# An NFS server, a login's host, and the machine in the header of IOR's log.
_OTHER_HOST = re.compile(
    r"(?: - nfs\d? |\w@(?!tcp|o2ib|lo\b|gni|kfi)|Machine {0,40}: Linux )([\w.-]+)"
)
_HEADER_BYTES = 1 << 16


def _owner_of(path: Path | None) -> list[str]:
    """Recordings from 1.0.0 do not say who made them."""
    with suppress(OSError, KeyError):
        return [path.owner()] if path else []
    return []


class Redactor:
    """Whatever is to be compared goes through one of these, or its stand-ins would differ."""

    def __init__(self, users: Iterable[str] = ()) -> None:
        self.aliases = Aliases()
        self.aliases.learn_users(users, ())

    def sides(self, sides: Sequence[Side]) -> list[Side]:
        for recording in (each for side in sides for each in side.recordings):
            self.learn(recording)
        names = [self.file_name(Path(side.name)) for side in sides]
        if len(set(names)) < len(names):
            names = [f"{name} ({number})" for number, name in enumerate(names, 1)]
        return [self._side(name, side) for name, side in zip(names, sides, strict=True)]

    def _side(self, name: str, side: Side) -> Side:
        redacted = Side.of(name, [self.recording(each) for each in side.recordings])
        redacted.duplicates = [self.file_name(Path(each)) for each in side.duplicates]
        return redacted

    def file_name(self, path: Path) -> str:
        return self.aliases.without_names(path.name) or "folder"

    def learn(self, recording: Recording) -> None:
        """Notes its hosts and users, to take them out of other recordings' labels too."""
        manifest = recording.manifest
        snapshots = [s for run in recording.hosts for h in run for s in (h.before, h.after)]
        unames = (each.get("uname", "").split("\n")[1:2] for each in snapshots)
        for name in [*(node.name for node in manifest.nodes), *(n for own in unames for n in own)]:
            self.aliases.host(name)
        mounts = {pair for each in snapshots for pair in each.items() if pair[0][:6] == "mount:"}
        reasons = {each.reason for run in manifest.runs for each in run.absent}
        texts = [*manifest.command, manifest.prepare or "", *reasons, *chain(*sorted(mounts))]
        self.aliases.learn_users([*manifest.users, *_owner_of(recording.path)], texts)
        starts = (output[:_HEADER_BYTES].decode(errors="replace") for output in recording.outputs)
        named = (found for text in chain(texts, starts) for found in _OTHER_HOST.findall(text))
        self.aliases.learn_other_hosts(dict.fromkeys(named))

    def recording(self, recording: Recording) -> Recording:
        self.learn(recording)
        aliases = self.aliases
        manifest = self._struct(
            recording.manifest,
            {
                "label": aliases.free_text,
                "users": lambda _: [],
                "command": aliases.command,
                "prepare": partial(aliases.tag, "command"),
                "name": aliases.host,
                "own_packs": lambda packs: [self._pack(*each) for each in packs],
                "metric_patterns": lambda _: [],
                "results": lambda _: None,
                "warnings": lambda texts: [self._warning(text) for text in texts],
                "refusal": aliases.free_text,
                "reason": lambda _: "the reason was redacted",
            },
        )
        for at, run in enumerate(manifest.runs):
            results = [redact_result(each, aliases) for each in run_results(recording, at)]
            run.results = msgspec.to_builtins(results)
        snapshot = partial(redact_snapshot, aliases=aliases)
        return Recording(
            manifest=manifest,
            outputs=[blank_output(output) for output in recording.outputs],
            hosts=[
                [
                    HostSnapshots(node=h.node, before=snapshot(h.before), after=snapshot(h.after))
                    for h in run
                ]
                for run in recording.hosts
            ],
            tables={name: self._table(name, recording) for name in recording.tables},
            path=recording.path and Path(self.file_name(recording.path)),
        )

    def sweep(self, sweep: Sweep) -> Sweep:
        """States are named as their folders are."""

        def parameters(words: Sequence[str]) -> tuple[str, ...]:
            mitigation, rest = split_parameters(" ".join(words))
            return (*mitigation, *(self.aliases.tag("parameter", word) for word in rest))

        return self._struct(
            sweep,
            {
                "command": self.aliases.command,
                "parameters": parameters,
                "settings": lambda _: {},
                **dict.fromkeys(("name", "state", "added_later", "workloads"), self._state_names),
            },
        )

    def _state_names(self, names: str | Sequence[str]) -> Any:
        if isinstance(names, str):
            return self.aliases.without_names(names)
        return [self.aliases.without_names(name) for name in names]

    def _warning(self, text: str) -> str:
        """Ours, but for the nodes and the file that they name."""
        return self.aliases.free_text(re.sub(r"(?s)(?<=--results file).*", ".", text))

    def _pack(self, name: str, text: str) -> tuple[str, str]:
        return self.aliases.free_text(name), re.sub(r"(?m)^\s*#.*$", "", text)

    def _struct(self, struct: _Struct, rules: dict[str, _Rule]) -> _Struct:
        changes = {}
        for field in structs.fields(struct):
            value = getattr(struct, field.name)
            if value and field.name in rules:
                changes[field.name] = rules[field.name](value)
            elif field.name not in _KEPT_FIELDS and get_origin(field.type) is not Literal:
                changes[field.name] = self._value(value, rules)
        return structs.replace(struct, **changes)

    def _value(self, value: Any, rules: dict[str, _Rule]) -> Any:
        if isinstance(value, Struct):
            return self._struct(value, rules)
        if isinstance(value, list | tuple):
            return type(value)(self._value(each, rules) for each in value)
        if isinstance(value, dict):
            return {self._value(k, rules): self._value(v, rules) for k, v in value.items()}
        return self.aliases.tag("text", value) if isinstance(value, str) else value

    def _table(self, name: str, recording: Recording) -> pa.Table:
        table = recording.table(name)
        if name == "counters":
            return redact_counters(table, self.aliases)
        for at, field in enumerate(table.schema):
            if field.type == pa.string() and (alias := self._column_rule(name, field.name)):
                table = table.set_column(at, field, _replaced(table[at], alias))
            elif name == "stacks" and field.name in ("frames", "modules") and len(table):
                # In an imported profile, a frame's module may be the user's program.
                is_file = field.name == "modules" and recording.manifest.sampling
                lists = table[at].combine_chunks()
                names = _replaced(lists.values, self.aliases.free_text if is_file else self._frame)
                table = table.set_column(at, field, pa.ListArray.from_arrays(lists.offsets, names))
        return table

    def _frame(self, name: str) -> str:
        """Where a function has no name, its file stands in. Interpreters' frames hold paths."""
        is_ours = name in _OUR_FRAMES or _SYMBOL.fullmatch(name)
        return name if is_ours else self.aliases.free_text(name)

    def _callers(self, path: str) -> str:
        """An application's own function names say what it does."""
        names = path.split(FRAME_SEPARATOR)
        return FRAME_SEPARATOR.join(
            name if name in _PUBLIC_CALLERS else self.aliases.tag("function", name)
            for name in names
        )

    def _column_rule(self, table: str, column: str) -> _Rule | None:
        if column in _THREAD_COLUMNS or (table, column) == ("threads", "name"):
            return self.aliases.thread_name
        if column == "user_object":
            return self.aliases.without_names
        if column == "callers":
            return self._callers
        if column == "peer":
            return self.aliases.nid
        return None if column in _KEPT_COLUMNS else partial(self.aliases.tag, column)


def _replaced(column: pa.Array | pa.ChunkedArray, alias: _Rule) -> pa.Array:
    texts = column.unique()
    stand_ins = pa.array(map(alias, texts.to_pylist()), pa.string())
    return stand_ins.take(pc.index_in(column, texts))
