"""Sorts runs into configurations, so that unlike runs never share a series."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from kptiprof.analysis.benchmarks import Metric
from kptiprof.analysis.benchmarks.model import Parameters
from kptiprof.analysis.results.trend.load import UNKNOWN_TOOL, Observation
from kptiprof.analysis.text import counted, quantity
from kptiprof.tracer.errors import KptiprofError

# Logs do not say these, so a log joins the recordings that it otherwise matches.
_RECORDED_ONLY = ("command", "cpu")
_ALWAYS_SHOWN = ("nodes", "ranks", "transfer_bytes", "kind", "traced")


@dataclass(frozen=True)
class Group:
    configuration: Parameters
    title: str
    runs: list[Observation]


def facts(run: Observation) -> Parameters:
    """Everything known about how a run was set up. More iterations measure the same thing."""
    known: dict[str, int | float | str | None] = {
        "tool": run.tool,
        **run.parameters,
        "nodes": run.nodes if run.nodes != 1 or "nodes" in run.parameters else None,
        "iterations": None,
        "traced": "yes" if run.traced else None,
        "command": run.command,
        "cpu": run.state.cpu_model if run.state else None,
    }
    return {key: value for key, value in known.items() if value}


def group_runs(
    runs: Sequence[Observation], describe: Callable[[Observation], Parameters] = facts
) -> list[Group]:
    alike: dict[object, dict[object, list[Observation]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        known = describe(run)
        recorded = frozenset((key, known.pop(key)) for key in _RECORDED_ONLY if key in known)
        alike[frozenset(known.items())][recorded].append(run)
    members: list[list[Observation]] = []
    for variants in alike.values():
        if len(variants) == 2 and frozenset() in variants:
            logs = variants.pop(frozenset())
            next(iter(variants.values())).extend(logs)
        members += variants.values()
    members.sort(key=len, reverse=True)
    settings = [describe(group[0]) for group in members]
    return [
        Group(setting, _title(setting, settings), group)
        for setting, group in zip(settings, members, strict=True)
    ]


def _title(setting: Parameters, everyone: list[Parameters]) -> str:
    """The tool, its main settings, and whatever else tells it from the other groups."""
    peers = [other for other in everyone if other["tool"] == setting["tool"]]
    differing = {key for key in setting if any(peer.get(key) != setting[key] for peer in peers)}

    def logged(facts: Parameters) -> Parameters:
        return {key: value for key, value in facts.items() if key not in _RECORDED_ONLY}

    if sum(logged(peer) == logged(setting) for peer in peers) == 1:
        differing -= set(_RECORDED_ONLY)
    name = str(setting["tool"])
    if name == UNKNOWN_TOOL:
        name, differing = str(setting.get("command", name)), differing - {"command"}
    shown = [key for key in setting if key in differing or key in _ALWAYS_SHOWN]
    return ", ".join([name, *(show_fact(key, setting[key]) for key in shown)])


def show_fact(key: str, value: int | float | str) -> str:
    if key in ("nodes", "ranks") and isinstance(value, int):
        return counted(value, key[:-1])
    if key.endswith("_bytes") and not isinstance(value, str):
        return f"{key.removesuffix('_bytes')} {quantity(value, 'B').replace('.00 ', ' ')}"
    return key if key == "traced" else f"{key.replace('_', ' ')} {value}"


def check_metric_names(runs: Sequence[Observation], wanted: Sequence[str]) -> None:
    names = list(dict.fromkeys(metric.name for run in runs for metric in run.metrics))
    for name in wanted:
        if name.casefold() not in map(str.casefold, names):
            raise KptiprofError(
                f"No run has a metric named {name!r}.",
                f"They have: {', '.join(names[:40])}{', ...' if len(names) > 40 else ''}.",
            )


def figures(
    group: Group, wanted: Sequence[str]
) -> Iterator[tuple[Metric, list[tuple[Observation, float]]]]:
    """Each wanted metric (by default each headline), with the runs that have it."""
    chosen = {name.casefold() for name in wanted}
    found: dict[tuple[str, str], tuple[Metric, list[tuple[Observation, float]]]] = {}
    for run in group.runs:
        for metric in run.metrics:
            if metric.name.casefold() in chosen if chosen else metric.headline:
                _, values = found.setdefault((metric.name, metric.unit), (metric, []))
                values.append((run, metric.value))
    yield from found.values()
