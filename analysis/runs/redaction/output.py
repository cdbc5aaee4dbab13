"""Replaces a run's output with the figures that were read from it."""

import re
from dataclasses import replace

from kptiprof.analysis.benchmarks import BenchmarkResult
from kptiprof.analysis.runs.phases.runs import MDTEST_BEGINS
from kptiprof.analysis.runs.redaction.aliases import Aliases

_QUOTED = re.compile(r'".*"', re.DOTALL)
# The parameters whose values are a benchmark's own keywords.
_KEYWORDS = frozenset({"api", "access", "rw", "kind", "directories", "case", "phases"})


def blank_output(output: bytes) -> bytes:
    """As long as it was, since phases are placed by when each byte arrived."""
    blank = bytearray(b"\n" * len(output))
    for line in MDTEST_BEGINS.finditer(output):
        blank[line.start() : line.end()] = line[0]
    return bytes(blank)


def redact_result(result: BenchmarkResult, aliases: Aliases) -> BenchmarkResult:
    name = aliases.free_text

    def message(text: str) -> str:
        return name(_QUOTED.sub("(redacted)", text))

    return replace(
        result,
        version=result.version and name(result.version),
        failure=result.failure and message(result.failure),
        warnings=tuple(dict.fromkeys(map(message, result.warnings))),
        parameters={
            key: aliases.tag(key, value)
            if isinstance(value, str) and key not in _KEYWORDS
            else value
            for key, value in result.parameters.items()
        },
        metrics=tuple(
            replace(each, name=name(each.name), phase=each.phase and name(each.phase))
            for each in result.metrics
        ),
        phases=tuple(replace(each, name=name(each.name)) for each in result.phases),
    )
