#!/usr/bin/env bash
# Prints the krew manifest of a release.
set -euo pipefail

if (($# != 3)); then
  echo "usage: $0 REPOSITORY_URL TAG DIRECTORY_OF_ARCHIVES" >&2
  exit 2
fi
homepage=$1 tag=$2 archives=$3

manifest=$(grep -v '^#' "$(dirname "$0")/preserve.yaml")
for platform in {linux,darwin}-{amd64,arm64}; do
  sum=$(sha256sum <"$archives/machine-preserver-$tag-$platform.tar.gz")
  manifest=${manifest//@$platform@/${sum%% *}}
done
manifest=${manifest//@TAG@/"$tag"}
printf '%s\n' "${manifest//@HOMEPAGE@/"$homepage"}"
