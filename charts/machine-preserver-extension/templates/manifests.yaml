{{- /* What `machine-preserver manifests --shared --rbac` prints. gardenlet renders only templates, so the CRD is here too. */ -}}
{{- range print (.Files.Get "generated/crd.yaml") (.Files.Get "generated/manifests.yaml") | splitList "\n---\n" | rest -}}
  {{- /* As JSON, so that a name such as 123 stays a string. */ -}}
  {{- $object := fromYaml . | toJson | replace "placeholder-namespace" $.Release.Namespace | fromJson -}}
  {{- /* gardenlet uninstalls an extension that no Shoot uses. Operators' policies, and the guard's clock, must outlast that. */ -}}
  {{- if dig "annotations" "kustomize.toolkit.fluxcd.io/prune" "" $object.metadata -}}
    {{- $_ := set $object.metadata "annotations" (dict "resources.gardener.cloud/keep-object" "true" "helm.sh/resource-policy" "keep") -}}
  {{- end }}
---
{{ toYaml $object }}
{{- end }}
