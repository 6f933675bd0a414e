#!/bin/sh
# Git LFS reads borrowed objects for a checkout but not for a push, so those that a push needs are copied first.
updates=$(cat)
own=$(git rev-parse --git-common-dir)
printf '%s\n' "$updates" | git lfs pre-push --dry-run "$@" | while read -r _ id _; do
    folder=lfs/objects/$(printf '%s' "$id" | cut -c1-2)/$(printf '%s' "$id" | cut -c3-4)
    while read -r alternate; do
        borrowed=${alternate%/objects}/$folder/$id
        if [ -f "$borrowed" ] && [ ! -e "$own/$folder/$id" ]; then
            mkdir -p "$own/$folder" && cp "$borrowed" "$own/$folder/$id"
        fi
    done <"$own/objects/info/alternates"
done
printf '%s\n' "$updates" | git lfs pre-push "$@"
