#!/usr/bin/env bash
# Posts the checked report. It is indented as code, so the agent's words cannot mention anyone or load an image.
set -euo pipefail
{
    printf 'Review by an agent:\n\n'
    jq --raw-output '.summary, (.findings[] | "", "\(.file):\(.line): \(.problem)")' "$SHOTCLOCK_REPORT" | tr -d '\r' | sed 's/^/    /'
} | gh pr comment "$PULL_REQUEST" --body-file -
