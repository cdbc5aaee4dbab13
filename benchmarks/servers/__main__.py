"""Usage: python -m benchmarks.servers FOLDER planted|clients

It needs a Lustre in KPTIPROF_LUSTRE_KERNEL and KPTIPROF_LUSTRE_SETUP; see docs/platforms.md.
Finished recordings are kept in FOLDER, and are not made again.

  planted  CPU time in an MDS handler, an OSS handler and the LND, and a lock conflict. This needs
           the kernel's headers.
  clients  the predicted and the measured loss from CPU time in the MDS, with 1 to 12 clients
"""

import sys
from dataclasses import replace
from pathlib import Path

from benchmarks.one_guest_lustre import supplied_guest
from benchmarks.servers import paced, planting
from benchmarks.servers.planting import PLANTED_FUNCTION, Planted
from benchmarks.tables import print_table
from kptiprof.analysis.results.comparison import Comparison, compare
from kptiprof.analysis.runs.sides import load_side
from kptiprof.tracer.guests import Guest

# Each is under 5% of its RPC's round trip.
PLANTED = {
    "mds": Planted("mdd_create", 6000, "mds", "mds_reint"),
    "oss": Planted("ofd_preprw", 4000, "oss", "ost_write"),
    "lnd": Planted("ksocknal_lib_send_hdr", 3000, "lnet", None),
}
_SLOWER_MDS = Planted("mdd_attr_set", 40_000, "mds", "mds_reint")
_CLIENTS, _PAUSE_MS = (1, 3, 6, 12), 20
_LOCK = "an LDLM lock"
_WAITS_IN = "mdt_reint_create"  # which never sleeps without the conflict
_FOLDER, _WATCHED = "/mnt/lustre/work", "/run/watched"
_PREPARE = f"""
mountpoint -q /mnt/lustre || {paced.LUSTRE_UP} alone wbcfs
mkdir -p /mnt/second
mountpoint -q /mnt/second ||
    mount.lustre -o network=tcp "$(lctl list_nids | head -1):/lustre" /mnt/second
[ -L {_WATCHED} ] || ln -s /mnt/second/idle {_WATCHED}
mkdir -p /mnt/lustre/idle
[ ! -e {_FOLDER} ] || mv {_FOLDER} /mnt/lustre/old$$
mkdir {_FOLDER}
lctl set_param -n 'ldlm.namespaces.*mdc*.lru_size=clear'
"""


def _record_planted(guest: Guest, folder: Path) -> None:
    work = ["perl", str(Path(__file__).with_name("work.pl")), _FOLDER, "1000", _WATCHED]
    options = ["--repeat=3", "--frequency=9973", "--slice-ms=500", "--prepare", _PREPARE]
    options += ["--probe", "ptlrpc:ldlm_completion_ast", "--probe", f"mdt:{_WAITS_IN}"]
    # A second mount then holds a lock on the folder that the first one changes.
    conflict = {"lock": (f"ln -sfn /mnt/second/work {_WATCHED}", "")}
    planting.record_planted(guest, folder, [*options, "--", *work], PLANTED, conflict, _PREPARE)


def _blocked_ns(comparison: Comparison) -> float:
    """In a traced run of the new side, by the function probes, which use no stacks."""
    rows = comparison.new.recordings[0].table("functions").to_pandas()
    rows = rows[rows["function"] == _WAITS_IN]
    return rows["blocked_ns"].sum() / len(comparison.new.traced)


def _planted_row(folder: Path, name: str) -> list[str]:
    comparison = planting.compared(folder, name)
    servers, first = comparison.phases[0].servers, comparison.verdict.findings[0]
    role, rpc = (PLANTED[name].role, PLANTED[name].rpc) if name in PLANTED else ("mds", "mds_reint")
    ledger = next(each for each in servers if (each.role, each.rpc) == (role, rpc))
    if name == "lock":
        true_ns = _blocked_ns(comparison) / ledger.count
        found_ns = sum(each.extra for each in ledger.waits if each.name == _LOCK)
    else:
        # How often the LND sends a header is not known, but the scheduler gives its time exactly.
        true_ns = PLANTED[name].instructions if rpc else ledger.extra
        found_ns = sum(f.extra for f in ledger.findings if PLANTED_FUNCTION in f.frames)
    return [
        *(name, f"{true_ns:,.0f}", f"{true_ns / ledger.base:.1%}"),
        f"{first.role}, {first.rpc or 'any RPC'}, {first.frames[-1]}",
        *(f"{found_ns:,.0f}", f"{found_ns / true_ns - 1:+.0%}"),
    ]


def planted(guest: Guest, folder: Path) -> None:
    if not (folder / "lock.kprof").exists():
        _record_planted(guest, folder)
    print("These figures are instruction counts for each RPC, not timings.")
    heading = ["Cause", "Planted", "Of its ledger", "First finding", "Charged", "Error"]
    print_table(heading, [_planted_row(folder, name) for name in (*PLANTED, "lock")])


def _record_clients(guest: Guest, folder: Path) -> None:
    load, unload = planting.module_scripts(guest, folder, {"mds": _SLOWER_MDS})["mds"]
    loads = {}
    for count in _CLIENTS:
        loads[f"base-{count}"] = paced.Load(count, 150, _PAUSE_MS, on_server=f"{unload} || true")
        loads[f"slow-{count}"] = paced.Load(count, 150, _PAUSE_MS, on_server=load)
    paced.record_loads(guest, ["off"], folder, loads)


def clients(guest: Guest, folder: Path) -> None:
    if not (folder / f"slow-{_CLIENTS[-1]}.kprof").exists():
        _record_clients(guest, folder)
    rows = []
    for count in _CLIENTS:
        sides = (load_side(folder / f"{name}-{count}.kprof") for name in ("base", "slow"))
        phase = compare(*sides).phases[0]
        loss, ends = phase.loss, phase.loss.measured_ci_pct
        busy = max(each.utilisation for each in phase.capacity.nodes if each.on != "client")
        measured = f"{loss.measured_pct:.1f}% ({ends[0]:.1f} to {ends[1]:.1f})"
        predicted = "none" if loss.predicted_pct is None else f"{loss.predicted_pct:.1f}%"
        rows.append([str(count), f"{busy:.0%}", measured, predicted])
    print("These figures are an emulator's timings.")
    print_table(["Clients", "Server busy", "Measured loss", "Predicted"], rows)


if __name__ == "__main__":
    parts = {"planted": planted, "clients": clients}
    if len(sys.argv) != 3 or sys.argv[2] not in parts:
        sys.exit(__doc__)
    (place := Path(sys.argv[1]).resolve()).mkdir(parents=True, exist_ok=True)
    lustre = replace(supplied_guest("tcg"), parameters=("mitigations=off",))
    parts[sys.argv[2]](lustre, place)
