{{- /* The guard and the permissions in this cluster. */ -}}
{{- include "machine-preserver.check" . -}}
{{- $isSplit := or .Values.gardener.enabled (not (empty .Values.target.kubeconfigSecret)) -}}
{{- $sides := ternary (list "control") (list "control" "target") $isSplit -}}
{{- range include "machine-preserver.manifests" (dict "context" . "sides" $sides "account" .Release.Namespace) | fromJson -}}
  {{- $isOurs := true -}}
  {{- /* The releases for the Clusters of one namespace share the service account. */ -}}
  {{- if or (include "machine-preserver.outlasts" .) (and (eq .kind "ServiceAccount") $.Values.clusterName) -}}
    {{- $_ := set .metadata "annotations" (dict "helm.sh/resource-policy" "keep") -}}
    {{- /* A reinstall adopts it. One that another release or a person made serves as it is. */ -}}
    {{- with lookup .apiVersion .kind (get .metadata "namespace") .metadata.name -}}
      {{- $owner := .metadata.annotations | default dict -}}
      {{- $isOurs = and
        (eq (get $owner "meta.helm.sh/release-name") $.Release.Name)
        (eq (get $owner "meta.helm.sh/release-namespace") $.Release.Namespace) -}}
    {{- end -}}
  {{- end -}}
  {{- if and $isOurs (not (and (eq .kind "Namespace") (eq .metadata.name $.Release.Namespace))) }}
---
{{ toYaml . }}
  {{- end -}}
{{- end }}
