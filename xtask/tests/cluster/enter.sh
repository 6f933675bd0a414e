#!/usr/bin/env bash
# The first process in the cluster's namespaces. It keeps the daemons from changing the machine, and runs "$@".
set -euo pipefail
(($$ == 1))

for folder in /run /var/lib /var/log; do
    mount --types tmpfs --options mode=755 none "$folder"
done

# These belong to the whole machine. The kubelet leaves alone those that it finds as it wants them.
while read -r setting value; do
    echo "$value" >"/run/${setting//\//.}"
    mount --bind "/run/${setting//\//.}" "/proc/sys/$setting"
done <<'SETTINGS'
kernel/keys/root_maxbytes 25000000
kernel/keys/root_maxkeys 1000000
kernel/panic 10
kernel/panic_on_oops 1
vm/overcommit_memory 1
vm/panic_on_oom 0
SETTINGS
for group in kernel vm fs; do
    mount --rbind --options ro "/proc/sys/$group" "/proc/sys/$group"
done

# Mounted anew from here, each hierarchy begins at this namespace's own group, and /sys has this network.
hierarchies=$(findmnt --raw --noheadings --types cgroup,cgroup2 --output TARGET,FSTYPE,FS-OPTIONS)
umount --recursive /sys/fs/cgroup
mount --types sysfs --options ro none /sys
mount --types tmpfs --options mode=755 none /sys/fs/cgroup
while read -r target type options; do
    mount --mkdir --types "$type" --options "$options" none "$target"
done <<<"$hierarchies"
mount --make-rshared /

hostname node
ip link set lo up
# Not with exec, since something has to reap orphans.
"$@"
exit
