# What kustomize adds to charts/machine-preserver/base.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: machine-preserver
  labels: {app.kubernetes.io/name: machine-preserver, machine-preserver.io/namespace: machine-preserver}
  # Argo CD deletes the last wave first, and waits while that is refused for the sake of running holds.
  annotations: {argocd.argoproj.io/sync-wave: "1"}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: machine-preserver}
  template:
    metadata:
      labels: {app.kubernetes.io/name: machine-preserver}
    spec:
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {app.kubernetes.io/name: machine-preserver}
      containers:
      - name: controller
        args:
        - run
        - --provider=nodes
        - --namespace=machine-preserver
        - --listen=:8080
---
apiVersion: v1
kind: Service
metadata:
  name: machine-preserver
  labels: {app.kubernetes.io/name: machine-preserver}
spec:
  selector: {app.kubernetes.io/name: machine-preserver}
