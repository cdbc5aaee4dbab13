"""A cluster's sweep through real reboots of a server guest, killed in the middle."""

from pathlib import Path

from kptiprof.analysis.results.sweep.costs import load_sweep
from kptiprof.tracer.guests import Guest
from tests.guest.pair import run_pair
from tests.lustre.supplied import KERNEL, SETUP, needs_lustre

pytestmark = needs_lustre
LUSTRE_UP = f"bash {Path(__file__).with_name('lustre-up.sh')}"
WORK = Path(__file__).parents[2] / "benchmarks/servers/work.pl"
SERVER = f"{LUSTRE_UP} network tcp eth0\n{LUSTRE_UP} servers wbcfs\ncat /proc/cmdline >>boots\n"
# As grubby would, it edits the entry. The first time that it is asked for retpolines, it kills
# the sweep with the server going down.
REBOOT = """
words=
for word in $(cat "$SITE/entry"); do
    case " $KPTIPROF_REMOVE $KPTIPROF_ADD " in *" $word "*) ;; *) words="$words $word" ;; esac
done
echo $words $KPTIPROF_ADD >"$SITE/entry"
ssh "$KPTIPROF_NODES" touch /run/reboot
if [ "$KPTIPROF_STATE" = retpoline ] && mkdir killed 2>/dev/null; then kill -9 $PPID; sleep 5; fi
"""
# The targets are in memory, so each boot has a new file system to mount.
CLIENT = f"""
{LUSTRE_UP} network tcp eth0
await "$SITE/serving"
{LUSTRE_UP} client "$SERVER@tcp"
sweep() {{
    kptiprof sweep -o sweep --states off,retpoline --rounds 1 --repeat 2 --frequency 251 -q \\
        --mds server --oss server --switch mds,oss --node-timeout 120 \\
        --reboot --reboot-command "$(cat reboot)" \\
        --failover-command '! mountpoint -q /mnt/lustre || umount /mnt/lustre' \\
        --failback-command '{LUSTRE_UP} client "$SERVER@tcp"' \\
        --prepare 'rm -rf /mnt/lustre/work; mkdir /mnt/lustre/work' \\
        -- perl {WORK} /mnt/lustre/work 40
}}
sweep 2>>log || echo $? >first-status
cp sweep/off/round-01.kprof first.kprof
sweep 2>>log
"""


def test_a_killed_sweep_resumes_and_the_server_ends_as_it_began(tmp_path):
    (tmp_path / "reboot").write_text(REBOOT)
    guest = Guest(
        Path(KERNEL), ("mitigations=off",), "tcg", cpus=1, setup=Path(SETUP), timeout_s=3600
    )
    done = run_pair(guest, guest, CLIENT, SERVER, tmp_path)
    assert (tmp_path / "first-status").read_text() == "137\n"
    kept, first = (tmp_path / name for name in ("sweep/off/round-01.kprof", "first.kprof"))
    assert kept.read_bytes() == first.read_bytes()
    original, off, *retpolines, last = (tmp_path / "boots").read_text().splitlines()
    assert "spectre_v2=off" in off
    assert {"spectre_v2=retpoline,generic" in each for each in retpolines} == {True}
    assert sorted(last.split()) == sorted(original.split())
    result = load_sweep(tmp_path / "sweep")
    assert result.finished
    assert "retpoline" in result.states[0].mechanisms
    assert {each.role for each in result.states[0].roles} >= {"mds", "oss"}
    assert "Cost by role" in done.stdout
