"""Reads the call graph under one row of `perf report`, in any of its styles and orders."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from kptiprof.tracer.importers.spelling import read_frame

_VALUE = r"(\d{1,19}(?:[.,]\d{1,2})?)(%?)"
_BRANCH = re.compile(rf"([\s|]*)--(?:{_VALUE}--|-) ?(.*)")
_CHAIN = re.compile(rf"\s*{_VALUE}(?: (\S.*))?")  # the styles `flat` and `folded`
_ROUNDING = 0.011  # of each percentage
_DEEPEST = 1024


@dataclass(eq=False)
class _Branch:
    value: float | None  # None where it has all of its parent's
    column: int
    frames: list[str] = field(default_factory=list)
    branches: list["_Branch"] = field(default_factory=list)


class CallGraph:
    """`inclusive` and `own` are the row's percentages, and `share` is its own part of the whole."""

    def __init__(
        self, symbol: str, inclusive: float, own: float, share: float, counts: list[int]
    ) -> None:
        self._symbol, self._inclusive, self._own, self._share = symbol, inclusive, own, share
        self._counts = counts
        self._open = [_Branch(None, -1)]
        self._has_counts = False
        self._paths: list[tuple[list[str], float]] | None = None

    def feed(self, line: str) -> bool:
        """False for a line that is no part of a graph."""
        name = line.strip(" |\t")
        if found := _BRANCH.match(line):
            self._branch(len(found[1].expandtabs()), found[2], found[3], [found[4]])
        elif (found := _CHAIN.fullmatch(line)) and (
            found[2] or found[3] or self._starts_chain(line)
        ):
            self._branch(0, found[1], found[2], (found[3] or "").split(";"))
        elif name and len(self._open) > 1 and line[0] in " \t|" and name[0] not in "+-":
            self._add([name])
        elif name:
            return False
        return True

    def _starts_chain(self, line: str) -> bool:
        """A frame may be the address 0, but that stands further in than a count."""
        return line.strip() != "0" and self._open[-1].column <= 0

    def _branch(
        self, column: int, value: str | None, percent: str | None, names: list[str]
    ) -> None:
        while self._open[-1].column >= column or len(self._open) > _DEEPEST:
            self._open.pop()
        self._has_counts |= bool(value and not percent)
        branch = _Branch(float(value.replace(",", ".")) if value else None, column)
        self._open[-1].branches.append(branch)
        self._open.append(branch)
        self._add(names)

    def _add(self, names: list[str]) -> None:
        frames = self._open[-1].frames
        named = (read_frame(name).name for name in names if name and name != "[...]")
        frames.extend(named if len(frames) < _DEEPEST else ())

    def has_callers_first(self, otherwise: bool) -> bool:
        """The row's own function ends each chain, or else begins it."""
        ends = [(p[0] == self._symbol, p[-1] == self._symbol) for p, _ in self._weighed() if p]
        if (False, True) in ends:
            return True
        return otherwise and (True, False) not in ends

    def callers(self, callers_first: bool) -> Iterator[tuple[list[str], float]]:
        """The callers of the row's own samples, root first, and their shares of the whole."""
        has_callees = self._inclusive > self._own
        chains = []
        for path, percent in self._weighed():
            if callers_first and path[-1:] == [self._symbol] and path[0] != self._symbol:
                chains.append((path[:-1], percent))
            elif not has_callees:  # or else the graph is of more than its own samples
                callers = path if callers_first else path[path[:1] == [self._symbol] :][::-1]
                chains.append((callers[:-1] if path == [self._symbol] else callers, percent))
        listed = sum(percent for _, percent in chains)
        whole = self._own if self._own - listed > _ROUNDING * len(chains) else listed
        if self._share and whole:
            yield from ((path, self._share * percent / whole) for path, percent in chains)
        if self._share and (whole > listed or not whole):
            yield [], self._share * (1 - listed / (whole or 1))

    def _weighed(self) -> list[tuple[list[str], float]]:
        """Each path, with the percentage that ends there."""
        if self._paths is None:
            top = self._open[0]
            self._paths = list(self._walk(top, self._scale(top))) if top.branches else []
        return self._paths

    def _scale(self, top: _Branch) -> float | None:
        """From the graph's figures to percentages. None where each is a share of its parent's."""
        while len(top.branches) == 1 and top.branches[0].value is None:
            top = top.branches[0]
        listed = sum(each.value or 0 for each in top.branches)
        if self._has_counts:
            whole = next((count for count in self._counts if count >= listed), listed)
            return self._inclusive / whole if whole else 0.0
        return None if listed > self._inclusive + _ROUNDING * (len(top.branches) + 1) else 1.0

    def _walk(self, top: _Branch, scale: float | None) -> Iterator[tuple[list[str], float]]:
        pending: list[tuple[_Branch, list[str], float]] = [(top, [], self._inclusive)]
        while pending:
            branch, path, percent = pending.pop()
            left = percent
            for each in branch.branches:
                unit = percent / 100 if scale is None else scale
                part = percent if each.value is None else each.value * unit
                pending.append((each, (path + each.frames)[:_DEEPEST], part))
                left -= part
            if path and left > _ROUNDING * len(branch.branches):
                yield path, left
