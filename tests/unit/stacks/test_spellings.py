"""A profile reads the same from each tracer, however its frames and lines are spelled."""

import re
import textwrap
from collections import Counter
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kptiprof.analysis.stacks.profile_rows import ProfileRows
from kptiprof.cli.import_traces import MAX_TEXT_BYTES, TraceImport, kind_of
from kptiprof.tracer.errors import KptiprofError
from tests import stack_texts as texts
from tests.stack_texts import PROFILE
from tests.support import DATA

STACKS = DATA / "stacks"
WRITE = ("iobench", "main", "pwrite64", "vfs_write")
# In twentieths.
EXPECTED = {
    ("user", ("iobench", "main", "fill")): 8,
    ("kernel", (*WRITE, "ll_file_write_iter")): 5,
    ("thunks", WRITE): 2,
    ("context-switch", (*WRITE, "schedule", "__schedule")): 1,
    ("entry-exit", ("iobench", "main", "pwrite64", "[entry-exit]")): 3,
    ("entry-exit", ("iobench", "main", "sync", "[entry-exit]")): 1,
}
BUCKETS = {"user": 8, "kernel": 5, "thunks": 2, "context-switch": 1, "entry-exit": 4}
FORMS = {
    "script": texts.perf_script,
    "folded": texts.folded,
    "bcc": texts.bcc,
    "bcc -d": partial(texts.bcc, delimiter=["--"]),
    "bpftrace": texts.bpftrace,
    "bpftrace, reordered": partial(texts.bpftrace, key="{kernel}, 4100, {user}, iobench"),
    "bpftrace -f json": texts.bpftrace_json,
    **{
        f"report {style} {order} {children}": partial(
            texts.perf_report, style=style, order=order, children=children
        )
        for style in ("graph", "fractal", "flat", "folded")
        for order, children in (("callee", False), ("caller", False), ("caller", True))
    },
}
ALIASES = {
    "entry_SYSCALL_64": [
        *("__entry_text_start", "__entry_trampoline_start", "entry_SYSCALL_64_trampoline"),
        *("0xfffffe000005e01b", "[unknown <fffffe000005e01b>]", "syscall_return_via_sysret"),
    ],
    "__schedule": ["__sched_text_start"],
    "srso_safe_ret": ["__indirect_thunk_start", "__x86_indirect_thunk_array"],
}


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    path = tmp_path_factory.mktemp("stacks") / "profile"

    def read(text, event=None):
        path.write_bytes(text.encode())
        traces = TraceImport("", None)
        ((weights, _),) = ProfileRows(traces.read([(path, kind_of(path))], event)).runs()
        return weights, traces

    return read


def twentieths(weights, key=lambda entry: entry):
    sums = Counter()
    for entry, weight in weights.items():
        sums[key(entry)] += 20 * weight / sum(weights.values())
    return pytest.approx(dict(sums))


def by_bucket(weights):
    return twentieths(weights, lambda entry: entry[0])


@pytest.mark.parametrize(
    ("name", "state", "bucket", "extra", "cause"),
    [
        ("entry-alias-{}.perf", "pti", "entry-exit", 500e6, "pti"),
        ("trampoline-{}.perf", "pti", "entry-exit", 400e6, "pti"),
        ("unmarked-{}.folded", "pti", "entry-exit", 500, "pti"),
        ("offsets-{}.folded", "srso", "thunks", 300, "srso-safe-ret"),
    ],
)
def test_mitigations_own_code_is_found(cli, tmp_path, name, state, bucket, extra, cause):
    for side in ("off", "on"):
        files = ["--state", DATA / f"states/{state}-{side}.lscpu", STACKS / name.format(side)]
        assert cli("import", *files, "-o", tmp_path / side).status == 0
    diff = cli("diff", tmp_path / "off", tmp_path / "on", "--json").json
    grown = {row["name"]: row["extra"] for row in diff["profile"]["buckets"] if row["extra"]}
    assert (grown, diff["verdict"]["mitigations"]) == ({bucket: extra}, [cause])


@pytest.mark.parametrize(
    ("name", "samples", "entry", "weight"),
    [
        ("perf-misc-field.perf", 3, ("kernel", ("iobench", "vfs_write")), 6e6),
        ("perf-no-event-field.perf", 2, ("user", ("iobench", "fill")), 1),
        ("perf-insn-field.perf", 3, ("kernel", ("iobench", "vfs_write")), 6e6),
        ("bcc-profile.txt", 12, ("kernel", ("iobench", "pwrite64", "vfs_write")), 12),
        ("perf-report.txt", 8000, ("entry-exit", ("monitor", "entry_ibpb")), 0.61 * 4e9),
    ],
)
def test_files_of_the_kinds_in_bug_reports(imported, name, samples, entry, weight):
    weights, traces = imported((STACKS / name).read_text())
    assert (list(traces.runs[0].samples.values()), traces.warnings) == ([samples], [])
    assert weights[entry] == weight


@pytest.mark.parametrize("form", FORMS)
def test_every_tracer_gives_the_same_paths(imported, form):
    weights, traces = imported(FORMS[form](PROFILE))
    assert (twentieths(weights), traces.warnings) == (EXPECTED, [])


@settings(max_examples=100)
@given(
    form=st.sampled_from(list(FORMS)),
    order=st.permutations(list(PROFILE)),
    prefix=st.sampled_from(["", "> ", "oss1: ", "2024-05-01T10:00:00.1Z "]),
    ending=st.sampled_from(["\n", "\r\n", "  \n", "\n\n"]),
    tabs=st.sampled_from([str, str.expandtabs]),
    start=st.sampled_from(["", "\ufeff", "[root@oss1 ~]# cat profile\n"]),
)
def test_respelled_lines_change_nothing(imported, form, order, prefix, ending, tabs, start):
    text = tabs(FORMS[form]({stack: PROFILE[stack] for stack in order}))
    prefix *= "json" not in form
    weights, _ = imported(start + textwrap.indent(text, prefix).replace("\n", ending))
    assert twentieths(weights) == EXPECTED


@settings(max_examples=150)
@given(
    fields=st.sets(st.sampled_from(texts.FIELDS)),
    name=st.sampled_from(["iobench", "dd", "cc1", "tmux: server", "kworker/0:1", "Web Content"]),
    graphs=st.booleans(),
    tabs=st.sampled_from([str, str.expandtabs]),
)
def test_any_of_perf_scripts_fields_will_do(imported, fields, name, graphs, tabs):
    weights, traces = imported(tabs(texts.perf_script(PROFILE, fields, name, graphs)))
    assert (by_bucket(weights), traces.warnings) == (BUCKETS, [])
    assert sum(weights.values()) == 20 * (texts.PERIOD if "period" in fields else 1)
    assert {path[0] for _, path in weights} == {name if "comm" in fields else "[unknown]"}


@settings(max_examples=150)
@given(
    aliases=st.fixed_dictionaries({}, optional={n: st.sampled_from(a) for n, a in ALIASES.items()}),
    clone=st.sampled_from(["", ".isra.0", ".cold", ".constprop.3.cold.1", ".llvm.1234"]),
    offset=st.sampled_from(["", "+21", "+0x1c", "+0x1c/0x80"]),
    dress=st.sampled_from(
        ["{}", "{}_[k]", "{} [lustre]", "vmlinux`{}", "{} ([kernel.kallsyms])", "[k] {}"]
    ),
)
def test_respelled_frames_change_nothing(imported, aliases, clone, offset, dress):
    def spell(name):
        name = aliases.get(name, name)
        return dress.format(name + (clone + offset) * name.isidentifier())

    weights, _ = imported(texts.folded(PROFILE, spell, lambda name: name + offset))
    assert twentieths(weights) == EXPECTED


def test_a_table_without_call_graphs_goes_by_each_function(imported):
    for children in (False, True):
        assert (
            by_bucket(imported(texts.perf_report(PROFILE, "none", children=children))[0]) == BUCKETS
        )
    top = "  40.00%  [kernel]  [k] switch_mm_irqs_off\n  20.00%  [lustre]  [k] ll_read\n"
    weights, traces = imported(top)
    assert weights == {
        ("context-switch", ("[unknown]", "switch_mm_irqs_off")): 40,
        ("kernel", ("[unknown]", "ll_read")): 20,
    }
    assert "only 60%" in traces.warnings[0]


def test_a_programs_function_is_not_the_kernels_by_its_name_alone(imported):
    weights, _ = imported("smbd;main;vfs_read 1\nkthread;read;f_[k] 1\n")
    assert list(weights) == [
        ("user", ("smbd", "main", "vfs_read")),
        ("kernel", ("kthread", "read", "f")),
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Tracing off-CPU time (us) of all threads\n    schedule\n    -  a (1)\n   5\n", "waiting"),
        ("Sampling at 49 Hertz of all threads by user + kernel stack\n", "no samples"),
        ("# Overhead  Command  Shared Object\n  57.69%  a  [kernel.kallsyms]\n", "column Symbol"),
        ("# Baseline  Delta  Symbol\n  9.00%  +1.00%  [k] f\n", "perf diff"),
        (texts.perf_report(PROFILE) * 2, "more than one report"),
        ("  90.00%  a  b  [k] f\n" * 2, "add up to 180%"),
        ('{"type": "map", "data": {"@": {"a": 1}}}\n', "no map in it counts stacks"),
        ("a 1 5.000001: cycles:\n\tffffffff81401230\n\n" * 3, "name no function"),
    ],
    ids=lambda value: value[:20],
)
def test_a_refusal_says_what_is_wrong_and_what_to_do(imported, text, words):
    with pytest.raises(KptiprofError, match=words) as refusal:
        imported(text)
    assert refusal.value.cure


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("iobench  4107 20291.363985:    2004008 cpu-clock: \n" * 3, "without stacks"),
        ("Attaching 1 probe...\n\n@[bash]: 4\n", "bpftrace's output"),
        ('<svg version="1.1"><text>Flame Graph</text></svg>\n', "flame graph"),
        ("Call Trace:\n vfs_write+0x10/0x80\n ksys_write+0x1/0x20\n", "single stack"),
        ("ffffffff81000000 T _text\nffffffff81000330 T irq_entries_start\n", "symbol table"),
    ],
)
def test_what_only_resembles_a_profile_is_named(cli, tmp_path, text, words):
    (tmp_path / "a").write_text(text)
    assert words in cli("import", tmp_path / "a", "-o", tmp_path / "a.kprof").err


def test_too_much_text_is_refused_unread(cli, tmp_path):
    with (tmp_path / "a").open("w") as file:
        file.write("a;b 1\n" * 100_000)
        file.truncate(MAX_TEXT_BYTES + 1)
    assert "more than 1,024 MiB" in cli("import", tmp_path / "a", "-o", tmp_path / "b").err


def test_shares_alone_are_not_taken_for_equal_totals(cli, tmp_path):
    for name, share in (("a", 90), ("b", 60)):
        (tmp_path / name).write_text(f"{share}.00% [kernel] [k] f\n{100 - share}.00% app [.] g\n")
        assert cli("import", tmp_path / name, "-o", tmp_path / f"{name}.kprof").status == 0
    sides = tmp_path / "a.kprof", tmp_path / "b.kprof"
    assert "only shares" in cli("diff", *sides).err
    assert cli("flamegraph", *sides, "-o", "-").status == 0


def test_an_empty_kstack_is_user_time(imported):
    weights, _ = imported("@[dd, \n    vfs_read+1\n]: 5\n@[dd, ]: 15\n@calls[dd]: 9\n")
    assert weights == {("kernel", ("dd", "vfs_read")): 5, ("user", ("dd", "[unknown]")): 15}


def test_frames_whose_addresses_were_cut_out_are_read(imported):
    text = re.sub(r"\t *[0-9a-f]+ ", "\t", texts.perf_script(PROFILE))
    assert twentieths(imported(text)[0]) == EXPECTED
