"""What advice is given, and to whom. `benchmarks/advice` measures whether its gains hold."""

import shlex

import pytest

from kptiprof.analysis.render.documents.diff import diff_document
from kptiprof.analysis.results.advice import levers
from kptiprof.analysis.results.comparison import compare
from kptiprof.analysis.runs.sides import load_side
from kptiprof.analysis.state import MECHANISMS, interpret
from kptiprof.cli.sweep import command as sweep
from kptiprof.tracer.sweep.states import ALL_OFF, make_state, read_definitions
from tests.simulated_sites import with_sites
from tests.simulation import ENTRY, FLAWS, HOST, PTI, RETPOLINES, plus, simulate
from tests.support import DATA, EXAMPLES

SLOW_EXIT = plus({"read:return": 500})
IBRS = {FLAWS + "spectre_v2": "Mitigation: IBRS", FLAWS + "retbleed": "Mitigation: IBRS"}
CLEARS = "Mitigation: Clear CPU buffers; SMT disabled"


def cpu(flags="", vendor="GenuineIntel"):
    return {"/proc/cpuinfo": f"vendor_id: {vendor}\nmodel name: Some CPU\nflags: fpu {flags}"}


def kernel(release):
    return {"uname": f"Linux\nnode\n{release}\n#1\nx86_64"}


def booted(words):
    return {"/proc/cmdline": f"ro {words}"}


def advice(thread, host, both=None, **settings):
    both = both or {}
    sides = simulate(host=both, **settings), simulate(thread, host=both | host, seed=1, **settings)
    return diff_document(compare(*sides)).advice


def offered(host, kind):
    state = interpret(HOST | cpu() | host)
    found = levers.levers_for(state, MECHANISMS)
    return [" ".join(each.parameters) for each in found if each.kind == kind]


def test_the_kpti_example_gives_advice_that_can_be_followed(cli):
    document = cli("diff", EXAMPLES / "kpti/off.kprof", EXAMPLES / "kpti/on.kprof", "--json").json
    off, fewer = document["advice"]
    assert (off["add_parameters"], off["remove_parameters"]) == (["pti=off"], ["pti=on"])
    assert off["gain_pct"] == pytest.approx(-document["throughput"][0]["change_pct"])
    assert "Meltdown" in off["security"]
    assert "site's decision" in off["security"]
    assert (fewer["syscall"], fewer["security"]) == ("getppid", None)
    assert fewer["ci_pct"][0] < fewer["gain_pct"] < fewer["ci_pct"][1]


def test_the_confirming_command_is_one_that_sweep_takes():
    sides = (load_side(DATA / f"counted-ranks-{name}.kprof") for name in ("off", "on"))
    found = {each.kind: each for each in diff_document(compare(*sides)).advice}
    assert found["larger-requests"].request_bytes == pytest.approx(4096, rel=0.01)
    options = sweep.make_context("sweep", shlex.split(found["turn-off"].confirm)[2:]).params
    states = next(value for value in options.values() if str(value).startswith("('now="))
    now, advised = (make_state(each, True).parameters for each in read_definitions("", states))
    assert set(advised) == set(ALL_OFF)
    assert set(now) - set(advised) == {"spectre_v2=retpoline,generic"}


def test_the_gain_is_for_the_slower_side_whichever_that_is():
    sides = simulate(), simulate(SLOW_EXIT, host=PTI, seed=1)
    (forward,), (back,) = (diff_document(compare(*sides[::way])).advice for way in (1, -1))
    assert (forward.side, back.side) == ("new", "base")
    assert forward.gain_pct == pytest.approx(back.gain_pct) == pytest.approx(100 / 3, abs=1)
    assert forward.ci_pct[0] < 100 / 3 < forward.ci_pct[1]


@pytest.mark.parametrize(
    ("thread", "host"),
    [
        (SLOW_EXIT, {}),
        (plus({}), PTI),
        (plus({"user:main@bench": 500}), RETPOLINES),
        (plus({"read:return": -80}), PTI),
    ],
    ids=["no mitigation differs", "nothing was lost", "it cannot land there", "faster with it"],
)
def test_without_a_mitigation_to_blame_there_is_none(thread, host):
    assert advice(thread, host) == []


def test_one_run_a_side_gives_no_interval():
    (only,) = advice(SLOW_EXIT, PTI, pairs=1)
    assert only.ci_pct is None


def test_two_mitigations_are_measured_together_and_estimated_apart():
    both = plus({"read:return": 150, f"read:{ENTRY};vfs_read;__x86_indirect_thunk_rax": 100})
    together, *apart = advice(both, PTI | RETPOLINES)
    assert (set(together.add_parameters), together.measured) == (
        {"pti=off", "spectre_v2=off"},
        True,
    )
    truth = {"pti=off": 100 * 150 / 1250, "spectre_v2=off": 100 * 100 / 1250}
    assert [each.add_parameters for each in apart] == [["pti=off"], ["spectre_v2=off"]]
    for each in apart:
        assert each.ci_pct[0] < truth[each.add_parameters[0]] < each.ci_pct[1] <= together.ci_pct[1]
        assert not each.measured


def test_after_a_kernel_update_the_gain_is_only_estimated():
    (only,) = advice(plus({"read:return": 150}), PTI | kernel("6.12.0"))
    assert (only.add_parameters, only.measured) == (["pti=off"], False)


def test_the_faster_sides_form_of_a_protection_is_offered_as_measured():
    eibrs = {FLAWS + "spectre_v2": "Mitigation: Enhanced IBRS"} | booted("")
    thunks = plus({f"read:{ENTRY};vfs_read;__x86_indirect_thunk_rax": 200})
    found = advice(
        thunks, RETPOLINES | booted("spectre_v2=retpoline"), eibrs | cpu("ibrs_enhanced")
    )
    (form,) = (each for each in found if each.kind == "cheaper-form")
    assert (form.remove_parameters, form.measured) == (["spectre_v2=retpoline"], True)
    assert form.action.startswith("Use enhanced IBRS in place of retpolines")
    assert not any(each.measured for each in found if each is not form)


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        (IBRS | kernel("6.12.0"), ["spectre_v2=retpoline retbleed=stuff"]),
        (IBRS | kernel("4.18.0-553.el8_10.x86_64"), []),
        (RETPOLINES | booted("spectre_v2=retpoline") | cpu("ibrs_enhanced"), ["spectre_v2=auto"]),
        (RETPOLINES | booted("spectre_v2=retpoline"), []),
        (RETPOLINES | cpu("ibrs_enhanced"), []),
        (
            {FLAWS + "spec_rstack_overflow": "Mitigation: IBPB"} | cpu(vendor="AuthenticAMD"),
            ["spec_rstack_overflow=safe-ret"],
        ),
    ],
)
def test_a_cheaper_form_is_offered_only_where_the_cpu_and_kernel_have_it(host, expected):
    assert offered(host, levers.CHEAPER_FORM) == expected


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        (
            {FLAWS + name: CLEARS for name in ("mds", "mmio_stale_data")},
            ["mds=off mmio_stale_data=off"],
        ),
        (PTI | kernel("3.10.0-1160.el7.x86_64"), ["nopti"]),
        (PTI | {"uname": "Linux\nnode\n6.1.0\n#1\naarch64"}, ["kpti=0"]),
        ({FLAWS + "gather_data_sampling": "Mitigation: Microcode"}, ["gather_data_sampling=off"]),
        ({FLAWS + "gather_data_sampling": "Mitigation: Microcode (locked)"}, []),
        ({FLAWS + "srbds": "Mitigation: Microcode"} | cpu("hypervisor"), []),
    ],
)
def test_the_parameters_are_those_that_end_it_on_this_host(host, expected):
    assert offered(host, levers.TURN_OFF) == expected


@pytest.mark.parametrize(
    ("host", "is_given"),
    [
        (cpu() | booted("nopcid"), True),
        (cpu("hypervisor"), True),
        (cpu("hypervisor") | {"KPTIPROF_GUEST": "tcg"}, False),
        (cpu("pcid hypervisor"), False),
        (cpu(), False),
    ],
)
def test_pcid_is_advised_only_where_it_can_be_had(host, is_given):
    refills = plus({"read:return": 500, "user:main@bench": 100})
    found = {each.kind: each for each in advice(refills, PTI, host)}
    assert ("pcid" in found) == is_given
    if is_given:
        assert found["pcid"].security is None
        assert 0 < found["pcid"].gain_pct < found["turn-off"].gain_pct


def test_a_mitigation_that_the_cpu_does_not_need_says_so():
    unaffected = {FLAWS + "meltdown": "Not affected"} | cpu()
    (only,) = advice(SLOW_EXIT, cpu("pti"), unaffected)
    assert "not affected by Meltdown" in only.security


@pytest.mark.parametrize("way", [1, -1])
def test_a_site_with_a_dominant_target_is_to_be_called_directly(way):
    found = diff_document(compare(*(simulate(), with_sites())[::way])).advice
    off, first, second = found[:3]
    assert (off.kind, first.kind, first.security) == ("turn-off", "direct-call", None)
    assert first.action == "Call ll_file_read_iter directly from vfs_read+0x20, with a static call."
    assert "INDIRECT_CALL_2" in second.action
    assert first.ci_pct[0] < 100 * 80 / 1200 < first.ci_pct[1]


def test_on_a_lustre_client_the_commands_record_its_servers_too():
    sides = (load_side(DATA / f"client-kpti/{name}.kprof") for name in ("off", "on"))
    off, larger, *_ = diff_document(compare(*sides)).advice
    assert "512 B" in larger.action
    options = sweep.make_context("sweep", shlex.split(off.confirm)[2:]).params
    assert (options["mds"], options["oss"], options["switch"]) == (("server",), ("server",), None)


def test_two_kinds_of_thunk_are_told_apart_by_their_samples():
    costs = {"__x86_indirect_thunk_rax": 60, "retbleed_return_thunk": 240}
    thunks = plus({f"read:{ENTRY};ksys_read;vfs_read;{name}": ns for name, ns in costs.items()})
    _, returns, calls = advice(
        thunks, RETPOLINES | {FLAWS + "retbleed": "Mitigation: untrained return thunk"}
    )
    assert (returns.add_parameters, calls.add_parameters) == (["retbleed=off"], ["spectre_v2=off"])
    assert calls.ci_pct[0] < 100 * 60 / 1300 < calls.ci_pct[1] < returns.ci_pct[0]
