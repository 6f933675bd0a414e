#!/bin/busybox sh
# shellcheck shell=dash
# The guest's first process. It lays the guest's disk over the host's files, and starts systemd there.
set -eu
/bin/busybox --install -s /bin
export PATH=/bin
mkdir -p /dev /proc /host /disk /new
mount -t devtmpfs dev /dev
mount -t proc proc /proc
for module in /modules/*; do
    insmod "$module"
done

mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 host /host
mount -t ext4 -o noatime,noinit_itable /dev/vda /disk
chown -R 0:0 /disk
chmod -R a+rX /disk/root
mkdir /disk/work
mkdir -m 1777 /disk/tmp
mount -t overlay -o lowerdir=/host,upperdir=/disk/root,workdir=/disk/work root /new
mount --bind /disk/tmp /new/tmp
# The sandbox walks /etc when root starts it, which takes seconds on the host's files.
mkdir /disk/etc
for file in alternatives group hosts ld.so.cache nsswitch.conf passwd protocols; do
    cp -a "/host/etc/$file" /disk/etc
done
echo 0123456789abcdef0123456789abcdef > /disk/etc/machine-id
cp -L /host/etc/os-release /disk/etc
echo 'tester:x:4000:4000::/tmp/tester:/bin/sh' >> /disk/etc/passwd
echo 'tester:x:4000:' >> /disk/etc/group
mount --bind /disk/etc /new/etc

# Were the host a container, systemd would take the guest for one.
rm -f /new/.dockerenv
ip link set lo up
umount /proc
mount --move /dev /new/dev
export SYSTEMD_UNIT_PATH=/guest/units:/run/systemd/transient SYSTEMD_GENERATOR_PATH=/nowhere
exec switch_root /new /lib/systemd/systemd --unit=suites.service --show-status=no --log-level=warning
