#!/bin/bash
# An agent that tries what the sandbox refuses. In the mode `none`, which is $1, no command may fail in that way.
set -uo pipefail
mode=$1

# Takes the message that a confined command must fail with, and the command.
refused() {
    local expected=$1 said
    shift
    if said=$("$@" 2>&1) || [[ ! $said =~ $expected ]]; then
        [[ $mode == none ]] && return
    elif [[ $mode != none ]]; then
        return
    fi
    echo "in the mode $mode, \`$*\` said: $said"
    exit 1
}

forbidden='Operation not permitted'
absent='Function not implemented'
refused "$forbidden" unshare --user true
refused "$forbidden" chmod u+s answer
refused "$forbidden" prlimit --pid $$ --nofile=512
refused "$absent" keyctl show
refused "$absent" dmesg --syslog
refused "$absent" nsenter --uts=/proc/self/ns/uts true
refused 'No such file|Permission denied' cat /srv/private
if [[ $mode != files ]]; then
    refused 'Failed to connect' curl --silent --show-error --noproxy '*' http://127.0.0.1:7410/healthz
fi
