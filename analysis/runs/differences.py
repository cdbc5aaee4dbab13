"""Everything that differs between two sides, whether or not it concerns a mitigation."""

from kptiprof.analysis.runs.gaps import backends_of
from kptiprof.analysis.runs.sides import Side
from kptiprof.analysis.state import StateChange
from kptiprof.analysis.state.fleet_changes import HOST, RECORDED_NODES, fleet_changes

# Any other unrelated change may have a cost of its own, which cannot be told from a mitigation's.
_HARMLESS = frozenset({HOST, RECORDED_NODES})


def differences(base: Side, new: Side) -> list[StateChange]:
    changes = fleet_changes(base.fleet, new.fleet)
    for name, was, now in (
        ("command", *("; ".join(side.commands) for side in (base, new))),
        ("prepare command", *map(_prepare_commands, (base, new))),
        ("back end", *(", ".join(backends_of(r.run for r in side.traced)) for side in (base, new))),
        ("benchmark version", *map(_versions, (base, new))),
    ):
        if was and now and was != now:
            changes.append(StateChange(name, was, now, "unrelated"))
    return changes + _parameter_changes(base, new) + _settings_changes(base, new)


def confounders(changes: list[StateChange]) -> list[StateChange]:
    return [each for each in changes if each.kind == "unrelated" and each.name not in _HARMLESS]


def is_one_state(changes: list[StateChange]) -> bool:
    return all(change.name == "command" for change in changes)


def changes_within(side: Side) -> list[StateChange]:
    """How its runs differ among themselves. A node that missed some is no difference."""
    changes = (c for record in side.usable for c in fleet_changes(side.fleet, record.fleet))
    return list(dict.fromkeys(each for each in changes if each.nodes or not each.roles))


def mixed_mitigations(side: Side) -> list[str]:
    return list(dict.fromkeys(key for each in changes_within(side) for key in each.mechanisms))


def _prepare_commands(side: Side) -> str:
    manifests = [each.manifest for each in side.recordings if each.manifest.command]
    return "; ".join(sorted({manifest.prepare or "none" for manifest in manifests}))


def _versions(side: Side) -> str:
    results = (result for record in side.usable for result in record.results)
    return ", ".join(sorted({f"{each.tool} {each.version}" for each in results if each.version}))


def _parameter_changes(base: Side, new: Side) -> list[StateChange]:
    """What the benchmark printed about its set-up: the same job script can run on more nodes."""
    before, after = _parameters(base), _parameters(new)
    return [
        StateChange(name.replace("_", " "), before[name], after[name], "unrelated")
        for name in before
        if name in after and before[name] != after[name]
    ]


def _parameters(side: Side) -> dict[str, str]:
    values: dict[str, set[str]] = {}
    for result in (result for record in side.usable for result in record.results):
        for name, value in result.parameters.items():
            values.setdefault(name, set()).add(str(value))
    return {name: ", ".join(sorted(seen)) for name, seen in values.items()}


def _settings_changes(base: Side, new: Side) -> list[StateChange]:
    """A file that differs from run to run is the workload's data, not its settings."""
    before, after = _digests(base), _digests(new)
    return [
        StateChange(f"file {name}", min(before[name]), min(after[name]), "unrelated")
        for name in before
        if len(before[name]) == len(after.get(name, ())) == 1 and before[name] != after[name]
    ]


def _digests(side: Side) -> dict[str, set[str]]:
    digests: dict[str, set[str]] = {}
    for name, digest in (pair for each in side.usable for pair in each.run.settings_files.items()):
        digests.setdefault(name, set()).add(digest)
    return digests
