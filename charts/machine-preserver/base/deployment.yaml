# The controller's Deployment, for the chart (templates/), kustomize (config/base) and the Gardener extension
# (src/extension/objects). Each has its own names, labels, image and arguments, and spreads the replicas in its own way.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: machine-preserver
spec:
  revisionHistoryLimit: 3
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    spec:
      serviceAccountName: machine-preserver
      automountServiceAccountToken: true
      enableServiceLinks: false
      # values.yaml repeats this and the resources, so that a user can unset a field. A test compares them.
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: controller
        image: machine-preserver
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        resources:
          requests: {cpu: 10m, memory: 64Mi}
          limits: {memory: 256Mi}
        # The cleanup Job has the same pod, without the port and the probes.
        ports:
        - {name: metrics, containerPort: 8080}
        readinessProbe:
          httpGet: {path: /readyz, port: metrics}
          periodSeconds: 5
          timeoutSeconds: 5
        livenessProbe:
          httpGet: {path: /healthz, port: metrics}
          timeoutSeconds: 5
          failureThreshold: 6
