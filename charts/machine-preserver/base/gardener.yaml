# What the controller needs in a shoot's namespace, for the chart's Gardener preset and the extension.
podLabels:
  networking.gardener.cloud/to-dns: allowed
  networking.gardener.cloud/to-runtime-apiserver: allowed
  networking.resources.gardener.cloud/to-kube-apiserver-tcp-443: allowed
# MCM's own class: the pod that holds machines must not give way before the one that deletes them.
priorityClassName: gardener-system-300
# Where Gardener's generic kubeconfig expects the token.
mountPath: /var/run/secrets/gardener.cloud/shoot/generic-kubeconfig
serviceAnnotations:
  networking.resources.gardener.cloud/from-all-scrape-targets-allowed-ports: '[{"protocol":"TCP","port":8080}]'
# The spec of the VerticalPodAutoscaler, without the Deployment's name.
autoscaler:
  targetRef: {apiVersion: apps/v1, kind: Deployment}
  updatePolicy: {updateMode: Recreate}
  resourcePolicy:
    containerPolicies:
    - {containerName: controller, controlledValues: RequestsOnly}
