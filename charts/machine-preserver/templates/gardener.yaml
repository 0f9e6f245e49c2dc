{{- if .Values.gardener.enabled -}}
# Gardener's token requestor puts a token of the shoot's service account here, and renews it.
apiVersion: v1
kind: Secret
metadata:
  {{- $labels := dict "resources.gardener.cloud/purpose" "token-requestor" "resources.gardener.cloud/class" "shoot" }}
  {{- include "machine-preserver.metadata" (dict "context" . "suffix" "-shoot-access" "labels" $labels) | nindent 2 }}
  annotations:
    serviceaccount.resources.gardener.cloud/name: machine-preserver
    serviceaccount.resources.gardener.cloud/namespace: kube-system
---
{{- $documents := list }}
{{- range include "machine-preserver.manifests" (dict "context" . "sides" (list "target") "account" "kube-system") | fromJson }}
  {{- if include "machine-preserver.outlasts" . }}
    {{- $_ := set .metadata "annotations" (dict "resources.gardener.cloud/keep-object" "true") }}
  {{- end }}
  {{- $documents = append $documents (toYaml .) }}
{{- end }}
# The shoot's objects. A ManagedResource takes them only as a Secret, which the controller never reads.
apiVersion: v1
kind: Secret
metadata:
  {{- include "machine-preserver.metadata" (dict "context" . "suffix" "-shoot-objects") | nindent 2 }}
data:
  objects.yaml: {{ join "\n---\n" $documents | b64enc }}
---
# A shoot's deletion waits for every ManagedResource, and deletes only those with the label origin=gardener.
apiVersion: resources.gardener.cloud/v1alpha1
kind: ManagedResource
metadata:
  {{- include "machine-preserver.metadata" (dict "context" . "labels" (dict "origin" "gardener")) | nindent 2 }}
spec:
  secretRefs:
  - name: {{ include "machine-preserver.name" . }}-shoot-objects
{{- if .Capabilities.APIVersions.Has "autoscaling.k8s.io/v1/VerticalPodAutoscaler" }}
---
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
metadata:
  {{- include "machine-preserver.metadata" (dict "context" .) | nindent 2 }}
{{- $spec := (.Files.Get "base/gardener.yaml" | fromYaml).autoscaler }}
{{- $_ := set $spec.targetRef "name" (include "machine-preserver.name" .) }}
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}
{{- end }}
