{{- $shoot := dict "prometheus" "shoot" }}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "machine-preserver.metadata" (dict "context" . "labels" .Values.serviceMonitor.labels "onGardener" $shoot) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "machine-preserver.podSelector" . | nindent 6 }}
  endpoints:
  - port: metrics
    interval: {{ .Values.serviceMonitor.interval }}
    # The label `node` names the held node, not the controller's.
    honorLabels: true
    {{- $namespace := ternary .Release.Namespace "" (eq .Values.provider "gardener") }}
    {{- with coalesce .Values.serviceMonitor.cluster .Values.clusterName $namespace }}
    relabelings:
    - {action: replace, targetLabel: cluster, replacement: {{ quote . }}}
    {{- end }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "machine-preserver.metadata" (dict "context" . "labels" .Values.prometheusRule.labels "onGardener" $shoot) | nindent 2 }}
spec:
  {{- .Files.Get "base/alerts.yaml"
    | replace `job=~"machine-preserver.*"` (printf "job=%q, namespace=%q" (include "machine-preserver.name" .) .Release.Namespace)
    | replace "docs/runbooks.md#" (printf "%s#" .Values.prometheusRule.runbookURL)
    | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- $plutono := dict "dashboard.monitoring.gardener.cloud/shoot" "true" }}
  {{- include "machine-preserver.metadata" (dict "context" . "suffix" "-dashboard" "labels" .Values.dashboard.labels "onGardener" $plutono) | nindent 2 }}
data:
  {{- $file := ternary "generated/dashboard-plutono.json" "generated/dashboard.json" .Values.gardener.enabled }}
  machine-preserver.json: {{ .Files.Get $file | toJson }}
{{- end }}
