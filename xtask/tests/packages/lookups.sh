#!/usr/bin/env bash
# Looks up a host and a user with the binary $1, on a machine whose nsswitch.conf names the modules in the folder $2.
# A static glibc crashes when it has loaded one of those and it answers, but not on every processor.
# So the modules and the files give different answers here, and only those of the files work.
set -euo pipefail

if [[ ! ${IN_NAMESPACES:-} ]]; then
    IN_NAMESPACES=1 exec unshare --map-root-user --mount --net "$0" "$@"
fi
shotclock=$1
export LD_LIBRARY_PATH=$2
PATH=$PATH:/usr/sbin:/sbin
scratch=$(mktemp --directory)
trap 'jobs -p | xargs --no-run-if-empty kill; wait; rm -rf "$scratch"' EXIT
cd "$scratch"

mkdir home work
printf 'hosts: myhostname files\npasswd: systemd files\n' >nsswitch.conf
echo '127.0.0.2 server.localhost' >hosts
echo "nobody:x:65534:65534::$scratch/home:/bin/sh" >passwd
for file in nsswitch.conf hosts passwd; do
    mount --bind "$file" "/etc/$file"
done
# Hides the sockets of nscd and systemd, so that nothing outside answers.
mount -t tmpfs run /run
ip link set lo up

echo "the modules answer other programs"
getent hosts server.localhost | grep --invert-match 127.0.0.2
getent passwd 65534 | grep --invert-match "$scratch"

job=(run -C work --agent command --set 'agent.command=["true"]' --set sandbox.mode=none --prompt nothing)

echo "a user's home is found without HOME"
SHOTCLOCK_HOME=$scratch/home/.local/state/shotclock "$shotclock" "${job[@]}"
env -u HOME -u XDG_STATE_HOME -u SHOTCLOCK_HOME unshare --map-user=65534 "$shotclock" verify last

echo "a server is found by its name"
token=made-up-token-for-tests
SHOTCLOCK_HOME=$scratch/server SHOTCLOCK_REPORTER_TOKEN=$token "$shotclock" serve --listen 127.0.0.2:7410 >/dev/null &
curl --silent --fail --noproxy '*' --retry 30 --retry-delay 1 --retry-connrefused --output /dev/null http://127.0.0.2:7410/healthz
# The runner would go on trying an address where nothing listens.
SHOTCLOCK_HOME=$scratch/runner SHOTCLOCK_TOKEN=$token NO_PROXY=server.localhost \
    timeout 60 "$shotclock" "${job[@]}" --report-to http://server.localhost:7410
SHOTCLOCK_HOME=$scratch/server "$shotclock" verify last
