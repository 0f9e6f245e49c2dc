{{- /* The guard, the permissions and the collector in this cluster. */ -}}
{{- include "machine-preserver.check" . -}}
{{- $hasHooks := include "machine-preserver.hasHooks" . -}}
{{- $isSplit := or .Values.gardener.enabled (not (empty .Values.target.kubeconfigSecret)) -}}
{{- $sides := ternary (list "control") (list "control" "target") $isSplit -}}
{{- range include "machine-preserver.manifests" (dict "context" . "sides" $sides "account" .Release.Namespace) | fromJson -}}
  {{- $isOurs := true -}}
  {{- /* The releases for the Clusters of one namespace share the service account. */ -}}
  {{- if or (include "machine-preserver.outlasts" .) (and (eq .kind "ServiceAccount") $.Values.clusterName) -}}
    {{- $keep := dict
      "helm.sh/resource-policy" "keep"
      "kustomize.toolkit.fluxcd.io/prune" "disabled"
      "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" -}}
    {{- $_ := set .metadata "annotations" (merge $keep (.metadata.annotations | default dict)) -}}
    {{- /* A reinstall adopts it. One that another release or a person made serves as it is. */ -}}
    {{- with lookup .apiVersion .kind (get .metadata "namespace") .metadata.name -}}
      {{- $owner := .metadata.annotations | default dict -}}
      {{- $isOurs = and
        (eq (get $owner "meta.helm.sh/release-name") $.Release.Name)
        (eq (get $owner "meta.helm.sh/release-namespace") $.Release.Namespace) -}}
    {{- end -}}
  {{- end -}}
  {{- if eq .kind "DaemonSet" -}}
    {{- include "machine-preserver.daemonSet" (dict "object" .) -}}
  {{- else if and $isOurs (not (and $hasHooks (eq .kind "Namespace") (eq .metadata.name $.Release.Namespace))) }}
---
{{ toYaml . }}
  {{- end -}}
{{- end }}
{{- /* An earlier revision's hook may have made a DaemonSet. It serves to empty the nodes, and goes with the release. */ -}}
{{- if not (or $isSplit (include "machine-preserver.evidence" . | fromJson).enabled) -}}
  {{- $name := printf "machine-preserver-collector-%s-%s" .Release.Namespace .Values.clusterName | trimSuffix "-" -}}
  {{- with lookup "apps/v1" "DaemonSet" .Values.caseFiles.namespace $name -}}
    {{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
---
{{ set (pick . "apiVersion" "kind" "spec") "metadata" (set (pick .metadata "name" "namespace") "annotations" $hook) | toYaml }}
  {{- end -}}
{{- end }}
