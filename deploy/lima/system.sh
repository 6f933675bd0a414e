#!/bin/bash
# Installs git, the compilers, Node and the agents. Lima runs this as root at every boot, and fills in the braces.
set -euxo pipefail

# npm's packages.
agents=(@anthropic-ai/claude-code@2.1.358)

finished=/var/lib/shotclock-provisioned
[[ -e $finished ]] && exit

apt-get update
DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
    build-essential ca-certificates curl dbus-user-session git jq rustup

# The agents need Node 22, and Debian 13 has 20.
releases=https://nodejs.org/dist/latest-v22.x
arch=$(dpkg --print-architecture)
cd "$(mktemp --directory)"
curl --fail --silent --show-error --location "$releases/SHASUMS256.txt" | grep -- "-linux-${arch/amd64/x64}\.tar\.gz$" >checksum
read -r _ archive <checksum
curl --fail --silent --show-error --location --remote-name "$releases/$archive"
sha256sum --check checksum
tar --extract --no-same-owner --strip-components 1 --directory /usr/local --file "$archive"

npm install --global --allow-scripts="$(IFS=,; echo "${agents[*]}")" "${agents[@]}"

# So that a detached run outlives the shell that started it.
loginctl enable-linger '{{.User}}'
touch "$finished"
