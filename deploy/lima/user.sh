#!/bin/bash
# Installs Rust, to build shotclock with. Lima runs this as your user at every boot.
set -euxo pipefail

rustup default >/dev/null 2>&1 || rustup default stable
# A login shell puts this folder on PATH only if it exists.
mkdir -p ~/.local/bin
