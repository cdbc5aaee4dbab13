"""Names the lines of `cat /sys/devices/system/cpu/vulnerabilities/*`, where only one way fits."""

from itertools import combinations

from kptiprof.analysis.state.wording import KNOWN_FILES, read_file

# The files in the order in which kernels gained them. Those of one group came in any order.
_HISTORY = (
    *(("meltdown",), ("spectre_v1",), ("spectre_v2",), ("spec_store_bypass",), ("l1tf",), ("mds",)),
    ("itlb_multihit", "tsx_async_abort"),
    *(("srbds",), ("mmio_stale_data",), ("retbleed",)),
    ("gather_data_sampling", "spec_rstack_overflow"),
    ("reg_file_data_sampling",),
    ("ghostwrite", "indirect_target_selection", "old_microcode", "tsa", "vmscape"),
)
_FEWEST = 3


def names_by_wording(texts: list[str]) -> dict[str, str]:
    """Empty if that is in doubt. A file that says only `Not affected` may be left out."""
    if len(texts) > len(KNOWN_FILES):
        return {}
    fits = [{n for n in KNOWN_FILES if not read_file(n, text).unrecognised} for text in texts]
    if all(len(names) == 1 for names in fits):
        named = {min(names): text for names, text in zip(fits, texts, strict=True)}
        return named if len(named) == len(texts) else {}
    if all(len(names) > 1 for names in fits):
        return {}
    ways = [
        dict(zip(order, texts, strict=True))
        for files in _file_sets(len(texts))
        for order in _orders(files)
        if all(name in names for name, names in zip(order, fits, strict=True))
    ]
    agreed = {n: t for n, t in (ways or [{}])[0].items() if all(way.get(n) == t for way in ways)}
    left = (text for way in ways for name, text in way.items() if name not in agreed)
    return {} if any(read_file("", text).verdict != "notaffected" for text in left) else agreed


def _file_sets(count: int) -> list[list[str]]:
    older: list[str] = []
    for group in _HISTORY if count >= _FEWEST else ():
        if count <= len(older) + len(group):
            return [[*older, *some] for some in combinations(group, count - len(older))]
        older += group
    return []


def _orders(files: list[str]) -> list[list[str]]:
    """The shell's, in the C locale and in those that skip `_` when they sort."""
    return [sorted(files), sorted(files, key=lambda name: name.replace("_", ""))]
