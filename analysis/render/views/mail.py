"""A comparison for readers who have nothing else: the answer, the set-up, and how to repeat it."""

from collections.abc import Sequence
from dataclasses import replace

from kptiprof.analysis.cluster.phase import PhaseLedger
from kptiprof.analysis.render.blocks import (
    Block,
    Blocks,
    Command,
    Heading,
    Items,
    Paragraph,
    Table,
    View,
)
from kptiprof.analysis.render.prose.advice import action, gain_text, security
from kptiprof.analysis.render.prose.commands import abbreviated, record_command
from kptiprof.analysis.render.views.breakdowns import BREAKDOWNS
from kptiprof.analysis.render.views.ledger import bucket_blocks
from kptiprof.analysis.render.views.parts import describe_runs, figure_cells
from kptiprof.analysis.render.views.setting import setting_facts
from kptiprof.analysis.results.advice import advise
from kptiprof.analysis.results.comparison import Comparison
from kptiprof.analysis.runs.sides import Side
from kptiprof.analysis.state.cmdline import split_parameters
from kptiprof.analysis.state.fleet import typical
from kptiprof.analysis.state.names import roles_title
from kptiprof.analysis.text import abridged, capitalised
from kptiprof.tracer.version import VERSION

_MOST_FIGURES, _MOST_ADVICE = 4, 2
# These stand in the commands, or concern no reader elsewhere.
_LEFT_OUT = ("before each run", "recorded")


def for_mail(view: View, base: Side, new: Side, options: Sequence[str]) -> View:
    """`options` are those of `diff` that shaped the view."""
    lead = [block for block in view.lead if not isinstance(block, Table)]
    chapters = {"Set-up": list(_set_up(base, new)), **view.chapters}
    return replace(
        view, lead=lead, chapters=chapters | {"Repeat": list(_repeat(base, new, options))}
    )


def brief_chapters(
    comparison: Comparison,
    ledgers: Sequence[PhaseLedger],
    rows: int | None,
    by: str,
    of_average: bool,
) -> dict[str, list[Block]]:
    figures = Table("", ">base", ">new", ">change", ">95% interval", "")
    for row in sorted(comparison.figures, key=lambda row: -abs(row.loss_pct))[:_MOST_FIGURES]:
        figures.add(row.name, *figure_cells(row, of_average))
    blocks: list[Block] = [figures]
    servers, breakdown = comparison.verdict.in_servers, BREAKDOWNS[by]
    for ledger in (each for each in ledgers if each.buckets):
        blocks += bucket_blocks(ledger, ledger.name)
        if servers and ledger is comparison.leading_phase:
            blocks += bucket_blocks(servers.ledger, servers.ledger.title, is_checked=False)
        blocks += breakdown.blocks(comparison, ledger, rows or breakdown.rows)
    return {"Tables": blocks, "Advice": list(_advice(comparison))}


def _advice(comparison: Comparison) -> Blocks:
    if advice := advise(comparison)[:_MOST_ADVICE]:
        texts = (f"{action(e)} Saves {gain_text(e.gain)}. {security(e) or ''}" for e in advice)
        yield Items("What would win it back", [text.strip() for text in texts])


def _set_up(base: Side, new: Side) -> Blocks:
    before, after = (_facts(side) for side in (base, new))
    table = Table("", "")
    for name in (name for name in before | after if name not in _LEFT_OUT):
        was, now = before.get(name, ""), after.get(name, "")
        if was == now:
            table.rows += [((f"{capitalised(name)}:", was), "")] * bool(was)
        else:
            table.add(f"{capitalised(name)}:", f"base: {was or 'none'}")
            table.add("", f"new:  {now or 'none'}")
    yield from (Heading("Set-up"), table)


def _facts(side: Side) -> dict[str, str]:
    facts = {name.removesuffix(" running"): text for name, text in setting_facts(side).items()}
    for peers in side.fleet.groups.values():
        host = typical(peers).likeness
        title = (
            f"{roles_title(peers[0].peers)} booted with" if side.fleet.is_cluster else "booted with"
        )
        words = abbreviated(split_parameters(host.cmdline or "")[0], "every mitigation off")
        facts[title] = ", ".join(words)
        facts["Lustre"] = facts.get("Lustre") or host.lustre or ""
    return {name: abridged(text) for name, text in facts.items()} | {"runs": describe_runs(side)}


def _repeat(base: Side, new: Side, options: Sequence[str]) -> Blocks:
    yield Heading(f"To reproduce, with kptiprof {VERSION}")
    files = []
    for name, side in (("base", base), ("new", new)):
        is_recorded = side.traced and len(side.commands) == 1 and side.commands[0]
        files.append(f"{name}.kprof" if is_recorded else side.name)
        if is_recorded:
            yield Paragraph(f"# in the {name} state", indent=2)
            yield Command([record_command(side, files[-1])])
    yield Command([["kptiprof", "diff", *files, *options]])
