#!/usr/bin/env bash
# Runs the job, and writes its page. shotclock itself writes the other outputs and the summary.
set -uo pipefail

args=()
while IFS= read -r line; do
    line=${line%$'\r'}
    [[ $line ]] && args+=("$line")
done <<<"$INPUT_JOB"$'\n'"$INPUT_ARGS"

shotclock run "${args[@]}" &
runner=$!
trap 'kill -TERM "$runner"' INT TERM
# A signal ends the wait before the run has ended.
while wait "$runner"; code=$?; kill -0 "$runner" 2>/dev/null; do :; done

run=$(sed -n 's/^run=//p' "$GITHUB_OUTPUT")
page=$RUNNER_TEMP/shotclock-$run.html
if [[ $run ]] && shotclock show "$run" --html "$page" >/dev/null; then
    echo "page=$page" >>"$GITHUB_OUTPUT"
fi
exit "$code"
