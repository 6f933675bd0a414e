#!/bin/sh
# How the archives beside this file were made: `unshare --mount ./make.sh PATH_OF_SHOTCLOCK_0.1.0`.
#
# Each holds one run with its private folder and its workspace, to be unpacked at /srv. They are archives
# because git keeps no empty folder, no mode 0700 and no `.git` of a workspace.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
mount -t tmpfs none /srv
mkdir /srv/bin
cp "$1" /srv/bin/shotclock
cd /srv
export HOME=/srv/home SHOTCLOCK_HOME=/srv/state SHOTCLOCK_TOKEN=made-up-operator-token PATH=/srv/bin:/usr/bin:/bin

# Takes the job's settings and the agent's script.
prepare() {
    mkdir home work
    echo 'The answer is 41.' > work/answer.txt
    echo 'grep -q 42 answer.txt' > work/check.sh
    git -C work init --quiet --template= --initial-branch=main
    git -C work add --all
    git -C work -c user.name=Example -c user.email=someone@example.com commit --quiet --message=Start
    cat > job.toml <<JOB
prompt = "Correct the answer."
workspace = "work"
agent = { kind = "script", script = "agent.toml" }
validate = { command = "sh check.sh", protect = ["check.sh"] }
$1
JOB
    echo "$2" > agent.toml
}

pack() {
    tar --create --gzip --file="$here/$1.tar.gz" --numeric-owner --exclude=control.sock --exclude=.server \
        --anchored --exclude='state/*/blocker' state work job.toml agent.toml
    rm -rf state home work job.toml agent.toml
}

fix='{ run = "sed -i s/41/42/ answer.txt" }'
usage='{ usage = { input_tokens = 1200, output_tokens = 34, cost_usd = 0.0125 } }'

prepare '[report]' "[[turn]]
steps = [$usage, { report = 'Nothing to do.' }, { say = 'It looks right.' }]
[[turn]]
steps = [$fix, $usage, { report = 'It was 41.' }, { say = 'Corrected.' }]"
shotclock run job.toml --name succeeded
pack succeeded

prepare 'limits = { total = "2s", wrap_up = "off" }' "[[turn]]
steps = [{ run = 'echo Look again. > notes.txt' }, $usage, { say = 'Thinking.' }, { hang = true }]
[[turn]]
steps = [$fix, { say = 'Corrected.' }]"
shotclock run job.toml --name timed-out || test $? = 124
pack timed-out

prepare 'approvals = { ask = ["shell(sed *)"], park_after = "10ms", expires = "3650d" }' "[[turn]]
steps = [{ run = 'echo Look again. > notes.txt' }, { say = 'Editing.' }, $fix]
[[turn]]
steps = [$fix, { say = 'Corrected.' }]"
shotclock run job.toml --name parked || test $? = 75
pack parked

# The server has room for one run, which `blocker` takes.
prepare '' ''
shotclock serve --listen 127.0.0.1:7979 --max-runs 1 &
server=$!
submit() {
    curl --fail --silent --show-error --retry 10 --retry-connrefused --noproxy '*' --json "$2" \
        --header "authorization: Bearer $SHOTCLOCK_TOKEN" "http://127.0.0.1:7979/v1/runs?id=$1"
}
submit blocker '{"prompt": "Wait.", "agent": {"kind": "command", "command": ["sleep", "60"]}}'
submit queued '{
    "prompt": "Correct the answer.",
    "agent": {"kind": "script", "script": "agent.toml"},
    "validate": {"command": "grep -q 42 answer.txt"},
    "files": {"agent.toml": "[[turn]]\nsteps = [{ run = \"echo 42 > answer.txt\" }, { say = \"Corrected.\" }]"}
}'
sleep 2
kill $server
wait $server
shotclock cancel blocker
pack queued
