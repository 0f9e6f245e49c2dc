# Hold a node on which node-problem-detector reports a deadlock, or which a person cordons, and leave its pods alone.
apiVersion: machine-preserver.io/v1alpha1
kind: PreservationPolicy
metadata:
  name: node-problems
spec:
  pools: [batch]
  autoPreserveMax: 2
  cordonedMax: 1
  drain: never
  failureConditions:
  - type: KernelDeadlock
    status: "True"
    for: 2m
