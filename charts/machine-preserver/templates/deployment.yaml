{{- $base := (.Files.Get "base/deployment.yaml" | fromYaml).spec -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "machine-preserver.metadata" (dict "context" .) | nindent 2 }}
spec:
  replicas: {{ int .Values.replicas }}
  {{- omit $base "template" | toYaml | nindent 2 }}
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
        {{- pick (first $base.template.spec.containers) "ports" "readinessProbe" "livenessProbe" | toYaml | nindent 8 }}
