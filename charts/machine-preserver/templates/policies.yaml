{{- $names := dict }}
{{- range .Values.policies }}
{{- /* An API server may drop an unknown field with no more than a warning. */ -}}
{{- $crd := $.Files.Get "crds/preservationpolicies.yaml" | fromYaml }}
{{- $fields := (first $crd.spec.versions).schema.openAPIV3Schema.properties.spec.properties }}
{{- $name := .name }}
{{- range keys (omit . "name") }}
  {{- if not (hasKey $fields .) }}
    {{- fail (printf "the policy %s has no field %s. Its fields are %s" $name . (keys $fields | sortAlpha | join ", ")) }}
  {{- end }}
{{- end }}
{{- /* Server-side apply refuses to leave a spec empty, halfway through an upgrade. */ -}}
{{- if not (omit . "name") }}
  {{- fail (printf "the policy %s sets nothing: give it a field, or remove it" .name) }}
{{- end }}
{{- if hasKey $names .name }}
  {{- fail (printf "policies has two entries with the name %s" .name) }}
{{- end }}
{{- $_ := set $names .name true }}
---
apiVersion: machine-preserver.io/v1alpha1
kind: PreservationPolicy
metadata:
  {{- $metadata := include "machine-preserver.metadata" (dict "context" $) | fromYaml }}
  {{- set $metadata "name" .name | toYaml | nindent 2 }}
spec: {{- omit . "name" | toYaml | nindent 2 }}
{{- end }}
