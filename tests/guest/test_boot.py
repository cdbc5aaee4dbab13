import pytest

from kptiprof.tracer.guests import GuestPanic

AWKWARD = "a b, 'c' \"d\" $(e) `f`;\n*"
SCRIPT = r"""
printf %s "$1" > "$2/argument"
echo changed > "$3"
echo "$KPTIPROF_GUEST $(id -u) $(ls /sys/class/net) $(cat /run/from-setup)"
grep -owm1 pti /proc/cpuinfo > /dev/stdout
cat /proc/sys/kernel/softlockup_panic /proc/sys/kernel/watchdog_thresh
modprobe nfsd && echo loaded > /dev/stderr
sleep 1000 &
exit 7
"""


def test_a_command_runs_as_root_and_changes_only_writable_folders(
    in_guest, tmp_path, tmp_path_factory
):
    elsewhere = tmp_path_factory.mktemp("read-only")
    output = tmp_path_factory.mktemp("writable") / AWKWARD
    output.mkdir()
    kept, setup = elsewhere / "kept", elsewhere / "setup.sh"
    kept.write_text("original")
    setup.write_text("echo ready > /run/from-setup; echo not shown")

    result = in_guest(
        ["sh", "-c", SCRIPT, "sh", AWKWARD, output, kept],
        parameters="pti=on",
        setup=setup,
        writable=(output,),
    )

    assert (result.status, result.stderr) == (7, "loaded\n")
    assert result.stdout == f"{result.accelerator} 0 lo ready\npti\n1\n30\n"
    assert (output / "argument").read_text() == AWKWARD
    assert kept.read_text() == "original"


def test_a_panic_is_reported_with_the_console(in_guest):
    with pytest.raises(GuestPanic, match=r"(?s)panicked: sysrq triggered crash.*Call Trace"):
        in_guest("echo c > /proc/sysrq-trigger")
