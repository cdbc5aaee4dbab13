"""What would win the time back."""

from collections.abc import Sequence

from kptiprof.analysis.render.blocks import Blocks, Command, Heading, Paragraph
from kptiprof.analysis.render.prose.advice import action, confirmation, gain_text, security
from kptiprof.analysis.render.views.parts import aside
from kptiprof.analysis.results.advice.model import Advice
from kptiprof.analysis.text import counted

_MOST_SHOWN = 4
_INDENT = 3


def advice_blocks(advice: Sequence[Advice]) -> Blocks:
    if not advice:
        return
    overlap = "; the gains do not add up" * (len(advice) > 1)
    yield Heading(f"What would speed up {advice[0].side.name}{overlap}")
    for each in advice[:_MOST_SHOWN]:
        yield Paragraph(action(each), "cyan")
        yield Paragraph(f"Saves {gain_text(each.gain)}.", indent=_INDENT)
        yield Paragraph(security(each) or "", "yellow", _INDENT)
        when = "Once it is done, to confirm it" if len(confirmation(each)) > 1 else "To confirm it"
        yield Paragraph(f"{when}:", "dim", _INDENT)
        yield Command(confirmation(each), _INDENT + 2)
    if hidden := len(advice[_MOST_SHOWN:]):
        yield aside(f"--json has {counted(hidden, 'smaller gain')} too.")
