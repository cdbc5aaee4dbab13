"""The ways in for a newcomer."""

import subprocess
import sys

from elftools.elf.elffile import ELFFile

from tests.support import ROOT, require


def do_the_main_job(folder, *options):
    """Outside the checkout, with no compiler or other program on the path."""
    folder.mkdir()
    place = {"cwd": folder, "env": {"PATH": str(folder.parent / "venv/bin")}, "text": True}
    for name in ("a.kprof", "b.kprof"):
        workload = ["kptiprof-workload", "read", "--seconds", "0.2"]
        subprocess.check_call(["kptiprof", "record", "-o", name, "--", *workload], **place)
    assert "entry-exit" in subprocess.check_output(["kptiprof", "diff", *options], **place)


def test_a_wheel_installs_offline_and_pip_installs_from_git(can_trace, tmp_path):
    require((ROOT / ".git").exists(), "this is not a git checkout")
    subprocess.check_call([sys.executable, "-m", "venv", "venv"])
    pip, source = ["venv/bin/pip", "--quiet"], f"git+file://{ROOT}"
    subprocess.check_call([*pip, "wheel", "-w", "wheels", source])
    offline = ["--no-compile", "--no-index", "--find-links", "wheels", "--only-binary", ":all:"]
    subprocess.check_call([*pip, "install", *offline, "kptiprof"])
    programs = list(tmp_path.glob("venv/lib/*/site-packages/kptiprof/tracer/bin/*"))
    assert len(programs) >= 3
    for program in programs:
        with program.open("rb") as file:
            assert not list(ELFFile(file).iter_segments("PT_INTERP")), "it is not static"
    do_the_main_job(tmp_path / "from-wheel", "--html", "a.html")
    assert 'data-name="pread64"' in (tmp_path / "from-wheel/a.html").read_text()

    subprocess.check_call([*pip, "uninstall", "--yes", "kptiprof"])
    subprocess.check_call([*pip, "install", source])
    do_the_main_job(tmp_path / "from-git")


def run_demo(folder, *wrapper):
    require((ROOT / ".venv").exists(), "scripts/test has not set the checkout up")
    done = subprocess.run([*wrapper, ROOT / "scripts/demo", folder], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Ledger" in done.stdout
    assert "[entry-exit]" in (folder / "diff.svg").read_text()
    return done


def test_the_demo_records_and_explains(can_trace, needs_mitigation, tmp_path):
    needs_mitigation("ibpb")
    assert "with IBPB" in run_demo(tmp_path).stdout


def test_without_a_per_task_switch_the_demo_measures_a_seccomp_filter(can_trace, tmp_path):
    done = run_demo(tmp_path, "env", "KPTIPROF_DEMO_COST=seccomp")
    assert "not a CPU mitigation" in done.stdout + done.stderr
    assert "seccomp" in done.stdout.partition("\nbase ")[0]


def test_where_it_cannot_trace_the_demo_says_why_and_uses_the_examples(can_trace, tmp_path):
    hide_btf = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs none /sys/kernel/btf && "$@"',
        "-",
    ]
    require(subprocess.call([*hide_btf, "true"]) == 0, "hiding a file needs root")
    done = run_demo(tmp_path, *hide_btf)
    assert "no BTF" in done.stderr
    assert "KPTI" in done.stdout
