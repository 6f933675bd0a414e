#!/bin/busybox sh
# shellcheck shell=dash
# The guest's first process. It moves to the disk, since `pivot_root` does not work from an initramfs.
set -eu
/bin/busybox --install -s /bin
export PATH=/bin
mkdir -p /dev /disk
mount -t devtmpfs dev /dev
for module in /modules/*; do
    insmod "$module"
done
mount -t ext4 -o noatime,noinit_itable /dev/vda /disk
mkdir -p /disk/dev
mount --move /dev /disk/dev
exec switch_root /disk /guest/main.sh
