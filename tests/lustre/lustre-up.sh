#!/bin/bash
# Starts a small Lustre in a guest that has its modules and tools, as docs/platforms.md describes.
#   lustre-up.sh network tcp|o2ib INTERFACE
#   lustre-up.sh servers ldiskfs|zfs      an MGS and MDT on /dev/vda, and an OST on /dev/vdb
#   lustre-up.sh servers wbcfs            the same in memory, from Lustre 2.17
#   lustre-up.sh client NID               mounts it on /mnt/lustre
#   lustre-up.sh alone BACK_END           all three, in one guest
#   lustre-up.sh uncache                  makes every read of a file's data reach the OST's disk
#   lustre-up.sh delay MILLISECONDS       for each read of the OST's disk
set -euo pipefail
export DM_DISABLE_UDEV=1

network() {
    if [ "$1" = o2ib ]; then
        modprobe -a rdma_rxe rdma_cm
        rdma link add rxe0 type rxe netdev "$2"
    fi
    modprobe lnet networks="$1($2)" "${@:3}"
    lctl network up >/dev/null
    lctl set_param -n debug=0
}

ost_table() {
    local sectors
    sectors=$(blockdev --getsz /dev/vdb)
    echo "0 $sectors delay /dev/vdb 0 $1 /dev/vdb 0 0"
}

# target BACK_END NAME DEVICE OPTIONS...
target() {
    local source=("$3")
    [ "$1" != zfs ] || source=("$2/$2" "$3")
    mkfs.lustre --fsname=lustre --index=0 --backfstype="$1" --reformat "${@:4}" "${source[@]}" >/dev/null
    mkdir -p "/mnt/$2"
    mount.lustre "${source[0]}" "/mnt/$2"
}

in_memory() {
    modprobe -a lustre osd_wbcfs mgs mdt lod osp mdd ofd
    local nid
    nid=$(lctl list_nids | head -1)
    for type in MDT OST; do
        mkdir -p /mnt/$type
        OSD_WBC_FSNAME=lustre OSD_WBC_MGS_NID=$nid OSD_WBC_TGT_TYPE=$type OSD_WBC_INDEX=0 \
            OSD_WBC_PRIMARY_MDT=$([ $type = MDT ] && echo 1 || echo 0) mount.lustre lustre-wbcfs /mnt/$type
    done
}

on_disks() {
    modprobe -a virtio_blk dm_delay lustre "osd_$1"
    dmsetup create ost --noudevsync --table "$(ost_table 0)"
    # ZFS would partition a bare disk, and then wait for udev.
    dmsetup create mdt --noudevsync --table "0 $(blockdev --getsz /dev/vda) linear /dev/vda 0"
    dmsetup mknodes
    target "$1" mdt /dev/mapper/mdt --mgs --mdt
    target "$1" ost /dev/mapper/ost --ost --mgsnode="$(lctl list_nids | head -1)"
}

servers() {
    if [ "$1" = wbcfs ]; then in_memory; else on_disks "$1"; fi
    lctl set_param -n 'mdt.*.identity_upcall=NONE'
}

client() {
    modprobe lustre
    mkdir -p /mnt/lustre
    mount.lustre ${2:+-o "$2"} "$1:/lustre" /mnt/lustre
    lctl set_param -n jobid_var=procname_uid
    # The first file waits for the MDS to find its OST.
    touch /mnt/lustre/first
    sync
}

alone() {
    ip link add lnet0 type veth peer name lnet1
    ip address add 192.168.78.1/24 dev lnet0
    ip link set lnet0 up
    ip link set lnet1 up
    # These options and that of the mount keep RPCs to this node from bypassing the network.
    network tcp lnet0 local_nid_dist_zero=0 lnet_peer_discovery_disabled=1
    servers "$1"
    client 192.168.78.1@tcp network=tcp
}

uncache() {
    if [ -d /sys/module/osd_zfs ]; then
        zfs set primarycache=metadata ost/ost
    else
        lctl set_param -n 'osd-ldiskfs.*OST*.'{read,writethrough}_cache_enable=0
    fi
}

delay() {
    dmsetup reload ost --table "$(ost_table "$1")"
    dmsetup resume --noudevsync --nolockfs ost
}

"$@"
