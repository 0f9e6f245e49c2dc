{{/* Gardener's resource manager can give us a Role in no other namespace of a shoot. */}}
{{- define "machine-preserver.caseNamespace" -}}
{{- ternary "kube-system" .Values.caseFiles.namespace .Values.gardener.enabled -}}
{{- end -}}

{{/* The flags that say which installation this is. `manifests` takes them too. */}}
{{- define "machine-preserver.placeFlags" -}}
- --provider={{ .Values.provider }}
- --namespace={{ .Release.Namespace }}
{{- with .Values.clusterName }}
- --cluster-name={{ . }}
{{- end }}
- --case-namespace={{ include "machine-preserver.caseNamespace" . }}
{{- end -}}

{{- define "machine-preserver.targetDirectory" -}}
{{- if .Values.gardener.enabled -}}
{{ (.Files.Get "base/gardener.yaml" | fromYaml).mountPath }}
{{- else if .Values.target.kubeconfigSecret -}}
/var/run/secrets/target
{{- end -}}
{{- end -}}

{{/* The flags of both `run` and `cleanup`. */}}
{{- define "machine-preserver.flags" -}}
{{ include "machine-preserver.placeFlags" . }}
{{- with .Values.poolLabel }}
- --pool-label={{ . }}
{{- end }}
{{- $mcm := .Values.mcmPreservation }}
{{- if ne (toString $mcm) "auto" }}
- --mcm-preservation={{ if kindIs "bool" $mcm }}{{ ternary "on" "off" $mcm }}{{ else }}{{ $mcm }}{{ end }}
{{- end }}
{{- with .Values.nodeLabelSelector }}
- {{ printf "--node-selector=%s" . | quote }}
{{- end }}
{{- with include "machine-preserver.targetDirectory" . }}
- --target-kubeconfig={{ . }}/kubeconfig
{{- end }}
- --case-retention={{ .Values.caseFiles.retention }}
- --case-limit={{ int .Values.caseFiles.limit }}
- --log-level={{ .Values.logLevel }}
{{- end -}}

{{/* Takes the context and the component. */}}
{{- define "machine-preserver.podMetadata" -}}
{{- $ := .context -}}
{{- $labels := include "machine-preserver.podSelector" $ | fromYaml -}}
{{- $_ := set $labels "app.kubernetes.io/component" .component -}}
{{- if $.Values.gardener.enabled -}}
  {{- $labels = merge $labels ($.Files.Get "base/gardener.yaml" | fromYaml).podLabels -}}
{{- end -}}
labels: {{- merge $labels $.Values.podLabels | toYaml | nindent 2 }}
{{- with $.Values.podAnnotations }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{- define "machine-preserver.genericKubeconfigSecret" -}}
{{- $name := .Values.gardener.genericKubeconfigSecret -}}
{{- if not $name -}}
  {{- $cluster := lookup "extensions.gardener.cloud/v1alpha1" "Cluster" "" .Release.Namespace -}}
  {{- $name = dig "metadata" "annotations" "generic-token-kubeconfig.secret.gardener.cloud/name" "" $cluster -}}
{{- end -}}
{{- required (printf "set gardener.genericKubeconfigSecret to the annotation generic-token-kubeconfig.secret.gardener.cloud/name of the Cluster %s, which could not be read" .Release.Namespace) $name -}}
{{- end -}}

{{/* What the controller's pods and the hook's share. */}}
{{- define "machine-preserver.podSpec" -}}
{{- $base := (.Files.Get "base/deployment.yaml" | fromYaml).spec.template.spec -}}
{{- $preset := ternary (.Files.Get "base/gardener.yaml" | fromYaml) dict .Values.gardener.enabled -}}
{{ omit $base "containers" "securityContext" | toYaml }}
{{- with .Values.priorityClassName | default $preset.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- range $key, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" }}
{{- with $value }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- with .Values.podSecurityContext }}
securityContext: {{- toYaml . | nindent 2 }}
{{- end }}
{{- if .Values.gardener.enabled }}
volumes:
- name: target
  projected:
    sources:
    - secret:
        name: {{ include "machine-preserver.genericKubeconfigSecret" . | quote }}
        items: [{key: kubeconfig, path: kubeconfig}]
    - secret:
        name: {{ include "machine-preserver.name" . }}-shoot-access
        items: [{key: token, path: token}]
{{- else if .Values.target.kubeconfigSecret }}
volumes:
- name: target
  secret:
    secretName: {{ .Values.target.kubeconfigSecret | quote }}
    items: [{key: {{ .Values.target.kubeconfigKey | quote }}, path: kubeconfig}]
{{- end }}
{{- end -}}

{{- define "machine-preserver.image" -}}
{{- $image := .Values.image -}}
{{- $version := ternary (printf ":%s" ($image.tag | default .Chart.AppVersion)) (printf "@%s" $image.digest) (empty $image.digest) -}}
{{- print $image.repository $version -}}
{{- end -}}

{{/* What the controller's container and the hook's share. */}}
{{- define "machine-preserver.container" -}}
{{- $base := first (.Files.Get "base/deployment.yaml" | fromYaml).spec.template.spec.containers -}}
image: {{ include "machine-preserver.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{ omit $base "name" "image" "resources" "ports" "readinessProbe" "livenessProbe" | toYaml }}
{{- with .Values.resources }}
resources: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with include "machine-preserver.targetDirectory" . }}
volumeMounts:
- {name: target, mountPath: {{ . }}, readOnly: true}
{{- end }}
{{- end -}}
