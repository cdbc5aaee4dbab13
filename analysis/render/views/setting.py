"""What was run and where, which a reader at another site cannot look up."""

from kptiprof.analysis.render.blocks import Blocks, OnPage, Table
from kptiprof.analysis.render.views.parts import running_names
from kptiprof.analysis.runs.sides import Side
from kptiprof.analysis.text import abridged, first_few

_MOST_NAMED = 8
_LONGEST = 2000


def setting_table(sides: dict[str, Side]) -> OnPage:
    def make() -> Blocks:
        facts, table = [setting_facts(side) for side in sides.values()], Table("", *sides)
        for name in dict.fromkeys(name for own in facts for name, text in own.items() if text):
            table.add(name, *(own.get(name, "") for own in facts))
        yield table

    return OnPage(make)


def _some(items: list[str], separator: str = ", ") -> str:
    distinct = list(dict.fromkeys(filter(None, items)))
    distinct = [abridged(each, _LONGEST) for each in distinct]
    return separator.join(first_few(distinct, _MOST_NAMED, "and {} more"))


def setting_facts(side: Side) -> dict[str, str]:
    manifests = [recording.manifest for recording in side.recordings]
    captures = [capture for record in side.runs for capture in record.run.captures]
    nodes = [node for manifest in manifests for node in manifest.nodes]
    facts = {
        "command": _some(side.commands, "; "),
        "before each run": _some([manifest.prepare or "" for manifest in manifests], "; "),
        "recorded": _some([manifest.created[:10] for manifest in manifests]),
        "nodes": _some(
            [f"{each.name} ({', '.join(each.roles)})".removesuffix(" ()") for each in nodes]
        ),
        "sampling": _some([f"{each.event} at {each.frequency_hz:,} Hz" for each in captures]),
    }
    if state := side.state:
        facts |= {
            "kernel": state.kernel or "",
            "CPU": state.cpu_model or "",
            "file systems": _some([each.type for each in state.file_systems]),
            "mitigations running": running_names(state),
        }
    return facts
