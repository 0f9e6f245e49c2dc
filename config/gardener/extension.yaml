# Replace REGISTRY in a copy, and apply that to the garden's runtime cluster.
apiVersion: operator.gardener.cloud/v1alpha1
kind: Extension
metadata:
  name: machine-preserver
  annotations:
    security.gardener.cloud/pod-security-enforce: restricted
spec:
  resources:
  - kind: Extension
    type: machine-preserver
    clusterCompatibility: [shoot]
    reconcileTimeout: 10m
    # For every Shoot that does not turn it off:
    # autoEnable: [shoot]
  deployment:
    extension:
      injectGardenKubeconfig: true
      helm:
        ociRepository:
          ref: REGISTRY/charts/machine-preserver-extension:0.2.0
      values:
        image: {repository: REGISTRY/machine-preserver}
        hibernationWait: 9m
