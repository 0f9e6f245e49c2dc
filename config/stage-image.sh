#!/usr/bin/env bash
# Prepares what the Dockerfile takes as its context `files`, with one static Linux binary for each architecture.
# The root certificates are this machine's, or those in the file that CA_BUNDLE names.
#
# Usage: config/stage-image.sh DIRECTORY BINARY...
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)

fail() {
  echo "stage-image: $1" >&2
  exit 1
}

(($# >= 2)) || fail "usage: $0 DIRECTORY BINARY..."
context=$1
shift

for binary; do
  # Any other binary would build, and fail only in the pod, with "no such file or directory".
  description=$(file --brief --dereference "$binary")
  case $description in
  ELF*x86-64*static*) architecture=amd64 ;;
  ELF*aarch64*static*) architecture=arm64 ;;
  *) fail "$binary is not a static Linux binary for amd64 or arm64: $description" ;;
  esac
  mkdir -p "$context/$architecture"
  install -m 755 "$binary" "$context/$architecture/machine-preserver"
done

install -m 644 "$root/LICENSE" "$context"
install -m 644 "${CA_BUNDLE:-/etc/ssl/certs/ca-certificates.crt}" "$context/ca-certificates.crt"
