# A Linux machine for shotclock on a Mac. It follows Lima's documentation, and has not been tried on a Mac.
minimumLimaVersion: 2.0.0

# Debian allows user namespaces, and its Linux 6.12 has every sandbox mode. On Ubuntu, AppArmor would block `full`.
# This is the image alone, so your home on the Mac is not mounted.
base: template:_images/debian-13

vmType: vz
mountType: virtiofs
memory: 8GiB

# The folder with your projects. It is writable, so that a change that passes can be applied.
# Runs are kept in the guest's home, on its own disk: a shared folder cannot hold the copy's overlay.
mounts:
  - location: ~/code
    writable: true

containerd:
  system: false
  user: false

provision:
  - mode: system
    file: system.sh
  - mode: user
    file: user.sh

probes:
  - description: the tools to be installed
    script: |
      #!/bin/sh
      timeout 600 sh -c 'until test -d "$HOME/.local/bin" && test -e /var/lib/shotclock-provisioned; do sleep 3; done'
    hint: See /var/log/cloud-init-output.log in the guest.

message: |
  Run `limactl shell {{.Name}}` in a mounted folder, install shotclock there, and run `shotclock doctor`.
