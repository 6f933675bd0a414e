#!/usr/bin/env bash
# Opens a pull request. The patch goes on a fresh clone, so nothing that the agent left in the workspace runs here.
set -euo pipefail
branch=shotclock/$SHOTCLOCK_RUN
cd "$(mktemp -d)"
gh auth setup-git
git clone --quiet --depth 1 "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
git apply --index "$SHOTCLOCK_PATCH"
git -c user.name=shotclock -c user.email=shotclock@example.com commit --quiet --message "Fix the failing tests"
git push --quiet origin "HEAD:refs/heads/$branch"
gh pr create --head "$branch" --title "Fix the failing tests" --body-file "$SHOTCLOCK_REPORT"
