#!/usr/bin/env bash
# Posts the single-use link. Its page shows the exact command.
set -euo pipefail
jq --compact-output '{text: "Run \(.run) wants to deploy to production: \(env.SHOTCLOCK_APPROVAL_URL)"}' |
    curl --fail --silent --show-error --json @- "$CHAT_WEBHOOK"
