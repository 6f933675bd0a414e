#!/bin/sh
# Fails once, noting the time in nanoseconds, and passes from then on.
set -eu
cd "$SHOTCLOCK_WORKSPACE"
if [ -e failed-at ]; then exit 0; fi

if [ "$END_AGENT" = true ]; then
    agent=$(cat first.pid)
    kill "$agent"
    while kill -0 "$agent" 2>/dev/null; do sleep 0.01; done
fi

echo "$COMPLAINT"
date +%s%N >failed-at
exit 1
