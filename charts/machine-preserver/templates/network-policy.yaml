{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "machine-preserver.metadata" (dict "context" .) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "machine-preserver.podSelector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
  - ports: [{port: 8080, protocol: TCP}]
    {{- with .Values.networkPolicy.metricsFrom }}
    from: {{- toYaml . | nindent 4 }}
    {{- end }}
  egress: {{- toYaml .Values.networkPolicy.egress | nindent 4 }}
{{- end }}
