"""The sweep of a real machine, on a pretended one. Its "reboot command" only writes a file."""

import shlex
from dataclasses import dataclass, field

import pytest

from kptiprof.tracer.session.recorder import Outcome
from tests.sweeps import BOOT_ID, write_edited

SITE = ["root=/dev/sda1", "nosmt"]
STATES = ["--state", "off=pti=off", "--state", "on=pti=on"]


@dataclass
class Machine:
    parameters: list[str]
    microcode: str = "0x1"
    boots: int = 0
    recorded: list[tuple[str, int]] = field(default_factory=list)

    def snapshot(self):
        return {
            "/proc/cmdline": " ".join(self.parameters),
            BOOT_ID: f"boot-{self.boots}",
            "microcode": f"{self.microcode} 2\n",
        }

    def reboot(self, remove=(), add=()):
        self.parameters = [word for word in self.parameters if word not in remove] + list(add)
        self.parameters = list(dict.fromkeys(self.parameters))
        self.boots += 1

    def record(self, plan, path, *_, **__):
        example = "on" if "pti=on" in self.parameters else "off"
        write_edited(path, example, self.snapshot(), boot=len(self.recorded) % 4)
        self.recorded.append((plan.label, self.boots))
        return Outcome([], None)


@pytest.fixture
def machine(monkeypatch, tmp_path):
    pretended = Machine([*SITE, "mitigations=auto"])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("kptiprof.tracer.sweep.machine.read_snapshot", pretended.snapshot)
    monkeypatch.setattr("kptiprof.cli.sweep.read_snapshot", pretended.snapshot)
    monkeypatch.setattr("kptiprof.tracer.sweep.machine.os.sync", lambda: None)
    monkeypatch.setattr("kptiprof.tracer.sweep.switchers.record", pretended.record)
    monkeypatch.setattr("kptiprof.cli.sweep.check_tracing", lambda _: None)
    return pretended


def follow_grubby(machine, messages):
    words = shlex.split(messages.partition("On RHEL, as root: ")[2].partition("\n")[0])
    options = dict(word.split("=", 1) for word in words if "=" in word)
    machine.reboot(options.get("--remove-args", "").split(), options.get("--args", "").split())


def test_the_printed_commands_lead_through_the_sweep_and_back(cli, machine):
    for _ in range(5):
        outcome = cli("sweep", *STATES, "--rounds", "2", "--", "true")
        follow_grubby(machine, outcome.err)
        if outcome.status != 75:
            break
        assert outcome.out == ""
    assert outcome.status == 0
    assert sorted(name for name, _ in machine.recorded) == ["off", "off", "on", "on"]
    assert len({boot for _, boot in machine.recorded}) == 4
    assert "KPTI" in outcome.out
    assert machine.parameters == [*SITE, "mitigations=auto"]


def test_nothing_is_recorded_in_the_wrong_state(cli, machine):
    machine.reboot(add=["pti=off"])  # mitigations= is still there, and may override it
    outcome = cli("sweep", *STATES, "--", "true")
    assert (outcome.status, machine.recorded) == (75, [])
    assert "Remove these boot parameters: mitigations=auto\n" in outcome.err


def test_the_reboot_command_gets_each_state_and_then_the_original(cli, machine, tmp_path):
    asked, names = tmp_path / "asked", []
    fake = 'printf "%s\\n" "$KPTIPROF_STATE" "$KPTIPROF_REMOVE" "$KPTIPROF_ADD" >asked'
    for _ in range(4):
        outcome = cli("sweep", *STATES, "--rounds", "1", "--reboot-command", fake, "--", "true")
        if asked.exists():
            name, remove, add = asked.read_text().splitlines()
            names.append(name)
            machine.reboot(remove.split(), add.split())
            asked.unlink()
    assert (names, outcome.status) == (["off", "on", "original"], 0)
    assert machine.parameters == [*SITE, "mitigations=auto"]


def test_a_reboot_that_changes_nothing_is_not_repeated(cli, machine, tmp_path):
    arguments = ("sweep", *STATES, "--reboot-command", "echo called >>calls", "--", "true")
    assert cli(*arguments).status == 75
    machine.reboot()
    outcome = cli(*arguments)
    assert (outcome.status, "rebooted, but not into off" in outcome.err) == (125, True)
    assert (tmp_path / "calls").read_text() == "called\n"


def test_a_failing_reboot_command_is_an_error(cli, machine):
    outcome = cli("sweep", *STATES, "--reboot-command", "exit 4", "--", "true")
    assert (outcome.status, "ended with status 4" in outcome.err) == (125, True)


def test_microcode_revisions_are_states(cli, machine):
    machine.reboot(remove=["mitigations=auto"])
    states = ("--state", "old=microcode:0x1", "--state", "new=microcode:0x2")
    arguments = ("sweep", *states, "--rounds", "1", "--json", "--", "true")
    assert "Install microcode 0x2 (now 0x1)" in cli(*arguments).err
    machine.reboot()
    assert cli(*arguments).status == 75
    machine.microcode = "0x2"
    machine.reboot()
    outcome = cli(*arguments)
    assert outcome.json["states"][0]["mechanisms"] == ["microcode"]
    assert "Install microcode 0x1 (now 0x2)" in outcome.err.partition("to put that right")[2]


def test_other_probes_after_a_reboot_are_refused_by_name(cli, machine):
    machine.reboot(["mitigations=auto"], ["pti=off"])
    assert cli("sweep", *STATES, "--probes=lustre", "--", "true").status == 75
    outcome = cli("sweep", *STATES, "--probes=none", "--", "true")
    assert "different choice of probe packs: lustre, not none." in outcome.err


def test_a_dropped_states_parameter_is_cleared(cli, machine):
    cli("sweep", "--state", "odd=pti=on nopcid", *STATES, "--", "true")
    machine.reboot(["mitigations=auto"], ["pti=on", "nopcid"])
    outcome = cli("sweep", *STATES, "--", "true")
    assert machine.recorded == []
    assert "Remove these boot parameters: pti=on nopcid\n" in outcome.err
