#!/bin/bash
# In a guest: vendor-kernel.sh READ_ONLY_FOLDER. Makes what test_vendor_kernel.py looks at.
set -euo pipefail

echo 1 >/proc/sys/net/core/bpf_jit_harden
awk '$3 ~ /9p|virtiofs/ { print $3 }' /proc/mounts | sort -u >shared-by
blockdev --getsize64 /dev/vda >disk-bytes
mkdir /run/again
mount -t virtiofs host /run/again
mount -o remount,rw /run/again || true
touch "/run/again$1/written" 2>/dev/null || true

probes=(--probes none --probe vfs_mkdir --probe vfs_rmdir --probe vfs_symlink)
work='for (1 .. 5000) { mkdir "/dev/shm/d"; rmdir "/dev/shm/d"; symlink "a", "/dev/shm/l$_" }
    system "grep -cE bpf_prog_[0-9a-f]{16} /proc/kallsyms >named-programs"'
kptiprof record --raw -o three --frequency 499 --without fentry "${probes[@]}" -- perl -e "$work"
rm /dev/shm/l*
kptiprof record --raw -o best --frequency 499 "${probes[@]}" -- perl -e "$work"

echo 0 >/sys/kernel/debug/kprobes/enabled
kptiprof record --raw -o disarmed --without fentry "${probes[@]}" -- true 2>disarmed.txt || true
