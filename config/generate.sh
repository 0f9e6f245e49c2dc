#!/usr/bin/env bash
# Writes every generated file: what `machine-preserver manifests` prints, and the dashboards. It needs Python 3.9 or
# later. A test fails when a file is out of date.
#
# Each file is written once. What the chart needs is in the chart, because helm warns of every symbolic link, and the
# other places link to it.
#
# Usage: config/generate.sh [BINARY [DESTINATION]]
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
program=(cargo run --quiet --manifest-path "$root/Cargo.toml" --bin machine-preserver --)
[[ -z ${1:-} ]] || program=("$1")
destination=${2:-$root}
chart=$destination/charts/machine-preserver

manifests() { "${program[@]}" manifests "$@"; }

# Writes standard input to a file, under a notice.
write() {
  local text
  text=$(cat)
  [[ -n $text ]]
  mkdir -p "$(dirname "$1")"
  printf '# Written by config/generate.sh. Do not edit.\n%s\n' "$text" >"$1"
}

# The policies' CRD is the first document.
only_crd() { awk '/^---$/ { n++ } n == 1'; }
without_crd() { awk '/^---$/ { n++ } n > 1'; }

base=$(manifests --provider nodes --namespace machine-preserver --rbac --image machine-preserver)
only_crd <<<"$base" | write "$chart/crds/preservationpolicies.yaml"
without_crd <<<"$base" | write "$destination/config/base/manifests.yaml"
manifests --provider gardener --namespace placeholder-namespace --shared --rbac | without_crd |
  write "$chart-extension/generated/manifests.yaml"
python3 -B "$root/config/chart_objects.py" "${program[@]}" | write "$chart/generated/objects.yaml"

python3 -B "$root/dashboards/source/render.py" grafana >"$chart/generated/dashboard.json"
python3 -B "$root/dashboards/source/render.py" plutono >"$chart/generated/dashboard-plutono.json"
