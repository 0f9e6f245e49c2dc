#!/usr/bin/env bash
# Prints the Debian or Ubuntu packages that test hosts need, and whose programs this machine lacks.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

for need in buildah=buildah ctr=containerd dnsmasq=dnsmasq-base file=file ip=iproute2 nsenter=util-linux openssl=openssl \
  runc=runc socat=socat /usr/lib/cni/bridge=containernetworking-plugins; do
  command -v "${need%=*}" >/dev/null || printf '%s ' "${need#*=}"
done
[[ -e ${CA_BUNDLE:-/etc/ssl/certs/ca-certificates.crt} ]] || printf 'ca-certificates '
# The package busybox has a program of the same name, which cannot run on an empty image.
[[ $(file --dereference /bin/busybox 2>/dev/null) == *static* ]] || printf 'busybox-static '
