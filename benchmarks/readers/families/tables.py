"""Tables of means."""

from benchmarks.readers.case import Case, text_of
from kptiprof.analysis.benchmarks.means.read import read_summary
from kptiprof.analysis.benchmarks.means.sheet import MAX_TABLE_BYTES

HEADER = "name,unit,before_mean,before_sd,before_n,after_mean,after_sd,after_n\n"


def read(path):
    assert read_summary(path).rows[-1].new.mean == 90


CASES = [
    Case(
        "csv",
        text_of(lambda n: f"test {n},MB/s,100,1.5,5,90,1.5,5\n", HEADER),
        read,
        usual=50_000,
        limit=MAX_TABLE_BYTES,
    ),
    Case(
        "markdown",
        text_of(lambda n: f"| **test {n}** | 100 s | 90 s |\n", "| | before | after |\n|-|-|-|\n"),
        read,
        usual=50_000,
        limit=MAX_TABLE_BYTES,
    ),
]
