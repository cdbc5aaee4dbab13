"""Matches the call paths of two builds, whose functions differ in name and in inlining.

A function that only one build has is judged by where it stands: under which of the functions
that both have. If the other side spends time there too, the code was only rearranged.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher

from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.frames import Entry

Weights = Mapping[Entry, float]

# Of a function's time. Where the other side has less in its place, it is work that came or went.
_REARRANGED = 0.25
_SAME_PLACE, _SIMILAR_NAME = 0.5, 0.6


@dataclass(frozen=True)
class Matching:
    renamed: Mapping[str, str] = field(default_factory=dict)  # the base side's name -> the new
    folded: Collection[str] = frozenset()  # these count as part of their callers

    def __bool__(self) -> bool:
        return bool(self.renamed or self.folded)

    def __call__(self, entry: Entry) -> Entry:
        """The same on both sides, for the same work."""
        bucket, path = entry
        if bucket == frames.USER:
            return entry
        kept = (self.renamed.get(name, name) for name in path[1:] if name not in self.folded)
        return bucket, (*path[:1], *kept)

    def merge(self, weights: Weights) -> dict[Entry, float]:
        merged: dict[Entry, float] = defaultdict(float)
        for entry, weight in weights.items():
            merged[self(entry)] += weight
        return merged


def match_paths(sides: Sequence[Weights], functions: Sequence[Collection[str]]) -> Matching:
    """For the base side and the new: its time by path, and the kernel functions that it met."""
    lone = [
        set(own).difference(other) for own, other in zip(functions, functions[::-1], strict=True)
    ]
    without = Matching(folded=lone[0] | lone[1])
    shared = [without.merge(side) for side in sides]
    places = [_places(side, own, without) for side, own in zip(sides, lone, strict=True)]
    renamed = _renames(*places)
    folded = set()
    for own, here, there in zip(places, shared, shared[::-1], strict=True):
        for name, held in own.items():
            matched = sum(ns * min(there.get(at, 0.0) / here[at], 1.0) for at, ns in held.items())
            if matched >= _REARRANGED * sum(held.values()):
                folded.add(name)
    return Matching(renamed, folded - {*renamed, *renamed.values()})


def _places(side: Weights, lone: Collection[str], without: Matching) -> dict[str, Weights]:
    """For each function of one side alone, its time by the path that is left without any such."""
    places: dict[str, dict[Entry, float]] = defaultdict(lambda: defaultdict(float))
    for entry, weight in side.items():
        if weight > 0 and entry[0] != frames.USER:
            for name in dict.fromkeys(name for name in entry[1][1:] if name in lone):
                places[name][without(entry)] += weight
    return dict(places)


def _renames(base: Mapping[str, Weights], new: Mapping[str, Weights]) -> dict[str, str]:
    renamed: dict[str, str] = {}
    for _, old, name in sorted(_likely_pairs(base, new), reverse=True):
        if old not in renamed and name not in renamed.values():
            renamed[old] = name
    return renamed


def _likely_pairs(
    base: Mapping[str, Weights], new: Mapping[str, Weights]
) -> Iterator[tuple[float, str, str]]:
    """Those with like names whose time is spread alike over the same places, and how alike."""
    shares_at: dict[Entry, dict[str, float]] = defaultdict(dict)
    for name, held in new.items():
        whole = sum(held.values())
        for place, weight in held.items():
            shares_at[place][name] = weight / whole
    for old, held in base.items():
        overlaps: dict[str, float] = defaultdict(float)
        whole = sum(held.values())
        for place, weight in held.items():
            for name, share in shares_at[place].items():
                overlaps[name] += min(share, weight / whole)
        for name in (name for name, overlap in overlaps.items() if overlap >= _SAME_PLACE):
            if (likeness := SequenceMatcher(None, old, name).ratio()) >= _SIMILAR_NAME:
                yield likeness * overlaps[name], old, name
