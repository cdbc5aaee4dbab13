#!/bin/sh
# Process 1 of a guest, run by busybox. The host shares a control folder with it: `plan` and
# `command` come in; `stdout`, `stderr`, `setup-log` and `outcome` go back.
set -eu
OWN=/run/kptiprof-guest
CONTROL=$OWN/control
NINE_P=version=9p2000.L,trans=virtio,access=any,msize=512000

# A reset ends QEMU at once, whereas a shutdown can hang on a network file system.
stop() {
    echo b >/proc/sysrq-trigger || busybox reboot -n -f
}

# mount_share TAG FOLDER 9P_OPTIONS. The host offers each share in one of the two ways.
mount_share() {
    busybox mount -t 9p -o "$3$NINE_P" "$1" "$2" 2>/dev/null || busybox mount -t virtiofs "$1" "$2"
}

enter_host_files() {
    mount -t proc proc /proc
    for module in /modules/*.ko; do
        [ ! -e "$module" ] || insmod "$module"
    done
    mkdir /host /changes
    mount_share host /host ro,cache=loose,
    mount -t tmpfs -o mode=0755,size=90% changes /changes
    mkdir -p /changes/work /changes/upper/run/kptiprof-guest/control
    cp /bin/busybox /init /changes/upper$OWN
    mount -t overlay -o lowerdir=/host,upperdir=/changes/upper,workdir=/changes/work root /newroot
    mount -t devtmpfs dev /newroot/dev
    mount -o move /proc /newroot/proc
    exec switch_root /newroot $OWN/busybox sh $OWN/init run
}

mount_kernel_files() {
    busybox mount -t sysfs sys /sys
    busybox mkdir -p /dev/pts /dev/shm /lib/modules
    busybox mount -t devpts -o gid=5,mode=620 devpts /dev/pts
    busybox mount -t tmpfs -o mode=1777 shm /dev/shm
    for optional in tracefs:kernel/tracing debugfs:kernel/debug securityfs:kernel/security \
        cgroup2:fs/cgroup; do
        busybox mount -t "${optional%:*}" "${optional%:*}" "/sys/${optional#*:}" || true
    done
    busybox ln -s /proc/self/fd /dev/fd
    busybox ln -s /proc/self/fd/0 /dev/stdin
    busybox ln -s /proc/self/fd/1 /dev/stdout
    busybox ln -s /proc/self/fd/2 /dev/stderr
    # Hides this machine's own modules, which may be another build's.
    busybox mount -t tmpfs -o mode=0755 modules /lib/modules
}

start_loopback() {
    busybox rm -f /etc/hosts
    printf '127.0.0.1 localhost guest\n::1 localhost\n' >/etc/hosts
    busybox ip link set lo up
}

# The plan calls the functions from here to set_up.
describe() {
    echo "$1" >/proc/sys/kernel/hostname
    echo "$2" >$OWN/accelerator
    [ "$2" != icount ] && [ "$2" != paced ] || stop_chores 2>/dev/null || true
}

# Each takes milliseconds out of one run in many, which is more than an exact clock is to show.
stop_chores() {
    echo 86400000 >/sys/kernel/mm/transparent_hugepage/khugepaged/scan_sleep_millisecs
    echo 0 >/proc/sys/vm/compaction_proactiveness
}

plug_in() {
    PATH=/usr/sbin:/sbin:/usr/bin:/bin $OWN/busybox env modprobe virtio_net
    busybox ip address add "$1/24" dev eth0
    busybox ip link set eth0 up
}

know_host() {
    echo "$1 $2" >>/etc/hosts
}

share() {
    busybox mkdir -p "$2"
    mount_share "$1" "$2" cache=mmap,
    busybox ln -s "$2" "$OWN/share-$1"
}

use_modules() {
    busybox ln -s "$2" "/lib/modules/$1"
}

set_up() {
    busybox env -i /bin/sh $CONTROL/setup </dev/null >>$CONTROL/setup-log 2>&1 || finish setup $?
}

# Output goes through pipes, since a command that reopens /dev/stdout would truncate a file.
run_command() {
    busybox mkfifo -m 666 $OWN/stdout $OWN/stderr
    busybox cat $OWN/stdout >$CONTROL/stdout &
    stdout_copier=$!
    busybox cat $OWN/stderr >$CONTROL/stderr &
    stderr_copier=$!
    status=0
    busybox setsid $OWN/busybox env -i /bin/sh $CONTROL/command </dev/null >$OWN/stdout 2>$OWN/stderr &
    wait $! || status=$?
    # Daemons that the command left behind would hold the pipes open.
    for process in /proc/[0-9]*; do
        case ${process#/proc/} in
        1 | "$stdout_copier" | "$stderr_copier") ;;
        *) [ ! -e "$process/exe" ] || kill -9 "${process#/proc/}" 2>/dev/null || true ;;
        esac
    done
    wait $stdout_copier
    wait $stderr_copier
    finish command $status
}

finish() {
    for link in "$OWN"/share-*; do
        [ ! -d "$link" ] || busybox sync -f "$link/"
    done
    echo "$1 $2" >$CONTROL/outcome
    exit
}

trap stop EXIT
[ "$0" != /init ] || enter_host_files
PATH=$OWN
mount_kernel_files
start_loopback
mount_share control $CONTROL ""
# shellcheck source=/dev/null
. $CONTROL/plan
run_command
