#!/bin/bash
# On a Lustre client whose MDS and OSS are the host `server`: makes the recordings of each part named.
set -euo pipefail
up=$(dirname "$0")/lustre-up.sh

record() {
    kptiprof record --raw --quiet --frequency 97 --node-timeout 180 -o "$@"
}

on_server() {
    ssh server PATH="$PATH" bash "$up" "$@"
}

benchmarks() {
    record mdtest --probes lustre:calls --mds server --oss server -- mdtest -n 40 -d /mnt/lustre/md
    record ior --probes lustre:calls --mds server --oss server -- \
        ior -w -r -e --posix.odirect -t 1m -b 8m -o /mnt/lustre/ior
}

# Eight reads, each of which reaches the OST's disk.
delay() {
    local ior=(ior --posix.odirect -k -t 1m -b 8m -o /mnt/lustre/uncached)
    on_server uncache
    "${ior[@]}" -w -e >/dev/null
    record disk-prompt --oss server --repeat 3 -- "${ior[@]}" -r
    on_server delay 500
    record disk-delayed --oss server --repeat 3 -- "${ior[@]}" -r
    on_server delay 0
}

# Giving up its locks empties the client's cache, so that each run reads from the OSS.
small-reads() {
    local ior=(ior -k -b 16m -o /mnt/lustre/small)
    "${ior[@]}" -w -e -t 1m >/dev/null
    record small-reads --oss server --repeat 5 --frequency 97 \
        --prepare 'lctl set_param -n "ldlm.namespaces.*osc*.lru_size=clear"' -- "${ior[@]}" -r -t 512
}

for part; do
    "$part"
done
