{{- define "machine-preserver-extension.labels" -}}
app.kubernetes.io/name: machine-preserver
app.kubernetes.io/component: extension
{{- end -}}

{{- define "machine-preserver-extension.metadata" -}}
name: machine-preserver-extension
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "machine-preserver-extension.labels" . | nindent 2 }}
{{- end -}}

{{- define "machine-preserver-extension.image" -}}
{{- $image := .Values.image -}}
{{- $image.repository }}{{ with $image.digest }}@{{ . }}{{ else }}:{{ $image.tag | default $.Chart.AppVersion }}{{ end -}}
{{- end -}}
