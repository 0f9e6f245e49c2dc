{{- /* Only a string is a template. An object stays as it is, so that it may hold the templates of an alert. */ -}}
{{- range .Values.extraObjects }}
---
{{- if kindIs "string" . }}
{{ tpl . $ }}
{{- else }}
{{ toYaml . }}
{{- end }}
{{- end }}
