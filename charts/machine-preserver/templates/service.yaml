apiVersion: v1
kind: Service
metadata:
  {{- include "machine-preserver.metadata" (dict "context" .) | nindent 2 }}
  {{- if .Values.gardener.enabled }}
  annotations: {{- (.Files.Get "base/gardener.yaml" | fromYaml).serviceAnnotations | toYaml | nindent 4 }}
  {{- end }}
spec:
  {{- (.Files.Get "base/service.yaml" | fromYaml).spec | toYaml | nindent 2 }}
  selector: {{- include "machine-preserver.controllerSelector" . | nindent 4 }}
