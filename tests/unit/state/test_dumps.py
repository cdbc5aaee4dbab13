"""The same state gives the same answer from every usual dump."""

import gzip
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kptiprof.analysis.state import interpret, state_changes
from kptiprof.analysis.state.dumps import MAX_DUMP_BYTES, read_dump
from kptiprof.tracer.errors import KptiprofError
from tests.state_dumps import FLAWS, LANGUAGES, LAYOUTS, MODEL, TEXTS, USUAL, bare, checker
from tests.support import DATA

STATES = DATA / "states"


def read(text):
    return interpret(read_dump(text if isinstance(text, bytes) else text.encode(), "dump"))


def assert_is(files, state):
    true = interpret({FLAWS + name: text for name, text in files.items()})
    assert (state.mechanisms, state.unrecognised) == (true.mechanisms, {})
    assert state.vulnerabilities.keys() == files.keys()
    assert state_changes(true, state) == []


@pytest.mark.parametrize(
    ("name", "pti", "active", "unknown"),
    [
        ("echo-cat.sysfs", "on", "pti retpoline rsb-fill v1-barriers verw", ""),
        ("german.lscpu", "on", "pti ibrs rsb-fill v1-barriers verw", ""),
        ("inxi.txt", "on", "pti retpoline rsb-fill verw", ""),
        ("checker.txt", "on", "pti retpoline rsb-fill", ""),
        ("sysctl.txt", "unknown", "ibrs ibpb", "pti retpoline rsb-fill"),
        ("rhel7-ibpb.sysfs", "on", "pti ibpb-entry", ""),
    ],
)
def test_dumps_of_the_kinds_in_bug_reports(name, pti, active, unknown):
    state = read((STATES / name).read_bytes())
    assert (state.pti, state.active) == (pti, set(active.split()))
    assert state.undetermined == set(unknown.split())


def test_a_change_of_vmscape_is_listed(cli, tmp_path):
    for state, log in (("off", "before"), ("on", "after")):
        files = ["--state", STATES / f"vmscape-{state}.lscpu", STATES / f"guest-{log}.log"]
        assert cli("import", *files, "-o", tmp_path / state).status == 0
    diff = cli("diff", tmp_path / "off", tmp_path / "on", "--json").json
    assert [change["name"] for change in diff["state_changes"]] == ["vmscape"]
    assert "No mitigation differs" not in diff["verdict"]["text"]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_state(layout):
    assert_is(USUAL, read(LAYOUTS[layout](USUAL)))


@settings(max_examples=300)
@given(
    files=st.fixed_dictionaries({name: st.sampled_from(texts) for name, texts in TEXTS.items()}),
    order=st.permutations(list(TEXTS)),
    layout=st.sampled_from(list(LAYOUTS)),
    prefix=st.sampled_from(
        ["", "oss1: ", "mds: ", "fs-mds.site: ", " 0: ", "> ", "    ", "2024-05-01T10:00:00.1Z "]
    ),
    ending=st.sampled_from(["\n", "\r\n", "  \n", "\n\n"]),
    case=st.sampled_from([str, str, str.lower, str.upper]),
    around=st.sampled_from(["{}", "Hello,\nMeltdown mitigations hurt.\n```\n{}```\nThanks\n"]),
)
def test_respelling_changes_nothing(files, order, layout, prefix, ending, case, around):
    if layout == "lscpu-json":
        prefix, around = "", "{}"
    shown = files if "cat" in layout or layout.startswith(("inxi", "lscpu")) else None
    text = LAYOUTS[layout]({n: (shown or {}).get(n) or case(files[n]) for n in order})
    text = around.format(textwrap.indent(text, prefix)).replace("\n", ending)
    assert_is(files, read(text))


@pytest.mark.parametrize("language", LANGUAGES)
def test_translated_keys_still_give_the_cpu(language):
    state = read(LAYOUTS[f"lscpu-{language}"](USUAL | {"novel": "Mitigation: Fences"}))
    assert (state.cpu_model, state.smt, state.pcid) == (MODEL, "on", True)
    assert list(state.unrecognised) == ["novel"]


def test_several_tools_in_one_paste_agree():
    assert_is(
        USUAL, read("".join(LAYOUTS[name](USUAL) for name in ("lscpu-en", "grep", "checker")))
    )


def test_inxis_short_flags_and_model_make_no_difference():
    short, whole = (read(LAYOUTS[name](USUAL)) for name in ("inxi-80", "lscpu-en"))
    assert (short.pcid, state_changes(short, whole)) == (None, [])
    piped = "\x0312CPU:\x03\n  \x0312Type\x03 meltdown \x0312mitigation\x03 PTI\x03\n"
    assert read(piped).pti == "on"


@pytest.mark.parametrize(
    ("text", "active"),
    [
        ("Mitigation: PTI\nMitigation: Full generic retpoline\n", "pti retpoline"),
        ("# cat /sys/kernel/debug/x86/{pti,ibrs}_enabled\n1\n0\n", "pti"),
        ("# cat /sys/kernel/debug/x86/*_enabled\n2\n0\n1\n0\n", "pti ibpb-entry"),
        ("# cat /proc/sys/kernel/ibrs_enabled\n2\n", "ibrs ibrs-user"),
        (
            f"$ cat {FLAWS}mds\ncat: {FLAWS}mds: No such file\n$ cat meltdown\nMitigation: PTI",
            "pti",
        ),
        ("CVE-2017-5754: OK (Mitigation: PTI)\n", "pti"),
        ("CVE-2017-5715: OK (IBRS + IBPB are mitigating the vulnerability)\n", "ibrs"),
        (
            '[{"NAME":"M","CVE":"CVE-2017-5754","VULNERABLE":false,"INFOS":"Mitigation: PTI"}]',
            "pti",
        ),
        (
            "CVE-2017-5715 [branch target injection] aka 'Spectre Variant 2'\n"
            "*   IBRS enabled for Kernel space:  YES\n"
            "CVE-2017-5754 [rogue data cache load] aka 'Meltdown' aka 'Variant 3'\n"
            "* PTI enabled and active:  YES\n",
            "pti ibrs",
        ),
    ],
)
def test_shorter_pastes(text, active):
    assert read(text).active == set(active.split())


def test_ubuntus_ibrs_switch_says_nothing_of_retpolines():
    state = read("kernel.ibrs_enabled = 0\nkernel.osrelease = 4.4.0-116-generic\n")
    assert (state.spectre_v2, state.kernel) == ("unknown", "4.4.0-116-generic")
    assert (state.mechanisms["ibrs"], state.mechanisms["retpoline"]) == ("off", "unknown")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[    0.1] Spectre V2 : Mitigation: Retpolines\n", "the kernel's log"),
        ("BOOT_IMAGE=/vmlinuz ro spectre_v2=off\n", "command line"),
        ("CONFIG_RETPOLINE=y\n", "configuration"),
        ("CPU:\n  Info: dual core\n", "without `-Ca`"),
        ("kernel.panic = 0\n", "sysctl"),
        ("meltdown  spectre_v1  spectre_v2\n", "files' names"),
        ("Checking for vulnerabilities against specified system\n" + checker(USUAL), "checker"),
        (bare(USUAL) * 2, "which is which"),
        ("Not affected\n" * 9, "which is which"),
        (checker(USUAL) + checker(USUAL | {"meltdown": "Vulnerable"}), "two values"),
        (gzip.compress(b"meltdown:Vulnerable", mtime=0), "compressed"),
        (bytes(MAX_DUMP_BYTES + 1), "16 MiB"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_refusal_says_what_the_file_seems_to_be(text, words):
    with pytest.raises(KptiprofError, match=words) as refusal:
        read(text)
    assert refusal.value.cure
