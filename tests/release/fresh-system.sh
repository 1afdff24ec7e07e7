#!/bin/bash
# Takes the last commit through a minimal Debian, in build-debian: the demo, CI, and both ways to
# install, each checked with the checkout gone. Needs root, git and debootstrap.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
tree=$root/build-debian

# The mounts end with the command. The host's certificates serve, in case it is behind a proxy.
inside() {
  echo "== $1"
  # shellcheck disable=SC2016
  unshare --mount sh -ec '
    mount -t proc proc "$0/proc"
    mount --rbind /dev "$0/dev"
    exec chroot "$0" env -i HOME=/root PATH=/usr/sbin:/usr/bin PIP_CERT=/etc/host.crt bash -ec "$1"
  ' "$tree" "$1"
}

rm -rf "$tree"
debootstrap --variant=minbase bookworm "$tree" >/dev/null
cp /etc/hosts "$tree/etc/hosts"
cp /etc/ssl/certs/ca-certificates.crt "$tree/etc/host.crt"
git clone -q "$root" "$tree/qcore"
cp -r "$tree/qcore/tests/release" "$tree/checks"

inside '/qcore/run demo'
inside 'time /qcore/.ci/run'
inside '/qcore/run deb; mv /qcore/build/packages /packages'
inside 'meson configure /qcore/build --prefix=/opt/qcore; meson install -C /qcore/build --quiet'

settings=$(sed -n 's/^    \(export .*\)/\1/p' "$tree/qcore/docs/installation.md")
rm -r "$tree/qcore"
inside "prefix=/opt/qcore libdir=\$(echo /opt/qcore/lib/*-linux-gnu)
$settings
/checks/check-installed.sh"
inside 'rm -r /opt/qcore; apt-get install -y -qq /packages/qcore_*.deb /packages/qcore-dev_*.deb'
inside /checks/check-installed.sh
