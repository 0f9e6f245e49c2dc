{{/* Fails on values that do not go together. */}}
{{- define "machine-preserver.check" -}}
{{- $v := .Values -}}
{{- if and (eq $v.provider "cluster-api") (not $v.clusterName) -}}
  {{- fail "provider cluster-api needs clusterName: the Cluster whose workers are held" -}}
{{- end -}}
{{- range list
  (list "clusterName" $v.clusterName "cluster-api")
  (list "poolLabel" $v.poolLabel "nodes")
  (list "mcmPreservation" (ne (toString $v.mcmPreservation) "auto") "gardener")
  (list "gardener.enabled" $v.gardener.enabled "gardener")
-}}
  {{- if and (index . 1) (ne $v.provider (index . 2)) -}}
    {{- fail (printf "%s goes only with provider %s" (index . 0) (index . 2)) -}}
  {{- end -}}
{{- end -}}
{{- if and $v.managerSubject (eq $v.provider "nodes") -}}
  {{- fail "managerSubject has no use with provider nodes, which has no machines to delete" -}}
{{- end -}}
{{- if and $v.gardener.enabled $v.target.kubeconfigSecret -}}
  {{- fail "gardener.enabled brings its own kubeconfig for the shoot: leave target.kubeconfigSecret empty" -}}
{{- end -}}
{{- end -}}

{{/*
The name of the release's own objects. Like the guard's names it ignores the release's name, so helm refuses a second
release for the same machines. It fits a Service, and leaves room for a suffix.
*/}}
{{- define "machine-preserver.name" -}}
{{- $name := printf "machine-preserver-%s" .Values.clusterName | trimSuffix "-" -}}
{{- if or (gt (len $name) 52) (contains "." $name) -}}
  {{- $name = printf "%s-%s" ($name | replace "." "-" | trunc 43 | trimSuffix "-") (sha256sum $name | trunc 8) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{/* The labels of all the release's pods, the hook's among them. */}}
{{- define "machine-preserver.podSelector" -}}
app.kubernetes.io/name: machine-preserver
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "machine-preserver.controllerSelector" -}}
{{ include "machine-preserver.podSelector" . }}
app.kubernetes.io/component: controller
{{- end -}}

{{/* Takes the context, a suffix for the name, more labels, and the labels that the Gardener preset adds. */}}
{{- define "machine-preserver.metadata" -}}
{{- $ := .context -}}
{{- $labels := include "machine-preserver.podSelector" $ | fromYaml -}}
{{- $_ := set $labels "app.kubernetes.io/version" $.Chart.AppVersion -}}
{{- $preset := ternary (.onGardener | default dict) dict $.Values.gardener.enabled -}}
name: {{ include "machine-preserver.name" $ }}{{ .suffix | default "" }}
namespace: {{ $.Release.Namespace | quote }}
labels: {{- merge $labels (.labels | default dict) $preset | toYaml | nindent 2 }}
{{- end -}}
