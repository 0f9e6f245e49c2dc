apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "machine-preserver-extension.metadata" . | nindent 2 }}
spec:
  replicas: {{ int .Values.replicas }}
  revisionHistoryLimit: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "machine-preserver-extension.labels" . | nindent 6 }}
  template:
    metadata:
      # By these the seed's Prometheus finds an extension.
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
        prometheus.io/name: machine-preserver-extension
      labels:
        {{- include "machine-preserver-extension.labels" . | nindent 8 }}
        networking.gardener.cloud/to-dns: allowed
        networking.gardener.cloud/to-runtime-apiserver: allowed
        # The garden is behind one of these. The last two are for a seed that is the garden's own runtime cluster.
        networking.gardener.cloud/to-public-networks: allowed
        networking.gardener.cloud/to-private-networks: allowed
        networking.resources.gardener.cloud/to-garden-virtual-garden-kube-apiserver-tcp-443: allowed
        networking.resources.gardener.cloud/to-all-istio-ingresses-istio-ingressgateway-tcp-9443: allowed
    spec:
      serviceAccountName: machine-preserver-extension
      automountServiceAccountToken: true
      enableServiceLinks: false
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {{- include "machine-preserver-extension.labels" . | nindent 12 }}
      containers:
      - name: extension
        image: {{ include "machine-preserver-extension.image" . | quote }}
        imagePullPolicy: IfNotPresent
        args:
        - extension
        - --namespace={{ .Release.Namespace }}
        - --image={{ include "machine-preserver-extension.image" . }}
        {{- range .Values.imagePullSecrets }}
        - {{ printf "--image-pull-secret=%s" .name | quote }}
        {{- end }}
        - --hibernation-wait={{ .Values.hibernationWait }}
        {{- with .Values.runbookURL }}
        - {{ printf "--runbook-url=%s" . | quote }}
        {{- end }}
        - --log-level={{ .Values.logLevel }}
        - --listen=:8080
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
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        {{- with .Values.resources }}
        resources: {{- toYaml . | nindent 10 }}
        {{- end }}
---
# Gardener turns these annotations into the network policies that let the seed's Prometheus in.
apiVersion: v1
kind: Service
metadata:
  {{- include "machine-preserver-extension.metadata" . | nindent 2 }}
  annotations:
    networking.resources.gardener.cloud/from-all-seed-scrape-targets-allowed-ports: '[{"port":8080,"protocol":"TCP"}]'
    networking.resources.gardener.cloud/namespace-selectors: '[{"matchLabels":{"kubernetes.io/metadata.name":"garden"}}]'
    networking.resources.gardener.cloud/pod-label-selector-namespace-alias: extensions
spec:
  selector: {{- include "machine-preserver-extension.labels" . | nindent 4 }}
  ports:
  - {name: metrics, port: 8080}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "machine-preserver-extension.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "machine-preserver-extension.labels" . | nindent 6 }}
{{- /* gardenlet does not tell helm which kinds the seed has. */ -}}
{{- if or (.Capabilities.APIVersions.Has "autoscaling.k8s.io/v1") (dig "seed" "spec" "settings" "verticalPodAutoscaler" "enabled" false (.Values.gardener | default dict)) }}
---
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
metadata:
  {{- include "machine-preserver-extension.metadata" . | nindent 2 }}
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: machine-preserver-extension}
  updatePolicy: {updateMode: Recreate}
  resourcePolicy:
    containerPolicies:
    - {containerName: extension, controlledValues: RequestsOnly}
{{- end }}
