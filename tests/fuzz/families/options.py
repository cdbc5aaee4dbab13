"""The values of options, and the commands and file names from which facts are taken."""

from pathlib import Path

from kptiprof.analysis.benchmarks.commands import parse_launch, without_job_numbers
from kptiprof.analysis.benchmarks.patterns import parse_pattern
from kptiprof.analysis.benchmarks.values import find_date
from kptiprof.analysis.results.trend import load
from kptiprof.analysis.runs.redaction.aliases import Aliases
from kptiprof.cli import merge, record
from kptiprof.cli.numbers import number_that
from kptiprof.tracer.backends import probing
from kptiprof.tracer.backends.event_counts import choose_events
from kptiprof.tracer.backends.kernel_symbols import matching
from kptiprof.tracer.cluster.plan import expand
from kptiprof.tracer.recording.nodes import node_set
from kptiprof.tracer.recording.sweep_folder import SWEEP_FILE, read_sweep
from kptiprof.tracer.sweep.states import make_state, read_definitions
from tests.fuzz.target import Target, as_argument, as_file

percentage = number_that(lambda value: value >= 0, "a percentage", "%")
VALUES = {
    "n": lambda text: percentage(None, None, text),
    "k": lambda text: merge._skews(None, None, tuple(text.split(" "))),
    "m": lambda text: record._mitigations(None, None, text),
    "c": choose_events,
    "s": probing._split_set,
    "p": lambda text: matching(probing._request(text), {"vfs_read": "", "ll_open": "lustre"}),
}


def value(text):
    """The first letter says of which option."""
    VALUES.get(text[:1], VALUES["n"])(text[1:])


def states(text):
    presets, *custom = text.split("\n")
    for definition in read_definitions(presets, custom):
        make_state(definition, boots=True)


def nodes(text):
    # A group would be looked up with the site's own commands.
    node_set(expand(text.replace("@", "").replace("*", "").replace("?", ""))[:20])


def launch(text):
    without_job_numbers(parse_launch(text.split(" ")).words)


def file_name(text):
    path = Path(text)
    return load._date_in(path), load._nodes_in(path), load.natural_order(path)


def private_text(text):
    aliases = Aliases()
    aliases.learn_users([], [text])
    aliases.free_text(text)


def typed(name, parse, seeds, words=(), most_bytes=200):
    return Target(name, lambda data: parse(as_argument(data)), seeds, words, most_bytes)


TARGETS = [
    typed(
        "values",
        value,
        ["n2.5%", "koss1=-0.25 mds=3", "mssbd", "ccycles,none", "slustre:default", "plustre:ll_*"],
        ["[", "]", "!"],
    ),
    typed(
        "metric",
        parse_pattern,
        [r"rate:MiB/s,last=at ([\d.]+)", r"n:work,lower=(?P<value>\d{1,9}) (ops|B)"],
        ["higher", "ms", "kIOPS", "(?i)", "(?a)", "(?u)", "(?<=", "\\1", "[[", "\\N{"],
    ),
    typed("states", states, ['off,pti+ssbd\nnew=microcode:0x2b kernel:6.1 a="b c"'], ["default"]),
    typed("nodes", nodes, ["c[01-04,7]-ib[1-3/2],mds1!c02-ib1"], ["&", "^"], most_bytes=60),
    typed("launch", launch, ["srun -N2 --ntasks=8 -l ior -o /j123/f", "mpirun -H a:2,b -np 4 x"]),
    typed(
        "dates",
        find_date,
        ["Mon Jan  8 09:30:00 CET 2018", "8 Jan 2018 09:30:00 PM", "01/08/2018 09:30:00"],
        ["-JAN-", "Feb", "31"],
    ),
    typed("file-names", file_name, ["2018-01-08/ior-8nodes-20180108T0930.log", "nodes=4/a.log"]),
    typed(
        "private-text", private_text, ["ssh ann@c[1-4] ls /home/ann 10.0.0.1@tcp"], most_bytes=100
    ),
    Target(
        "sweep-file",
        lambda data: read_sweep(as_file(data, SWEEP_FILE).parent),
        ['{"mode":"task","command":["a"],"states":[{"name":"off","nodes":[]}],"rounds":2}'],
        ['"version":2,', '"reboot":', '"switched":', '"x":', "null", "[", "{"],
    ),
]
