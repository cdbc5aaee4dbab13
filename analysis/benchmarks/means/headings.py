"""What each heading of a table of means stands for."""

import re
from dataclasses import dataclass

MEAN_COLUMNS = ("before_mean", "after_mean")
FIGURE_COLUMNS = ("before_mean", "before_sd", "before_n", "after_mean", "after_sd", "after_n")
NAME_COLUMNS = ("name", "system", "application", "benchmark", "nodes", "metric")
OTHER_COLUMNS = ("unit", "better", "higher_is_better", "n")
_SIDES = {
    "before": "before|baseline|base|old|unpatched|unmitigated|without|pre|off|no",
    "after": "after|new|patched|mitigated|with|post|on",
}
_FIGURES = {
    "mean": "mean|avg|average",
    "sd": "standarddeviation|deviation|stddev|stdev|std|sd",
    "n": "count|runs|n",
}
# Words that may stand beside a side's name. Any other, as in `after/before`, makes another column.
_BESIDE = (
    "patches|patch|k?pti|mitigations?|retpolines?|meltdown|spectre|update|kernel"
    "|results?|value|score|rate|(?:run)?time|latency|throughput|bandwidth"
)
_SIDE, _FIGURE = (
    "|".join(f"(?P<{name}>{words})" for name, words in kinds.items())
    for kinds in (_SIDES, _FIGURES)
)
_ORDERS = [
    re.compile(rf"(?:{_BESIDE})*(?:{_SIDE})(?:{_BESIDE})*(?:{_FIGURE})?(?:{_BESIDE})*"),
    re.compile(rf"(?:{_BESIDE})*(?:{_FIGURE})(?:{_BESIDE})*(?:{_SIDE})(?:{_BESIDE})*"),
]
_ALIASES = {
    **{column.replace("_", ""): column for column in NAME_COLUMNS + OTHER_COLUMNS},
    "units": "unit",
    "app": "application",
    "direction": "better",
    "runs": "n",
}
_UNIT_AT_END = re.compile(r"(.+?) *(?:[(\[]([^()\[\]]+)[)\]]|(?:, *| in )(\S+))")
_LONGEST = 80


@dataclass(frozen=True)
class Heading:
    text: str
    column: str  # the text itself, unless it is one of those above
    unit: str = ""
    is_bare: bool = False  # only a side's name, which is taken for its mean


def read_headings(cells: list[str]) -> list[Heading]:
    headings = [_heading(cell) for cell in cells]
    spelt_out = {each.column for each in headings if not each.is_bare}
    return [
        Heading(each.text, each.text) if each.is_bare and each.column in spelt_out else each
        for each in headings
    ]


def header_score(cells: list[str]) -> int:
    """How much a row looks like the header. Bare names may be only a title above it."""
    found = {each.column: each for each in read_headings(cells) if each.column in FIGURE_COLUMNS}
    return sum(1 if each.is_bare else 2 for each in found.values())


def _heading(text: str) -> Heading:
    if len(text) > _LONGEST or text[:1].isdigit():
        return Heading(text, text)
    if known := _known(text, text, ""):
        return known
    found = _UNIT_AT_END.fullmatch(text)
    return (found and _known(text, found[1], found[2] or found[3])) or Heading(text, text)


def _known(text: str, name: str, unit: str) -> Heading | None:
    key = re.sub(r"[\W_]", "", name.lower())
    if key in _ALIASES:
        return None if unit else Heading(text, _ALIASES[key])
    found = next(filter(None, (order.fullmatch(key) for order in _ORDERS)), None)
    if not found or key == "no" or (not unit and "%" in name):
        return None
    side = next(side for side in _SIDES if found[side])
    figure = next((figure for figure in _FIGURES if found[figure]), None)
    unit = re.sub(r"(?i)[,; ]*\w+ is better", "", unit)
    return Heading(text, f"{side}_{figure or 'mean'}", unit, is_bare=figure is None)
