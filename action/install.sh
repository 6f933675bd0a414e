#!/usr/bin/env bash
# Puts shotclock on the PATH of later steps, and lets its sandbox work.
set -euo pipefail

prefix=$RUNNER_TEMP/shotclock
mkdir -p "$prefix"
if [[ -x $prefix/bin/shotclock ]]; then
    echo "An earlier step has installed shotclock."
elif [[ $ACTION_REF =~ ^v[0-9]+\.[0-9]+\.[0-9]+$ ]]; then
    archive=shotclock-${ACTION_REF#v}-$(uname -m)-linux.tar.gz
    release=$GITHUB_SERVER_URL/$ACTION_REPOSITORY/releases/download/$ACTION_REF
    cd "$prefix"
    curl --fail --silent --show-error --location --retry 3 --remote-name-all "$release/$archive" "$release/$archive.sha256"
    sha256sum --check "$archive.sha256"
    tar --extract --strip-components 1 --file "$archive"
else
    # The workflow's own toolchain and flags, as from a rust-toolchain.toml, are for its project.
    cd "$GITHUB_ACTION_PATH"
    unset RUSTFLAGS CARGO_ENCODED_RUSTFLAGS CARGO_BUILD_TARGET
    cargo=(cargo)
    if command -v rustup >/dev/null; then
        rust=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)
        rustup toolchain install "$rust" --profile minimal --no-self-update
        cargo=(rustup run "$rust" cargo)
    fi
    "${cargo[@]}" install --locked --root "$prefix" --path crates/shotclock
fi
echo "$prefix/bin" >>"$GITHUB_PATH"

switch=kernel.apparmor_restrict_unprivileged_userns
if [[ $(sysctl -n "$switch" 2>/dev/null) == 1 ]] && ! sudo -n sysctl "$switch=0"; then
    echo "::warning title=shotclock::User namespaces are blocked, and there is no sudo to allow them. Set sandbox.mode to files."
fi
