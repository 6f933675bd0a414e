#!/bin/bash
# Runs the suites in the guest, and writes the verdict to its second serial port.
set -euo pipefail
export PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin RUST_BACKTRACE=0
failures=()

as_root() {
    "$@"
}

# In a scope of the user's manager that is not delegated, like a terminal's.
as_user() (
    # The manager can move only a process that is in its own subtree.
    echo 0 > /sys/fs/cgroup/user.slice/user-4000.slice/user@4000.service/init.scope/cgroup.procs
    setpriv --reuid=tester --regid=tester --clear-groups \
        env HOME=/tmp/tester XDG_RUNTIME_DIR=/run/user/4000 \
        systemd-run --user --scope --quiet -p OOMPolicy=continue "$@"
)

as_delegated() {
    as_user -p Delegate=yes "$@"
}

# suite root|user|delegated TARGET [ARGUMENT...]
suite() {
    local started=$SECONDS
    echo "== $*"
    if ! "as_$1" "/guest/tests/$2" "${@:3}" 2>&1 | tee /run/suite.log; then
        failures+=("\`$*\` failed")
    elif ! grep -qP '^test (?!result:)' /run/suite.log; then
        failures+=("\`$*\` ran no test")
    fi
    echo "== took $((SECONDS - started)) s"
}

# The tests of whole runs know the binary by the path that it was built at.
SHOTCLOCK_BIN=$(cat /guest/shotclock-path)
export SHOTCLOCK_BIN
install -D /guest/shotclock "$SHOTCLOCK_BIN"
folder=$SHOTCLOCK_BIN
while folder=$(dirname "$folder") && [ "$folder" != / ]; do
    chmod o+rx "$folder"
done
install -d -o tester -g tester /tmp/tester
systemctl start user@4000.service
cd /tmp

read -ra chosen <<< "$(cat /guest/suite)"
if [ ${#chosen[@]} -gt 0 ]; then
    suite "${chosen[@]}"
elif [[ $(uname -r) == 6.1.* ]]; then
    suite root keeper
    suite user keeper
    suite root mounts
    suite user runs containment:: limits::each_limit_stops_the_agents_tree limits::memory_that_forks_share \
        home::writes_to_the_home home::a_store_takes_writes home::credentials \
        private::folder::work_that_passes_lands private::copies::a_lent_file_counts
    suite root runs containment::nothing_outside containment::a_file_that_only_root \
        home::writes_to_the_home private::folder::work_that_passes_lands
    suite root guest
    suite user guest
else
    # What depends on `files`, which has other ways here than on the newest kernels.
    suite user guest neither_leave is_named burst
    suite user keeper
    suite user runs containment::a_unix_socket containment::the_runner containment::nothing_outside \
        containment::the_real_home containment::doctor
    suite delegated runs limits::each_limit_stops_the_agents_tree limits::files_in_shared limits::a_secret
fi

if [ ${#failures[@]} -eq 0 ]; then
    echo passed > /dev/ttyS1
else
    printf '%s\n' "${failures[@]}" > /dev/ttyS1
fi
