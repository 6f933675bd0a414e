#!/bin/bash
# Whole runs, as the calling user. A server listens on port 7410.
set -euo pipefail

# Runs a job in a new repository. Takes the outcome that it must have, and the arguments of `shotclock run`.
ends() {
    local expected=$1 outcome
    shift
    cd "$(mktemp --directory --tmpdir="$HOME")"
    git init --quiet --initial-branch=main
    echo wrong >answer
    echo lent/ >.gitignore
    mkdir lent
    echo library >lent/file
    cp /guest/refusals.sh /guest/agent.toml .
    git add .
    git -c user.name=Tester -c user.email=tester@example.com commit --quiet --message=Start
    shotclock run --prompt 'the task' "$@" || true
    outcome=$(shotclock show last --json | jq --raw-output .outcome)
    [[ $outcome == "$expected" ]] || { echo "the run ended $outcome, not $expected"; exit 1; }
    shotclock verify last
}

# The same, for an agent that is the shell text $2.
shell_ends() {
    ends "$1" --agent command --set "agent.command=['sh', '-c', '''$2 ''']" "${@:3}"
}

echo "== as $(id --user --name)"
shotclock doctor

echo '== a change is made in a copy, fails its check, is mended and is applied'
ends succeeded --agent script --set agent.script=agent.toml --check 'grep right answer && grep library lent/file'
shotclock show last --json | jq --exit-status '.iterations == 2'
[[ $(cat answer lent/file) == $'right\nlibrary' ]]

for mode in none files full; do
    echo "== what the mode $mode refuses"
    shell_ends succeeded "./refusals.sh $mode" --set "sandbox.mode=$mode"
done

echo '== the gateway reaches an allowed host by its name'
shell_ends succeeded "curl --fail --silent --show-error --noproxy '' http://localhost:7410/healthz" \
    --allow-host localhost:7410 --allow-host 127.0.0.1:7410

echo '== the deadline ends a process that has left its session'
shell_ends timed_out "setsid --fork sh -c 'touch left; exec sleep 6000'; sleep 6001" --timeout 20s
shotclock diff last | grep left
if pgrep --list-full --full '^sleep 600[01]$'; then
    exit 1
fi
