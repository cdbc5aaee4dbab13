import csv
import io
import json
import re
import textwrap

import pytest

from kptiprof.tracer.recording.archive import Recording, write_recording
from kptiprof.tracer.recording.manifest import HostSnapshots, Manifest, Run
from tests.support import shared

FLAWS = "/sys/devices/system/cpu/vulnerabilities/"
FILES = {
    "meltdown": "Not affected",
    "spec_store_bypass": "Mitigation: Speculative Store Bypass disabled via prctl",
    "spectre_v2": "Mitigation: Retpolines; IBPB: conditional; RSB filling; BHI: Not affected",
}
FLAGS = "fpu vme de pse tsc msr pae mce cx8 apic sep mtrr pge pcid pti ssbd ibrs ibpb stibp"
WORDS = {
    name.replace("_", " ").capitalize(): text.replace(":", ";", 1).replace(":", "")
    for name, text in FILES.items()
}
FLAT = {"Architecture": "x86_64", "Flags": FLAGS} | {
    f"Vulnerability {name}": text for name, text in WORDS.items()
}


def entries(fields):
    return [{"field": f"{name}:", "data": text} for name, text in fields.items()]


def indented(wrap):
    rows = [("Flags", FLAGS), *WORDS.items()]
    return "".join(f"  {k + ':':20}" + f"\n{'':22}".join(wrap(v)) + "\n" for k, v in rows)


def listing(template):
    lines = [template.format(name=name, text=text) for name, text in FILES.items()]
    return "\n".join([f"/proc/cpuinfo:flags\t\t: {FLAGS}", *lines])


FLAT_TEXT = "".join(f"{name}:   {text}\n" for name, text in FLAT.items())
FORMS = {
    "flat": FLAT_TEXT,
    "prompt": f"[root@oss1 ~]# lscpu\n{FLAT_TEXT}[root@oss1 ~]#",
    "clush": textwrap.indent(FLAT_TEXT, "oss1: "),
    "json": json.dumps({"lscpu": entries(FLAT)}),
    "json-tree": json.dumps(
        {
            "lscpu": [
                {"field": "Vendor ID:", "data": "x", "children": entries({"Flags": FLAGS})},
                {"field": "Vulnerabilities:", "data": None, "children": entries(WORDS)},
            ]
        }
    ),
    "grep": listing(FLAWS + "{name}:{text}"),
    "grep-here": listing("{name}:{text}"),
    "grep-r": listing("./{name}:{text}"),
    "grep-colour": listing("\x1b[35m\x1b[Kvulnerabilities/{name}\x1b[m\x1b[K:{text}"),
    "tail": listing("==> " + FLAWS + "{name} <==\n{text}\n"),
    "mailed": "\n".join(textwrap.fill(line, 72) for line in FLAT_TEXT.splitlines()),
    "terminal": re.sub("(.{69})", "\\1\n", FLAT_TEXT),
    "terminal-grep": re.sub("(.{80})", "\\1\n", listing(FLAWS + "{name}:{text}")),
    "word-wrapped": indented(lambda text: textwrap.wrap(text, 31)),
    **{
        f"wrapped-{n}": indented(
            lambda text, n=n: [text[i : i + n] for i in range(0, len(text), n)]
        )
        for n in (29, 30, 57, 58, 59, 61)
    },
}


def verdict(document):
    return document["pti"], document["spectre_v2"], ",".join(document["other"]) or "-"


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_every_form_reads_alike(cli, tmp_path, form, encoding):
    (tmp_path / "host").write_text(FORMS[form], encoding, newline="\r\n")
    document = cli("state", "--from", tmp_path / "host", "--json").json
    assert verdict(document) == ("on", "retpoline", "ibpb-cond,rsb-fill,ssbd-prctl")
    assert document["unrecognised"] == {}


def test_public_hosts_read_as_labelled(cli):
    hosts = shared("corpus/hosts")
    labels = list(csv.DictReader((hosts / "expected.tsv").read_text().splitlines(), delimiter="\t"))
    read = {
        row["file"]: cli("state", "--from", hosts / row["file"], "--json").json for row in labels
    }
    assert {name: verdict(document) for name, document in read.items()} == {
        row["file"]: (row["pti"], row["spectre_v2"], row["other"]) for row in labels
    }
    assert [document["unrecognised"] for document in read.values()] == [{}] * len(labels)


def test_standard_input_stays_text(cli, monkeypatch):
    text = FLAT_TEXT + "Vulnerability Novel: Mitigation; [red]x\x1b]0;title\x07\n"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    out = cli("state", "--from", "-").out
    assert out.startswith("KPTI is on. Also running: retpolines and RSB filling.")
    assert "[red]x" in out
    assert "\x1b" not in out


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "lists no CPU vulnerabilities"),
        ("Not affected\nMitigation: PTI\n", "without their file names"),
        (FORMS["json"][:-20], "not whole"),
        ('{"lscpu": [1]}', "not whole"),
        ("meltdown:Vulnerable\nmeltdown:Mitigation: PTI\n", "two values for meltdown"),
        (FORMS["clush"] + textwrap.indent(FLAT_TEXT, "oss2: "), "2 hosts"),
        ("PK\x03\x04", "damaged"),
    ],
)
def test_bad_input(cli, tmp_path, text, message):
    (tmp_path / "host").write_text(text)
    outcome = cli("state", "--from", tmp_path / "host")
    assert (outcome.status, outcome.out) == (125, "")
    assert message in outcome.err


def test_a_recording_shows_the_workloads_state_and_what_changed(cli, tmp_path):
    before = {FLAWS + name: text for name, text in FILES.items()} | {"microcode": "0x1 2"}
    run = Run(task_status={"Speculation_Store_Bypass": "thread mitigated"})
    manifest = Manifest(written_by="test", created="", source="libbpf", runs=[run])
    hosts = [[HostSnapshots(before=before, after=before | {"microcode": "0x2 2"})]]
    write_recording(Recording(manifest, [b""], hosts), tmp_path / "a.kprof")
    document = cli("state", "--from", tmp_path / "a.kprof", "--json").json
    assert "ssbd" in document["active"]
    assert "microcode went from 0x1 to 0x2" in document["notes"][0]
