apiVersion: apps/v1
kind: Deployment
metadata:
  name: machine-preserver
  namespace: machine-preserver
  labels: {app.kubernetes.io/name: machine-preserver}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: machine-preserver}
  template:
    metadata:
      labels: {app.kubernetes.io/name: machine-preserver}
    spec:
      serviceAccountName: machine-preserver
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {app.kubernetes.io/name: machine-preserver}
      containers:
      - name: controller
        image: machine-preserver
        args:
        - run
        - --provider=nodes
        - --namespace=machine-preserver
        - --listen=:8080
        ports: [{name: metrics, containerPort: 8080}]
        readinessProbe: {httpGet: {path: /readyz, port: metrics}, timeoutSeconds: 5}
        livenessProbe: {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 5, failureThreshold: 6}
        resources:
          requests: {cpu: 10m, memory: 64Mi}
          limits: {memory: 256Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: machine-preserver
  namespace: machine-preserver
  labels: {app.kubernetes.io/name: machine-preserver}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: machine-preserver}
  ports: [{name: metrics, port: 8080}]
