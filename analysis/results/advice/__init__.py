"""What would win the lost time back, and how much of it. See docs/advice.md."""

from kptiprof.analysis.cluster.names import CLIENT
from kptiprof.analysis.results.advice.branches import branch_advice
from kptiprof.analysis.results.advice.calls import call_advice
from kptiprof.analysis.results.advice.model import Advice
from kptiprof.analysis.results.advice.setback import find_setback
from kptiprof.analysis.results.advice.settings import setting_advice
from kptiprof.analysis.results.comparison import Comparison

# Of the time. Less is not worth a reboot or a patch.
_LEAST_PCT = 0.1


def advise(comparison: Comparison) -> list[Advice]:
    """For the slower side, the largest gain first. None unless a mitigation took the time."""
    setback = find_setback(comparison)
    if not (setback and (settings := list(setting_advice(setback)))):
        return []
    on_clients = any(not each.roles or CLIENT in each.roles for each in settings)
    calls = call_advice(setback) if on_clients else ()
    offered = (*settings, *calls, *branch_advice(setback))
    found = (each for each in offered if each.gain.pct >= _LEAST_PCT)
    return sorted(found, key=lambda each: -each.gain.pct)
