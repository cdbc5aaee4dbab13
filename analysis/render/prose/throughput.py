"""What a loss means for an application, and how it follows the kernel crossings."""

from kptiprof.analysis.results.application import ApplicationCost
from kptiprof.analysis.results.crossings import CrossingFit
from kptiprof.analysis.stats.delta import interval
from kptiprof.analysis.text import duration, number, percent, percent_interval


def cost_sentence(cost: ApplicationCost) -> str:
    longer = cost.longer_pct
    text = (
        f"A job that spent {cost.io_share_pct:g}% of its time on I/O like {cost.name} runs "
        f"{percent(abs(longer.extra), signed=False)} {'longer' if longer.extra >= 0 else 'shorter'}"
    )
    if ends := longer.ci and interval(*longer.ci):
        text += f" (95% interval {percent_interval(ends)})"
    if cost.node_hours:
        hours = number(cost.extra_node_hours.extra, signed=True)
        text += f": {hours} node-hours on {cost.node_hours:,.10g}"
    doubt = {None: " That is from too few runs for a test.", False: " That is within noise."}
    return f"{text}.{doubt.get(longer.significant, '')}"


def fit_sentence(fit: CrossingFit) -> str:
    ends = " to ".join(map(duration, fit.slope.ci or ()))
    quality = "" if fit.r_squared is None else f", R^2 {fit.r_squared:.2f}"
    slope = f"{duration(fit.slope.extra)} a crossing (95% interval {ends}{quality})"
    if not fit.is_tested:
        return (
            f"Over {fit.points} phases, the runs are too few or too noisy to show whether loss "
            f"rises with kernel crossings. So far it is {slope}."
        )
    if not fit.rises:
        how = "falls" if fit.slope.significant else "shows no measurable rise"
        return f"Over {fit.points} phases, loss {how} with kernel crossings: {slope}."
    return (
        f"Over {fit.points} phases, loss rises with kernel crossings: {slope}. It starts from "
        f"{percent(fit.intercept_pct, signed=False)} with no crossings."
    )
