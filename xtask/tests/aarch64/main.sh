#!/bin/bash
# Sets the guest up, installs the archive as the action does, runs the checks, and turns the guest off.
set -euo pipefail
trap 'echo o >/proc/sysrq-trigger; sleep 60' EXIT
export PATH=/usr/bin:/bin:/usr/sbin:/sbin

mkdir -p /proc /sys /run /srv /dev/pts /dev/shm /tmp /var/tmp /root /home/tester
chmod 1777 /tmp /var/tmp
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devpts pts /dev/pts
ln -s /proc/self/fd /dev/fd
ip link set lo up
printf '%s\n' root:x:0:0::/root:/bin/sh tester:x:4000:4000::/home/tester:/bin/sh >/etc/passwd
printf '%s\n' root:x:0: tester:x:4000: >/etc/group
echo '127.0.0.1 localhost' >/etc/hosts
touch /etc/nsswitch.conf
chown 4000:4000 /home/tester
echo 'for the host alone' >/srv/private
uname --kernel-name --kernel-release --machine

ACTION_REPOSITORY=owner/shotclock ACTION_REF=$(ls /guest/owner/shotclock/releases/download) \
    GITHUB_SERVER_URL=file:///guest RUNNER_TEMP=/opt GITHUB_PATH=/guest/path /guest/install.sh
PATH=$(cat /guest/path):$PATH

/guest/lookups.sh /opt/shotclock/bin/shotclock /guest/modules

SHOTCLOCK_HOME=/root/server shotclock serve --listen 127.0.0.1:7410 >/dev/null &
curl --silent --fail --retry 30 --retry-delay 1 --retry-connrefused --output /dev/null http://127.0.0.1:7410/healthz
# Through a pipe, so that no status line is drawn on the console.
HOME=/root /guest/runs.sh 2>&1 | cat
HOME=/home/tester setpriv --reuid=4000 --regid=4000 --clear-groups /guest/runs.sh 2>&1 | cat
echo 'every check has passed'
