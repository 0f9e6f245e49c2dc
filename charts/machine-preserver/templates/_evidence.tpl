{{/* The values for evidence, as JSON. `helm upgrade --reuse-values` from an older release has none of them. */}}
{{- define "machine-preserver.evidence" -}}
{{- $written := .Values.evidence | default dict -}}
{{- $store := $written.store | default dict -}}
{{- $evidence := dict
  "enabled" (ne (toString $written.enabled) "false")
  "keepLogs" (ne (toString .Values.caseFiles.keepLogs) "false")
  "kubeletDir" ($written.kubeletDir | default "/var/lib/kubelet")
  "steps" ($written.steps | default list | uniq)
  "url" ($store.url | default "" | trim)
  "credentialsSecret" ($store.credentialsSecret | default "")
  "volumes" ($store.volumes | default false)
-}}
{{- if and (not $evidence.enabled) (or $evidence.url $evidence.steps) -}}
  {{- fail "evidence.store and evidence.steps do not go with evidence.enabled=false" -}}
{{- end -}}
{{- if and (not $evidence.url) (or $evidence.credentialsSecret $evidence.volumes) -}}
  {{- fail "evidence.store.url is missing" -}}
{{- end -}}
{{- toJson $evidence -}}
{{- end -}}

{{/* The flags for evidence that both `run` and `manifests` take. */}}
{{- define "machine-preserver.evidenceFlags" -}}
{{- $evidence := include "machine-preserver.evidence" . | fromJson -}}
{{- if not $evidence.enabled }}
- --evidence=false
{{- end }}
{{- if not $evidence.keepLogs }}
- --keep-logs=false
{{- end }}
{{- range $evidence.steps }}
- --step={{ . }}
{{- end }}
{{- end -}}

{{/*
Takes the collector's DaemonSet. `helm --wait` waits for every pod of a release's DaemonSet, and a pod on a
dead node is never ready. It waits for no hook's, so where helm itself installs, the DaemonSet is a hook: one that
creates it if it is missing or has changed, and one that removes it after an uninstall.
*/}}
{{- define "machine-preserver.daemonSet" -}}
{{- $set := .object -}}
{{- $hooks := list dict -}}
{{- if include "machine-preserver.hasHooks" . -}}
  {{- $digest := toJson $set | sha256sum -}}
  {{- $_ := set $set.metadata.annotations "machine-preserver.io/digest" $digest -}}
  {{- $stored := lookup $set.apiVersion $set.kind $set.metadata.namespace $set.metadata.name -}}
  {{- $isCurrent := eq $digest (dig "metadata" "annotations" "machine-preserver.io/digest" "" $stored) -}}
  {{- $hooks = list
    (dict "helm.sh/hook" (ternary "post-rollback" "post-install,post-upgrade,post-rollback" $isCurrent))
    (dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded")
  -}}
{{- end -}}
{{- range $hooks }}
---
{{ mergeOverwrite (deepCopy $set) (dict "metadata" (dict "annotations" .)) | toYaml }}
{{- end -}}
{{- end -}}
