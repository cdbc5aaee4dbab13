"""Reads benchmarks' output into figures. See docs/benchmarks.md."""

from kptiprof.analysis.benchmarks.model import BenchmarkResult, Metric, Phase
from kptiprof.analysis.benchmarks.patterns import MetricPattern, parse_pattern
from kptiprof.analysis.benchmarks.results import read_file, read_results, run_results

__all__ = [
    "BenchmarkResult",
    "Metric",
    "MetricPattern",
    "Phase",
    "parse_pattern",
    "read_file",
    "read_results",
    "run_results",
]
