apiVersion: v1
kind: Service
metadata:
  {{- include "machine-preserver.metadata" (dict "context" .) | nindent 2 }}
  {{- if .Values.gardener.enabled }}
  annotations:
    networking.resources.gardener.cloud/from-all-scrape-targets-allowed-ports: '[{"protocol":"TCP","port":8080}]'
  {{- end }}
spec:
  # Each replica is scraped by itself, ready or not.
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "machine-preserver.controllerSelector" . | nindent 4 }}
  ports:
  - {name: metrics, port: 8080, targetPort: 8080}
