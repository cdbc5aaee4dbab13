#!/bin/bash
# In a guest with NFS mounted: makes the recordings that test_function_probes.py looks at.
set -euo pipefail
collector=$1
events=/sys/kernel/tracing/kprobe_events

record() {
    kptiprof record --raw --frequency 251 -o "$@"
}

crowd="perl $(dirname "$0")/crowd.pl /mnt/nfs/\$\$ 10"

if [[ $2 == old ]]; then
    record joined --without shared-events --probes none --probe nfs:nfs_mkdir --probe vfs_mkdir \
        -- sh -c "$crowd; for i in 1 2 3 4; do mkdir \$(seq -f \"/mnt/nfs/\$i-%g\" 100); done"
    cat $events >events-at-end
    exit
fi

record crowd --without fentry -- sh -c "$crowd"

# The root is an overlay, whose permission check asks the same of the layer below.
clone=$(awk '$1 ~ /^[a-z_]+\.isra\.[0-9]+$/ && NF == 1 { print $1; exit }' \
    /sys/kernel/tracing/available_filter_functions)
split=$(awk '$3 ~ /^vfs_[a-z_]+\.cold[.0-9]*$/ { print $3; exit }' /proc/kallsyms)
echo "${clone%%.*} ${split%%.*}" >names
oddities='cat /sys/class/net/lo/type; dd if=/dev/zero of=/dev/null count=50'
record kprobes --without fentry --probes none --no-kernel-threads \
    --probe 'vmlinux:*_sys_read' --probe ksys_read --probe inode_permission --probe do_exit \
    --probe vmlinux:type_show --probe "${clone%%.*}" --probe "${split%%.*}" \
    -- sh -c "$oddities" >/dev/null
with_btf=$([ -e /sys/kernel/btf/nfs ] && echo nfs:nfs_mkdir || echo vfs_mkdir)
record fentry --without kprobes --probes none --no-kernel-threads \
    --probe "$with_btf" --probe inode_permission -- sh -c "$crowd; test -e /usr/bin/none || true" >/dev/null

steady='mkdir "/mnt/nfs/$$-$_" for 1 .. 25'
record near --without fentry -- perl -e "$steady"
tc qdisc add dev lo root netem delay 100ms
record far --without fentry -- perl -e "$steady"
tc qdisc del dev lo root

# A killed collector cannot remove its probes; a running one must keep its own.
start_collector() {
    "$collector" --kernel-threads --without=fentry --function=vmlinux:vfs_mkdir >"$1" &
    until grep -q '^\["ready"' "$1"; do sleep 0.2; done
}
echo 'p:someone/else vfs_rmdir' >>$events
start_collector /tmp/living
living=$!
cat $events >events-of-living
start_collector /tmp/killed
kill -9 $!
wait $! || true
cat $events >events-after-kill
"$collector" --check --function=vmlinux:ftrace_ops_test --function=vmlinux:no_such_function \
    --function=no_such_module:vfs_\* >refusals
cat $events >events-after-next
kill $living
wait $living
cat $events >events-at-end

# More sleepers than a return probe has instances. They are followed, as a workload is: the kernel
# moves the stack at each syscall, so the stack pointer alone shows up only half the lost returns.
"$collector" --everything --without=fentry --function=vmlinux:futex_wait >/tmp/overrun &
until grep -q '^\["ready"' /tmp/overrun; do sleep 0.2; done
./sleepers 1200
kill $!
wait $!
cp /tmp/overrun .
