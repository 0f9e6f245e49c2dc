#!/usr/bin/env bash
# Packages every chart. With a repository, such as registry.example.org/machine-preserver, they take their image from it.
#
# Usage: config/package-charts.sh DESTINATION [IMAGE_REPOSITORY]
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)

fail() {
  echo "package-charts: $1" >&2
  exit 1
}

(($# >= 1)) || fail "usage: $0 DESTINATION [IMAGE_REPOSITORY]"
destination=$1 repository=${2:-}
[[ $repository =~ ^([-.a-z0-9]+(:[0-9]+)?(/[-._a-z0-9]+)+)?$ ]] ||
  fail "expected HOST/PATH in lower case and without a tag, not: $repository"

copies=$(mktemp -d)
trap 'rm -rf "$copies"' EXIT
cp -RL "$root"/charts/* "$copies"

for chart in "$copies"/*; do
  name=$(basename "$chart")
  if [[ -n $repository ]]; then
    sed -e '/# No image is published/d' -e "/^image:/,/^$/s|^  repository: .*|  repository: $repository|" \
      "$root/charts/$name/values.yaml" >"$chart/values.yaml"
    version=$(sed -n 's/^appVersion: *//p' "$chart/Chart.yaml" | tr -d "\"'")
    objects=$(helm template --kube-version=1.30.0 "$chart")
    [[ $objects == *"$repository:$version"* ]] || fail "the chart $name does not name $repository:$version"
  fi
  helm package "$chart" --destination "$destination"
done
