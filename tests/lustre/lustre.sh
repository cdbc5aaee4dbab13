#!/bin/bash
# In a guest with Lustre on /mnt/lustre: makes the recordings that test_lustre.py looks at.
set -euo pipefail
out=$PWD
here=$(dirname "$0")
mountpoint -q /mnt/lustre || bash "$here/lustre-up.sh" alone ldiskfs
cd /mnt/lustre

record() {
    kptiprof record --raw --quiet --frequency 97 -o "$out/$1" "${@:2}"
}

workloads() {
    record crowd --probes lustre:calls -- perl "$here/../guest/crowd.pl" crowd 20
    record mdtest --probes lustre:calls -- mpirun -np 2 mdtest -n 50 -u -d md
    record default -- mdtest -n 50 -d md
    record budget --budget 1 -- mdtest -n 200 -d md
    local ior='mpirun -np 2 ior -F -t 1m -b 8m -o ior'
    record ior --probes lustre:calls -- sh -c "$ior -w -e -k && lctl set_param 'ldlm.namespaces.*osc*.lru_size=clear' &&
        $ior -r"
    kptiprof probes lustre --json >"$out/probes.json"
    lctl set_param jobid_var=disable
    kptiprof doctor --json >"$out/doctor.json"
}

servers() {
    modprobe -a obdecho lnet_selftest
    size=16 nobjhi=1 thrhi=1 case=disk targets=lustre-OST0000 rslt_loc=/tmp \
        record obdfilter --probes lustre:calls -- obdfilter-survey
    export LST_SESSION=$$
    lst new_session test
    lst add_group nodes "$(lctl list_nids | head -1)"
    lst add_batch bulk
    lst add_test --batch bulk --from nodes --to nodes brw write size=1M
    record selftest -- sh -c 'lst run bulk && lst stat --delay 1 --count 2 nodes && lst stop bulk'
    lst end_session
    while mkdir busy && rmdir busy; do :; done &
    record server --duration 2
    record stepped -- sh -c 'sleep 2; date -s "5 seconds ago"; sleep 4'
    kill $!
}

# Lustre's own fault injection sleeps for a second: in every mkdir, then in every bulk write.
delays() {
    local work='use Fcntl; mkdir "m$$-$_" for 1 .. 4;
        sysopen my $file, "w$$", O_WRONLY | O_CREAT | O_SYNC; syswrite $file, "x" x 65536 for 1 .. 4'
    # Another job, whose RPCs must not be taken for the workload's.
    while sleep 0.5; do : >"other-$RANDOM"; done &
    perl -e "$work"
    record base --repeat 3 -- perl -e "$work"
    lctl set_param fail_val=1 fail_loc=0x2401
    record mds --repeat 3 -- perl -e "$work"
    lctl set_param fail_loc=0x224
    record oss --repeat 3 -- perl -e "$work"
    lctl set_param fail_loc=0
    # Half a second for each write's data, and next to nothing for a request or a reply.
    tc qdisc add dev lo root netem rate 1mbit
    record network --repeat 2 -- perl -e "$work"
    kill $!
}

"$1"
