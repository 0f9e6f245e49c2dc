#!/usr/bin/env bash
# The part of config/generate.sh that writes the Gardener extension's manifests and the example of its registration.
#
# Usage: machine-preserver manifests ... --shared --rbac | config/generate-extension.sh DESTINATION
set -euo pipefail
chart=charts/machine-preserver-extension
version=$(sed -n 's/^version: //p' "$(dirname "$0")/../$chart/Chart.yaml")
notice='# Written by config/generate.sh. Do not edit.'
manifests=$(cat)
# The extension may change only the Extension objects of its own type.
type=$(awk '/- extensions\/status/ { print name; exit } previous ~ /resourceNames:/ { name = $2 } { previous = $0 }' <<<"$manifests")
[[ -n $type && -n $version ]]

mkdir -p "$1/$chart/generated" "$1/config/gardener"
printf '%s\n%s\n' "$notice" "$manifests" >"$1/$chart/generated/manifests.yaml"
cat >"$1/config/gardener/extension.yaml" <<YAML
$notice
# Replace REGISTRY in a copy, and apply that to the garden's runtime cluster.
apiVersion: operator.gardener.cloud/v1alpha1
kind: Extension
metadata:
  name: $type
  annotations:
    security.gardener.cloud/pod-security-enforce: restricted
spec:
  resources:
  - kind: Extension
    type: $type
    clusterCompatibility: [shoot]
    reconcileTimeout: 10m
    # For every Shoot that does not turn it off:
    # autoEnable: [shoot]
  deployment:
    extension:
      injectGardenKubeconfig: true
      helm:
        ociRepository:
          ref: REGISTRY/charts/machine-preserver-extension:$version
      values:
        image: {repository: REGISTRY/machine-preserver}
        hibernationWait: 9m
YAML
