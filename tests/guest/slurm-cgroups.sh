#!/bin/bash
# In a guest: slurm-cgroups.sh COLLECTOR WORKLOAD. With each version of cgroups, traces a Slurm job
# that makes 1,000 null calls while the same user makes more outside it.
set -euo pipefail
collector=$1 workload=$2
cp -r --remove-destination etc/. /etc
ip address add 10.77.0.1/32 dev lo # Slurm resolves no name on a machine with only 127.0.0.1
mkdir -p /run/{munge,slurm/spool,tmp}
install -m 600 munge.key /run/munge/key
munged --force --key-file=/run/munge/key --log-file=/run/munge/log --seed-file=/run/munge/seed
slurmctld

trace_a_job() {
    printf '%s\n' "CgroupPlugin=cgroup/$1" "${@:2}" >/etc/slurm/cgroup.conf
    slurmd -D &
    local slurmd=$!
    mkfifo /run/requests
    SLURM_JOB_ID=$(salloc --no-shell 2>&1 | awk '/Granted/ { print $NF }')
    export SLURM_JOB_ID
    srun --overlap --mpi=none sh -c 'sudo "$@"; exit' sh \
        "$collector" --job-of 0 --watch-stdin --frequency 97 </run/requests >"$1.capture" &
    local tracer=$!
    exec 3>/run/requests
    until grep -q '"ready"' "$1.capture"; do kill -0 $tracer && sleep 0.2; done
    cat /sys/fs/cgroup/session.scope/cgroup.procs >"$1.moved" || true
    "$workload" null --ops 500
    srun --overlap --mpi=none "$workload" null --ops 1000 3>&-
    exec 3>&-
    wait $tracer
    scancel "$SLURM_JOB_ID"
    unset SLURM_JOB_ID
    while [ -n "$(squeue --noheader)" ]; do sleep 0.2; done
    kill $slurmd
    wait $slurmd || true
    rm /run/requests
}

# With file capabilities, the whole machine is alice's to trace only once she can read the grant.
try_as_alice() {
    setpriv --reuid=alice --regid=alice --clear-groups env /run/collector --everything --check || true
}

install "$collector" /run/collector
setcap cap_bpf,cap_perfmon,cap_syslog,cap_ipc_lock=ep /run/collector
echo 2 >/proc/sys/kernel/perf_event_paranoid
install -D -m 600 /dev/null /etc/kptiprof/trace-everything
try_as_alice >ungranted.capture
chown alice /etc/kptiprof/trace-everything
try_as_alice >granted.capture

# As pam_systemd does, this moves sudo out of the job and into a session.
mkdir /sys/fs/cgroup/{system.slice,session.scope}
cat >/etc/pam.d/sudo <<'END'
account required pam_permit.so
session optional pam_exec.so quiet seteuid /bin/sh -c [echo $PPID >/sys/fs/cgroup/session.scope/cgroup.procs]
session required pam_permit.so
END
echo "+cpuset +cpu +memory" | tee /sys/fs/cgroup/{,system.slice/}cgroup.subtree_control
trace_a_job v2 IgnoreSystemd=yes
mount -t tmpfs cgroups /sys/fs/cgroup
trace_a_job v1 CgroupAutomount=yes
