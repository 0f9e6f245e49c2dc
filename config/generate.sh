#!/usr/bin/env bash
# Writes every copy that the chart and config/ hold: of what `machine-preserver manifests` prints and of the alerts. It
# also renders dashboards/source, with Python 3.9 or later. A test fails when one is out of date.
#
# Usage: config/generate.sh [BINARY [DESTINATION]]
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
binary=${1:-}
destination=${2:-$root}
chart=$destination/charts/machine-preserver

manifests() {
  if [[ -n $binary ]]; then
    "$binary" manifests "$@"
  else
    cargo run --quiet --manifest-path "$root/Cargo.toml" --bin machine-preserver -- manifests "$@"
  fi
}

# Writes standard input to a file, under a notice.
write() {
  local text
  text=$(cat)
  [[ -n $text ]]
  mkdir -p "$(dirname "$1")"
  printf '# Written by config/generate.sh. Do not edit.\n%s\n' "$text" >"$1"
}

# The CRD is the first document.
only_crd() { awk '/^---$/ { n++ } n == 1'; }
without_crd() { awk '/^---$/ { n++ } n > 1'; }

base=$(manifests --provider nodes --namespace machine-preserver --rbac)
write "$destination/config/base/manifests.yaml" <<<"$base"
only_crd <<<"$base" | write "$destination/config/crd/preservationpolicies.yaml"
only_crd <<<"$base" | write "$chart/crds/preservationpolicies.yaml"

manifests --provider gardener --namespace placeholder-namespace --shared --rbac |
  "$root/config/generate-extension.sh" "$destination"

# templates/_objects.tpl fills in the placeholders.
rm -rf "$chart/generated"
for provider in gardener cluster-api karpenter nodes; do
  flags=(--provider "$provider" --namespace placeholder-namespace)
  if [[ $provider == cluster-api ]]; then
    flags+=(--cluster-name placeholder-cluster)
  fi
  if [[ $provider != nodes ]]; then
    manifests "${flags[@]}" | sed -n 's/.*probe answered for: \([^"]*\).*/subject: \1/p' | sort -u |
      write "$chart/generated/$provider/defaults.yaml"
    flags+=(--manager-subject system:serviceaccount:placeholder-home:placeholder-manager)
  fi
  flags+=(--rbac --account-namespace placeholder-account)
  manifests "${flags[@]}" --cluster control | without_crd | write "$chart/generated/$provider/control.yaml"
  manifests "${flags[@]}" --cluster target --case-namespace placeholder-cases |
    write "$chart/generated/$provider/target.yaml"
  manifests "${flags[@]}" --cluster target --case-namespace kube-system |
    write "$chart/generated/$provider/target-kube-system.yaml"
done
write "$chart/generated/alerts.yaml" <"$root/config/prometheus/alerts.yaml"

dashboard() { python3 -B "$root/dashboards/source/render.py" "$1"; }
mkdir -p "$destination/dashboards"
dashboard grafana | tee "$chart/generated/dashboard.json" >"$destination/dashboards/machine-preserver.json"
dashboard plutono | tee "$chart/generated/dashboard-plutono.json" >"$destination/dashboards/machine-preserver-plutono.json"
