# A pod that its disruption budget never lets go.
apiVersion: apps/v1
kind: Deployment
metadata: {name: quorum}
spec:
  selector: {matchLabels: {app: quorum}}
  template:
    metadata: {labels: {app: quorum}}
    spec:
      terminationGracePeriodSeconds: 1
      containers: [{name: main, image: "localhost/shell:test"}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: quorum}
spec:
  minAvailable: 1
  selector: {matchLabels: {app: quorum}}
