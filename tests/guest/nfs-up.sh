#!/bin/bash
# In a guest: exports a tmpfs over NFSv4 and mounts it on /mnt/nfs, through the loopback device.
# `nfs-up.sh serve CLIENT_ADDRESS` and `nfs-up.sh mount SERVER_ADDRESS OWN_ADDRESS` do one half each.
set -euo pipefail

# The server's caches are filled by hand, so that no NFS package is needed.
serve() {
    modprobe nfsd
    mkdir -p /mnt/export
    mount -t tmpfs export /mnt/export
    mount -t nfsd nfsd /proc/fs/nfsd
    echo "-2 -3 +4" >/proc/fs/nfsd/versions # the older ones need rpcbind
    echo 10 >/proc/fs/nfsd/nfsv4gracetime
    echo "tcp 2049" >/proc/fs/nfsd/portlist
    echo 8 >/proc/fs/nfsd/threads
    echo Y 2>/dev/null >/proc/fs/nfsd/v4_end_grace || true # new kernels skip it unasked
    local forever=2147483647 any_port_no_subtree_check_fsid_0=$((0x2 | 0x400 | 0x2000))
    echo "nfsd $1 $forever guest" >/proc/net/rpc/auth.unix.ip/channel
    echo "guest /mnt/export $forever $any_port_no_subtree_check_fsid_0 65534 65534 0" \
        >/proc/net/rpc/nfsd.export/channel
    echo "guest 1 \\x00000000 $forever /mnt/export" >/proc/net/rpc/nfsd.fh/channel
}

mount_export() {
    modprobe nfsv4
    mkdir -p /mnt/nfs
    local options=addr=$1,clientaddr=$2,sec=sys
    mount -i -t nfs4 -o "vers=4.2,$options" "$1:/" /mnt/nfs ||
        mount -i -t nfs4 -o "vers=4.0,$options" "$1:/" /mnt/nfs
}

case ${1-} in
serve) serve "$2" ;;
mount) mount_export "$2" "$3" ;;
*)
    serve 127.0.0.1
    mount_export 127.0.0.1 127.0.0.1
    ;;
esac
