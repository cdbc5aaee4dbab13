"""Colours that depend only on the data, and that differ in lightness or along blue-orange."""

import zlib
from bisect import bisect_right
from collections.abc import Iterable

INK = "#1b1f24"
PAPER = "#ffffff"
NEUTRAL = "#dcdee1"
OFFSETTING = "#f3eaa0"

# Dark, so that they stand out from the pale frames of real functions.
PSEUDO_FRAMES = {
    "[entry-exit]": ("#a3201d", "entering and leaving the kernel"),
    "[thunks]": ("#6b3fa0", "branch and return thunks"),
    "[context-switch]": ("#8a6a00", "switching tasks"),
    "[faults-interrupts]": ("#4a2c17", "faults and interrupts"),
    "[wait]": ("#0b6fb8", "blocked"),
    "[run-queue]": ("#14265c", "waiting for a CPU"),
    "[queue]": ("#14265c", "waiting for a service thread"),
    "[user]": ("#3d6b62", "user space"),
}
OTHER_PSEUDO_FRAME = "#62676e"

_WARM = ("#f9d9a0", "#f7c98b", "#f5b97f", "#fae3ae", "#f3ad80", "#f6d27e", "#f8c4a0")
# Paul Tol's "light" scheme, then tints of it.
_LAYERS = ("#77aadd", "#ee8866", "#eedd88", "#ffaabb", "#99ddff", "#44bb99", "#bbcc33", "#aaaa00")
_MORE_LAYERS = ("#c3d3f5", "#f8cdb8", "#c2e8d8", "#cdb4e6", "#d9b382", "#e6f0b8")
# A node that is both a Lustre client and a server needs these too.
_LAST_LAYERS = ("#e58fd0", "#7fe0d8", "#ffb347", "#9d94e8", "#8fd175", "#c79a9a", "#8fb0b8")

SLOWER = ("#fde3cf", "#fbc59c", "#f7a066", "#ee7a3c")
FASTER = ("#d9e9f7", "#b0d2ee", "#80b6e2", "#5499d3")
# Where each shade starts, as a share of the largest change in the graph.
STEPS = (0.005, 0.05, 0.2, 0.5)


def _hash(name: str) -> int:
    return zlib.crc32(name.encode("utf-8", "replace"))


def is_pseudo(name: str) -> bool:
    return name.startswith("[") and name.endswith("]")


def name_colour(name: str) -> str:
    return _WARM[_hash(name) % len(_WARM)]


def layer_colours(drawn: Iterable[str], recorded: Iterable[str] = ()) -> dict[str, str]:
    """A layer has one colour in all the graphs of a recording, if the colours go round."""
    drawn = sorted(set(drawn))
    everything = sorted({*drawn, *recorded})
    go_round = len(everything) <= len(_LAYERS + _MORE_LAYERS + _LAST_LAYERS)
    colours: dict[str, str] = {}
    for index, layer in enumerate(everything if go_round else drawn):
        palette = _LAYERS if index < len(_LAYERS) else _MORE_LAYERS
        start = _hash(layer) % len(palette)
        choices = palette[start:] + palette[:start] + _LAST_LAYERS
        colours[layer] = next((c for c in choices if c not in colours.values()), choices[0])
    return {layer: colours[layer] for layer in drawn}


def change_colour(grew: float, shrank: float, full_scale: float) -> str:
    """By the net change of a frame with its callees, unless that hides larger opposite ones."""
    net = grew - shrank
    shade = bisect_right(STEPS, abs(net) / full_scale)
    if shade:
        return (SLOWER if net > 0 else FASTER)[shade - 1]
    return OFFSETTING if max(grew, shrank) / full_scale >= STEPS[0] else NEUTRAL
