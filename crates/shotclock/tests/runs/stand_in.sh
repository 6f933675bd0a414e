# shellcheck shell=sh
# The lines of Claude Code's stream-json protocol, for tests that need an agent to misbehave.

emit() { printf '%s\n' "$1"; }

# Reads up to the runner's next message, and leaves it in $line.
hear() {
    while read -r line; do
        case $line in *'"type":"user"'*) return 0 ;; esac
    done
    exit 0
}

init() { emit '{"type":"system","subtype":"init","session_id":"'"${1:-s1}"'"}'; }
begin() { hear; init "$@"; }
delta() { emit '{"type":"stream_event","event":{"type":"content_block_delta","delta":{'"$1"'}}}'; }
say() { delta '"type":"text_delta","text":"'"$1"'"'; }
call() { emit '{"type":"assistant","message":{"content":[{"type":"tool_use","id":"'"$1"'","name":"Bash","input":{"command":"make"}}]}}'; }
answer() { emit '{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"'"$1"'","content":"'"${2:-ok}"'"}]}}'; }
tasks() { emit '{"type":"system","subtype":"background_tasks_changed","tasks":['"${1:+{\"task_id\":\"t\",\"description\":\"$1\"\}}"']}'; }
result() { emit '{"type":"result","subtype":"success","result":"'"${1:-done}"'"'"${2:+,$2}"'}'; }
hang() { exec sleep 600; }
