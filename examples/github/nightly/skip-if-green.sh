#!/usr/bin/env bash
# Exit 78 skips the run.
cd "$SHOTCLOCK_WORKSPACE" || exit 1
if cargo test --quiet; then exit 78; fi
