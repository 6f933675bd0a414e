#!/bin/sh
# Gives each run a fresh copy of the broken project.
set -eu
project=$(dirname "$0")/project
cd "$SHOTCLOCK_WORKSPACE"
[ -e .gitkeep ] || { echo "this would empty $PWD, which is not the example's own folder" >&2; exit 1; }
find . -mindepth 1 ! -name .gitkeep -delete
cp -R "$project/." .
# With a repository of its own, the run copies this folder alone, and not one around it.
if command -v git >/dev/null; then git init --quiet; fi
