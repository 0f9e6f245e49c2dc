apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "machine-preserver.metadata" (dict "context" .) | nindent 2 }}
spec:
  replicas: {{ int .Values.replicas }}
  revisionHistoryLimit: 3
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "machine-preserver.controllerSelector" . | nindent 6 }}
  template:
    metadata:
      {{- include "machine-preserver.podMetadata" (dict "context" . "component" "controller") | nindent 6 }}
    spec:
      {{- include "machine-preserver.podSpec" . | nindent 6 }}
      {{- with .Values.topologySpreadConstraints }}
      topologySpreadConstraints: {{- toYaml . | nindent 6 }}
      {{- end }}
      affinity:
        {{- if .Values.affinity }}
        {{- toYaml .Values.affinity | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{- include "machine-preserver.controllerSelector" . | nindent 18 }}
        {{- end }}
      containers:
      - name: controller
        {{- include "machine-preserver.container" . | nindent 8 }}
        args:
        - run
        {{- include "machine-preserver.flags" . | nindent 8 }}
        - --workers={{ int .Values.workers }}
        {{- if .Values.caseFiles.keepLogs }}
        - --keep-logs
        {{- end }}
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
