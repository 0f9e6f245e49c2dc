{{- $base := (.Files.Get "base/deployment.yaml" | fromYaml).spec -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- $labels := dict "machine-preserver.io/namespace" .Release.Namespace "machine-preserver.io/cluster-name" .Values.clusterName }}
  {{- include "machine-preserver.metadata" (dict "context" . "labels" $labels) | nindent 2 }}
  annotations:
    # Argo CD deletes the last wave first, and waits while that is refused for the sake of running holds.
    argocd.argoproj.io/sync-wave: "1"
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
        {{- with include "machine-preserver.evidenceFlags" . | trim }}
        {{- . | nindent 8 }}
        {{- end }}
        {{- $evidence := include "machine-preserver.evidence" . | fromJson }}
        {{- with $evidence.url }}
        - {{ printf "--evidence-store=%s" . | quote }}
        {{- end }}
        {{- if $evidence.volumes }}
        - --evidence-volumes
        {{- end }}
        - --listen=:8080
        {{- with $evidence.credentialsSecret }}
        # Holds go on without it, and `kubectl preserve doctor` says what is missing.
        envFrom: [{secretRef: {name: {{ quote . }}, optional: true}}]
        {{- end }}
        {{- pick (first $base.template.spec.containers) "ports" "readinessProbe" "livenessProbe" | toYaml | nindent 8 }}
