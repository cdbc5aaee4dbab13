"""Matches the call paths of two builds, whose functions differ in name and in inlining.

A path's *place* is what is left of it without the calls that only one build makes. If the other
side spends as much more in that place, or next to it, the code was only rearranged, and both
sides count there. Otherwise the path is work that came or went, and keeps its frames.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import pairwise

from kptiprof.analysis.stacks import frames
from kptiprof.analysis.stacks.frames import Entry, Frames

Weights = Mapping[Entry, float]
_Call = tuple[str, str]

# A call that has less than this share of its time on the other side is one build's alone.
_STRAY = 0.1
# The other side must have this share of such calls' time in their place.
_REARRANGED = 0.25
_MOST_BYPASSED = 3
_WELL_KNOWN = 8  # times the weight that tells a function's presence, to tell its size
_SAME_PLACE, _SIMILAR_NAME = 0.5, 0.6


@dataclass(frozen=True)
class Matching:
    places: Mapping[Entry, Entry] = field(default_factory=dict)  # of the rearranged paths
    renamed: Mapping[str, str] = field(default_factory=dict)  # the base side's name -> the new

    def __bool__(self) -> bool:
        return bool(self.places)

    def __call__(self, entry: Entry) -> Entry:
        """The same on both sides, for the same work."""
        return self.places.get(entry, entry)

    def with_leaves(self, entry: Entry) -> Entry:
        """Its place, but with the renamed functions, and still ending in the one that ran."""
        (bucket, path), place = entry, self(entry)[1]
        if bucket == frames.USER or not self:
            return entry
        names, new_names = [self.renamed.get(name, name) for name in path], self.renamed.values()
        end = max(at for at, name in enumerate(names) if name in place)
        return bucket, tuple(
            name for at, name in enumerate(names) if at > end or name in place or name in new_names
        )

    def merge(self, weights: Weights) -> dict[Entry, float]:
        return _totals((self(entry), weight) for entry, weight in weights.items())


def match_paths(
    sides: Sequence[Weights], functions: Sequence[Collection[str]], telling: float
) -> Matching:
    """For the base side and the new: its time by path, and the kernel functions that it met.

    A function that has less time than `telling` may be missing on the other side by chance.
    """
    sides = [{e: ns for e, ns in s.items() if ns > 0 and e[0] != frames.USER} for s in sides]
    lone = set(functions[0]).symmetric_difference(functions[1])
    places = _find_places(sides, lone, {*functions[0], *functions[1]})
    renamed = _renames(*(_by_function(side, places, lone, telling) for side in sides))
    settled = _settle(sides, places, {*renamed, *renamed.values()}, _WELL_KNOWN * telling)
    return Matching({e: _marked(e, place, renamed) for e, place in settled.items()}, renamed)


def _totals(pairs: Iterable[tuple[Entry, float]]) -> dict[Entry, float]:
    totals: dict[Entry, float] = defaultdict(float)
    for entry, weight in pairs:
        totals[entry] += weight
    return totals


def _find_places(
    sides: Sequence[Weights], lone: Collection[str], kernel: Collection[str]
) -> dict[Entry, Entry]:
    paths = {e: (e[1][0], *(n for n in e[1][1:] if n not in lone)) for side in sides for e in side}
    calls = _calls(sides, paths)
    paths = {entry: _without_detours(path, calls, kernel) for entry, path in paths.items()}
    shared = set.intersection(*_calls(sides, paths))
    places = {}
    for entry, path in paths.items():
        kept = [path[0]]
        for name in path[1:]:
            if name not in kernel or (kept[-1], name) in shared:
                kept.append(name)
        places[entry] = entry[0], tuple(kept)
    return places


def _calls(sides: Sequence[Weights], paths: Mapping[Entry, Frames]) -> list[set[_Call]]:
    """Those that each side makes."""
    weights: dict[_Call, list[float]] = defaultdict(lambda: [0.0, 0.0])
    for at, side in enumerate(sides):
        for entry, weight in side.items():
            for call in pairwise(paths[entry]):
                weights[call][at] += weight
    return [{c for c, both in weights.items() if both[at] >= _STRAY * max(both)} for at in (0, 1)]


def _without_detours(path: Frames, calls: list[set[_Call]], kernel: Collection[str]) -> Frames:
    """Without the frames that the other build goes past, as after a tail call or inlining."""
    kept: list[str] = []
    for name in path:
        for here, there in (calls, calls[::-1]):
            if not kept or (kept[-1], name) in there:
                continue
            for count in range(1, min(_MOST_BYPASSED + 1, len(kept))):
                if kept[-count] not in kernel:
                    break
                if (direct := (kept[-count - 1], name)) in there and direct not in here:
                    del kept[-count:]
                    return _without_detours((*kept, *path[len(kept) + count :]), calls, kernel)
        kept.append(name)
    return tuple(kept)


def _settle(
    sides: Sequence[Weights],
    places: Mapping[Entry, Entry],
    renamed: Collection[str],
    telling: float,
) -> dict[Entry, Entry]:
    """Where each rearranged path is to count."""
    totals = [_totals((places[e], ns) for e, ns in side.items()) for side in sides]
    strays = [_totals((places[e], ns) for e, ns in s.items() if places[e] != e) for s in sides]
    growth = {p: totals[1].get(p, 0.0) - totals[0].get(p, 0.0) for p in totals[0] | totals[1]}
    # The part of each place's growth, or loss, that lies in the strays of the side that has more.
    surplus = {
        p: min(max(ns, -strays[0].get(p, 0.0)), strays[1].get(p, 0.0)) for p, ns in growth.items()
    }
    # Between two large sums that match, a little is always left over.
    notable = {
        place: ns
        for place, ns in surplus.items()
        if abs(ns) >= _STRAY * max(own.get(place, 0.0) for own in strays)
    }
    joined, settled = _neighbours(growth, notable), {}
    for side, own, sign in zip(sides, strays, (-1, 1), strict=True):
        left = {place: sign * ns for place, ns in notable.items() if sign * ns >= telling}
        unmatched = _unmatched_calls(side, places, left, renamed)
        for entry in side:
            if (place := places[entry]) in joined:
                settled[entry] = joined[place]
            elif place != entry and sign * surplus[place] <= (1 - _REARRANGED) * own[place]:
                is_left = unmatched.get(place) == _first_stray(entry, place)
                settled[entry] = entry if is_left else place
    return {entry: place for entry, place in settled.items() if entry != place}


def _first_stray(entry: Entry, place: Entry) -> str:
    return next((name for name in entry[1] if name not in place[1]), "")


def _unmatched_calls(
    side: Weights, places: Mapping[Entry, Entry], surplus: Weights, renamed: Collection[str]
) -> dict[Entry, str]:
    """Among calls that were rearranged, the one whose size is that of what is left over."""
    calls: dict[Entry, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for entry, weight in side.items():
        if (place := places[entry]) in surplus and place != entry:
            calls[place][_first_stray(entry, place)] += weight
    found = {}
    for place, own in calls.items():
        near = (name for name, ns in own.items() if abs(ns - surplus[place]) <= _REARRANGED * ns)
        if len(names := [name for name in near if name not in renamed]) == 1:
            found[place] = names[0]
    return found


def _neighbours(growth: Weights, surplus: Weights) -> dict[Entry, Entry]:
    """Time may move between a function and its callee, or two callees. Then the caller has it.

    Both are by place, new less base: all the change, and the part of it that is in stray calls.
    """
    families: dict[Entry, list[Entry]] = defaultdict(list)
    for bucket, path in growth:
        # Not beyond the syscall, since two of those are different work.
        for way in (each for each in (path, path[:-1]) if len(each) > 1):
            families[bucket, way].append((bucket, path))
    joined: dict[Entry, Entry] = {}
    for head in sorted(families, key=lambda entry: -len(entry[1])):
        free = [place for place in families[head] if place not in joined]
        stray = max(free, key=lambda place: abs(surplus.get(place, 0.0)), default=head)
        if ns := surplus.get(stray):
            others = [p for p in free if _REARRANGED <= -growth[p] / ns <= 1 / _REARRANGED]
            joined |= dict.fromkeys([stray, *others] if others else [], head)
    return joined


def _marked(entry: Entry, place: Entry, renamed: Mapping[str, str]) -> Entry:
    """The ledger knows a wait for another thread by one of its frames, so that one stays."""
    if not frames.is_peer_wait(*entry) or frames.is_peer_wait(*place):
        return place
    mark = next(name for name in entry[1][1:] if frames.is_peer_wait(entry[0], ("", name)))
    return place[0], (*place[1], renamed.get(mark, mark))


def _by_function(
    side: Weights, places: Mapping[Entry, Entry], lone: set[str], telling: float
) -> dict[str, Weights]:
    """The time by place of each function that only this side has."""
    held: dict[str, dict[Entry, float]] = defaultdict(lambda: defaultdict(float))
    for entry, weight in side.items():
        for name in lone.intersection(entry[1][1:]):
            held[name][places[entry]] += weight
    return {name: own for name, own in held.items() if sum(own.values()) >= telling}


def _renames(base: Mapping[str, Weights], new: Mapping[str, Weights]) -> dict[str, str]:
    renamed: dict[str, str] = {}
    for _, old, name in sorted(_likely_pairs(base, new), reverse=True):
        if old not in renamed and name not in renamed.values():
            renamed[old] = name
    return renamed


def _likely_pairs(
    base: Mapping[str, Weights], new: Mapping[str, Weights]
) -> Iterator[tuple[float, str, str]]:
    """Those with like names that spend their time in the same places, and how alike they are."""
    held_at: dict[Entry, dict[str, float]] = defaultdict(dict)
    for name, held in new.items():
        for place, weight in held.items():
            held_at[place][name] = weight
    for old, held in base.items():
        overlaps: dict[str, float] = defaultdict(float)
        for place, weight in held.items():
            for name, other in held_at[place].items():
                overlaps[name] += min(weight, other)
        for name, overlap in overlaps.items():
            share = overlap / max(sum(held.values()), sum(new[name].values()))
            likeness = SequenceMatcher(None, old, name).ratio() if share >= _SAME_PLACE else 0.0
            if likeness >= _SIMILAR_NAME:
                yield likeness * share, old, name
