# The program that manages the machines: gardener, cluster-api, karpenter or nodes.
# On gardener and cluster-api, install into the namespace of the Machines.
provider: gardener
# cluster-api, where it is required: the Cluster whose workers are held.
clusterName: ""
# nodes: the node label that names the pool. Empty: that of EKS, eksctl, GKE, AKS or kOps.
poolLabel: ""
# gardener: whether MCM preserves machines itself: auto, on or off.
mcmPreservation: auto
# The user whose deletions the guard refuses. Empty: the pool manager's usual service account.
managerSubject: ""
# A label selector for the Nodes that the controller looks at. Empty: all.
nodeLabelSelector: ""

image:
  # No image is published. Build the Dockerfile, push the image, and name it here.
  repository: machine-preserver
  # Empty: the chart's appVersion.
  tag: ""
  # Such as sha256:... It wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# For Nodes in another cluster, such as a Cluster API workload cluster. That cluster's objects are yours to apply:
# the notes of the release give the command.
target:
  # A Secret in this namespace with that cluster's kubeconfig.
  kubeconfigSecret: ""
  kubeconfigKey: value

# For a shoot's namespace in a Gardener seed: a token for the shoot, the network labels, the shoot's objects as a
# ManagedResource, and the labels by which the shoot's monitoring finds what is enabled below.
gardener:
  enabled: false
  # Empty: read from the shoot's Cluster resource at each install and upgrade, which `helm template` cannot do.
  genericKubeconfigSecret: ""

# PreservationPolicies. Each is a name and the fields of its spec, such as {name: gpu, pools: [gpu-a], timeout: 48h}.
policies: []

caseFiles:
  # In the cluster of the Nodes. It is created if it is missing, and an uninstall leaves it.
  # With gardener.enabled it is always kube-system.
  namespace: machine-preserver
  # After the hold's end. This always covers the whole of last month.
  retention: 65d
  limit: 1000
  # false: no container's log leaves its node unless a person asks for it. Unset: true.
  keepLogs: null

# See docs/investigating.md.
evidence:
  # Runs a collector, in caseFiles.namespace, on each node that is held or armed, and on some that are unhealthy.
  enabled: true
  # The kubelet's root directory on the nodes.
  kubeletDir: /var/lib/kubelet
  store:
    # For whole archives: s3://BUCKET/PREFIX?region=REGION, az://CONTAINER/PREFIX?account=NAME or gs://BUCKET/PREFIX.
    url: ""
    # A Secret in this namespace, whose keys are variables such as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
    credentialsSecret: ""
    # Whether the pods' emptyDir files go there too.
    volumes: false
  # The PodTemplates in caseFiles.namespace that run for each held failure.
  steps: []

# RBAC subjects, such as {kind: Group, name: sre}, to bind to the roles for `kubectl preserve`.
plugin:
  # They hold Nodes, read case files and add notes.
  users: []
  # Users who also read the pods, their logs and the Events of every namespace, and the evidence, for `collect`.
  collectors: []
  # Collectors who may also take the files in emptyDir volumes, with `collect --volumes`.
  volumeReaders: []
  # `collect` gets them a node's /var/log without a collector. That takes nodes/proxy, with which they can run
  # commands in any container.
  nodeLogReaders: []
  # They hold Machines.
  operators: []

# `helm uninstall` ends every hold first. Under `helm template` there is no such hook, and a removal waits for the holds.
cleanup:
  # False: neither.
  enabled: true
  # For the hook. False: the uninstall fails, and lists the machines, if ending the holds would destroy any.
  destroyMachines: false
  # Keep it below helm's own --timeout, which is 5m.
  timeout: 4m

# One leads, and the others stand by.
replicas: 2
workers: 16
logLevel: info
resources:
  requests: {cpu: 10m, memory: 64Mi}
  limits: {memory: 256Mi}
podLabels: {}
podAnnotations: {}
# Empty: none, or gardener-system-300 with gardener.enabled.
priorityClassName: ""
nodeSelector: {}
tolerations: []
# Empty: the replicas prefer different nodes.
affinity: {}
topologySpreadConstraints: []
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}

podDisruptionBudget:
  enabled: false
networkPolicy:
  enabled: false
  # The peers that may read the metrics. Empty: all.
  metricsFrom: []
  # DNS and the usual ports of API servers.
  egress:
  - ports:
    - {port: 53, protocol: UDP}
    - {port: 53, protocol: TCP}
    - {port: 443, protocol: TCP}
    - {port: 6443, protocol: TCP}

serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
  # The label `cluster` on every series. Empty: clusterName, or on gardener the namespace, or else none.
  cluster: ""
prometheusRule:
  enabled: false
  labels: {}
  # Where your people read docs/runbooks.md.
  runbookURL: docs/runbooks.md
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

# More objects to install with the release. An object stays as it is, and a string is rendered as a template.
extraObjects: []
