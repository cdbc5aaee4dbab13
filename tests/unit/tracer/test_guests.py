import select
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from kptiprof.tracer import guests
from kptiprof.tracer.guests import Guest, GuestError, boot, initramfs, kernels, qemu


@pytest.fixture
def guest(tmp_path, monkeypatch):
    """A guest whose kernel is only a header, on a machine whose programs are mocks."""
    image = bytearray(0x400)
    image[kernels.MAGIC] = b"HdrS"
    image[kernels.VERSION_POINTER] = (0x100).to_bytes(2, "little")
    image[0x300:] = b"6.1.0-test (builder) #1\0"
    (tmp_path / "vmlinuz").write_bytes(image)
    monkeypatch.delenv("KPTIPROF_ACCEL", raising=False)
    monkeypatch.setattr(qemu, "find_program", lambda package, name, *_: name)
    monkeypatch.setattr(qemu, "has_9p", lambda _: True)
    monkeypatch.setattr(qemu, "check_virtme", lambda: None)
    monkeypatch.setattr(qemu, "static_busybox", lambda: "busybox")
    return Guest(tmp_path / "vmlinuz", accelerator="tcg")


@pytest.mark.parametrize(
    ("wanted", "variable", "works", "chosen"),
    [
        ("auto", "", True, "kvm"),
        ("auto", "", False, "tcg"),
        ("auto", "tcg", None, "tcg"),
        ("tcg", "kvm", None, "tcg"),
        ("kvm", "", True, "kvm"),
    ],
)
def test_accelerator_choice(monkeypatch, wanted, variable, works, chosen):
    monkeypatch.setenv("KPTIPROF_ACCEL", variable)
    monkeypatch.setattr(
        qemu, "kvm_works", lambda: pytest.fail("KVM was tried") if works is None else works
    )
    assert qemu.choose_accelerator(wanted) == chosen


@pytest.mark.parametrize(("wanted", "message"), [("kvm", "KVM does not work"), ("xen", "'xen'")])
def test_an_impossible_accelerator_is_refused(monkeypatch, wanted, message):
    monkeypatch.setattr(qemu, "kvm_works", lambda: False)
    with pytest.raises(GuestError, match=message):
        qemu.choose_accelerator(wanted)


@pytest.mark.parametrize(("program", "works"), [("true", True), ("false", False)])
def test_kvm_works_only_if_qemu_starts_with_it(monkeypatch, program, works):
    monkeypatch.setattr(qemu.os, "access", lambda *_: True)
    monkeypatch.setattr(qemu, "find_qemu", lambda: program)
    assert qemu.kvm_works() is works


def test_missing_parts_name_their_package(monkeypatch, tmp_path):
    monkeypatch.setattr(kernels.shutil, "which", lambda *_, **__: None)
    monkeypatch.setattr(initramfs, "find_spec", lambda _: None)
    for check, package in [
        (qemu.find_qemu, "qemu-system-x86"),
        (initramfs.static_busybox, "busybox-static"),
        (initramfs.check_virtme, "virtme-ng"),
        (lambda: kernels.kernel_release(tmp_path / "none"), "linux-image-amd64"),
    ]:
        with pytest.raises(guests.GuestUnavailable) as caught:
            check()
        assert package in caught.value.cure


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kernel": Path(__file__)}, "not a bootable"),
        ({"cpus": 0}, "too small"),
        ({"writable": (Path("/"),)}, "all of /"),
        ({"writable": (Path("/no/such"),)}, "does not exist"),
        ({"setup": Path("/no/such")}, "set-up script"),
        ({"parameters": ("a\nb",)}, "boot parameters"),
        ({"parameters": ("x" * 2048,)}, "boot parameters"),
    ],
)
def test_a_bad_guest_is_refused_before_booting(guest, change, message):
    guests.check_guest(guest)
    with pytest.raises(GuestError, match=message):
        guests.check_guest(replace(guest, **change))


def test_modules_are_found_beside_the_image(guest, tmp_path):
    modules = tmp_path / "lib/modules/6.1.0-test"
    modules.mkdir(parents=True)
    (modules / "modules.dep").touch()
    assert kernels.modules_folder(guest, kernels.kernel_release(guest.kernel), tmp_path) == modules


def test_words_never_become_shell_syntax(tmp_path):
    words = ["a b", "$(echo x)", "`echo x`", "';echo x;'", "*", "\n", "", "\udcff"]
    cwd = tmp_path / "it's $HOME"
    cwd.mkdir()
    show = "import os, sys; print(ascii([os.getcwd(), os.environ['V'], *sys.argv[1:]]))"
    script = boot.launcher([sys.executable, "-c", show, *words], cwd, {"V": "$x 'y'"})
    printed = subprocess.check_output(["sh", "-c", script], text=True)
    assert printed.strip() == ascii([str(cwd), "$x 'y'", *words])


@pytest.mark.parametrize(("argv", "env"), [([], {}), (["a\0"], {}), (["a"], {"a;b": ""})])
def test_a_command_that_cannot_be_quoted_is_refused(argv, env):
    with pytest.raises(GuestError):
        boot.launcher(argv, Path("/"), env)


@pytest.mark.parametrize(
    ("mock_qemu", "error"),
    [
        ("echo 'Kernel panic - not syncing: x' >> console", guests.GuestPanic),
        ("echo 'Kernel panic - not syncing: softlockup: hung' >> console", guests.GuestStuck),
        ("exec sleep 60", guests.GuestTimeout),
        ("exit 1", guests.GuestLost),
        ("echo setup 3 > outcome", guests.GuestSetupFailed),
    ],
)
def test_each_failure_is_distinct_and_shows_the_console(guest, monkeypatch, mock_qemu, error):
    script = f"printf 'last \\033words\\n' > console; {mock_qemu}"
    monkeypatch.setattr(boot, "write_initramfs", lambda *_: None)
    monkeypatch.setattr(boot, "_compile_own_modules", lambda: None)
    monkeypatch.setattr(qemu, "qemu_command", lambda *_: ["sh", "-c", script])
    timeout_s = 1 if error is guests.GuestTimeout else 60
    with pytest.raises(error, match="last  words"):
        guests.run_in_guest(replace(guest, timeout_s=timeout_s), ["true"])


@pytest.mark.parametrize(("began", "boots"), [("", 2), ("touch stdout", 1)])
def test_an_emulators_race_at_boot_gets_one_more_try(guest, monkeypatch, tmp_path, began, boots):
    crash = "echo '[ 2.0] int3: 0000 [#1] Kernel panic - not syncing: x' > console"
    script = f"echo >> {tmp_path}/boots; {crash}; {began}"
    monkeypatch.setattr(boot, "write_initramfs", lambda *_: None)
    monkeypatch.setattr(boot, "_compile_own_modules", lambda: None)
    monkeypatch.setattr(qemu, "qemu_command", lambda *_: ["sh", "-c", script])
    with pytest.raises(guests.GuestPanic):
        guests.run_in_guest(replace(guest, accelerator="tcg"), ["true"])
    assert (tmp_path / "boots").read_text() == "\n" * boots


def test_qemu_dies_with_a_caller_that_is_killed(tmp_path):
    caller = (
        "import pathlib, time\n"
        "from kptiprof.tracer.guests.processes import running\n"
        "with running(['sh', '-c', 'exec sleep 60 > alive'], pathlib.Path()): time.sleep(60)"
    )
    subprocess.run(["mkfifo", tmp_path / "alive"], check=True)
    with (
        subprocess.Popen([sys.executable, "-c", caller], cwd=tmp_path) as process,
        (tmp_path / "alive").open() as pipe,
    ):
        process.kill()
        assert select.select([pipe], [], [], 20)[0], "the child still holds its end of the pipe"
