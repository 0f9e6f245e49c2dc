{{/*
What `machine-preserver manifests --rbac` prints, as a JSON map from each object's key to the object. Takes the context,
the sides (control, target) and the namespace of the service account.
*/}}
{{- define "machine-preserver.manifests" -}}
{{- $ := .context -}}
{{- $documents := $.Files.Get "generated/objects.yaml" | splitList "\n---\n" -}}
{{- $usual := get (first $documents | fromYaml).usualSubjects $.Values.provider -}}
{{- $subject := $.Values.managerSubject | default ($usual | replace "placeholder-namespace" $.Release.Namespace) -}}
{{- $isAccount := regexMatch "^system:serviceaccount:[^:]+:[^:]+$" $subject -}}
{{- $manager := ternary (splitList ":" $subject) (list "" "" "" "") $isAccount -}}
{{- $account := .account -}}
{{- $objects := dict -}}
{{- $cases := include "machine-preserver.caseNamespace" $ -}}
{{- $prefix := printf "%s.%s" (printf "machine-preserver-%s" $.Values.clusterName | trimSuffix "-") $.Release.Namespace -}}
{{- $evidence := include "machine-preserver.evidence" $ | fromJson -}}
{{- /* The objects of these components come once for each item of their list, or not at all. */ -}}
{{- $copies := dict
  "collector" (ternary (list "") list $evidence.enabled)
  "keep-logs" (ternary (list "") list (and $evidence.enabled $evidence.keepLogs))
  "step" $evidence.steps
  "step-keeper" $evidence.steps
  "removal" (ternary (list "") list $.Values.cleanup.enabled)
-}}
{{- range .sides -}}
  {{- $side := ternary "target-kube-system" . (and (eq . "target") (eq $cases "kube-system")) -}}
  {{- $templates := list -}}
  {{- range rest $documents -}}
    {{- $template := fromYaml . -}}
    {{- if has (printf "%s/%s" $.Values.provider $side) $template.usedBy -}}
      {{- $component := get $template.metadata.labels "app.kubernetes.io/component" -}}
      {{- range ternary (get $copies $component) (list "") (hasKey $copies $component) -}}
        {{- $templates = append $templates (omit $template "usedBy" | toJson | replace "placeholder-step" . | fromJson) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- range $template := $templates -}}
    {{- /* As JSON, so that a name such as 123 stays a string. */ -}}
    {{- $object := toJson $template
      | replace "system:serviceaccount:placeholder-home:placeholder-manager" $subject
      | replace "placeholder-home" (index $manager 2)
      | replace "placeholder-manager" (index $manager 3)
      | replace "placeholder-prefix" $prefix
      | replace "placeholder-namespace" $.Release.Namespace
      | replace "placeholder-cluster" $.Values.clusterName
      | replace "placeholder-account" $account
      | replace "placeholder-cases" $cases
      | replace "placeholder-image" (include "machine-preserver.image" $)
      | replace "/placeholder-kubelet" (trimSuffix "/" $evidence.kubeletDir)
      | fromJson -}}
    {{- if eq $object.kind "DaemonSet" -}}
      {{- $pod := $object.spec.template.spec -}}
      {{- $_ := set (first $pod.containers) "imagePullPolicy" $.Values.image.pullPolicy -}}
      {{- with $.Values.imagePullSecrets }}{{ $_ := set $pod "imagePullSecrets" . }}{{ end -}}
    {{- else if and (eq $object.kind "Namespace") (not $evidence.enabled) -}}
      {{- $_ := unset $object.metadata.labels "pod-security.kubernetes.io/enforce" -}}
    {{- end -}}
    {{- $key := printf "%s/%s/%s" $object.kind (get $object.metadata "namespace") $object.metadata.name -}}
    {{- if and (hasKey $objects $key) (eq $object.kind "Role") -}}
      {{- /* Two placeholders stand for the same namespace. */ -}}
      {{- $_ := set $object "rules" (concat (get $objects $key).rules $object.rules) -}}
    {{- end -}}
    {{- /* The controller looks up only a subject that is a service account. */ -}}
    {{- if or $isAccount (ne (get $template.metadata "namespace") "placeholder-home") -}}
      {{- $_ := set $objects $key $object -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- /* `manifests` prints these roles unbound. Each is known by the end of its name. */ -}}
{{- $plugin := $.Values.plugin -}}
{{- $collectors := concat (default list $plugin.collectors) (default list $plugin.volumeReaders) | uniq -}}
{{- $holders := dict
  "user" (concat $plugin.users $collectors | uniq)
  "collector" $collectors
  "volumes" $plugin.volumeReaders
  "node-logs" $plugin.nodeLogReaders
  "operator" $plugin.operators
-}}
{{- range $key, $role := deepCopy $objects -}}
  {{- $subjects := get $holders (splitList "." $key | last) -}}
  {{- if and $subjects (hasSuffix "Role" $role.kind) -}}
    {{- $_ := set $objects (printf "%s/binding" $key) (dict
      "apiVersion" $role.apiVersion
      "kind" (printf "%sBinding" $role.kind)
      "metadata" $role.metadata
      "roleRef" (dict "apiGroup" "rbac.authorization.k8s.io" "kind" $role.kind "name" $role.metadata.name)
      "subjects" $subjects
    ) -}}
  {{- end -}}
{{- end -}}
{{- toJson $objects -}}
{{- end -}}

{{/* Not empty for an object that must outlast the release. src/guard/removal.rs says which, and why. */}}
{{- define "machine-preserver.outlasts" -}}
{{- $isKept := dig "annotations" "kustomize.toolkit.fluxcd.io/prune" "" .metadata -}}
{{- if and $isKept (ne (get .metadata.labels "app.kubernetes.io/component") "removal") }}true{{ end -}}
{{- end -}}

{{/* Not empty where helm itself installs, and so runs hooks when they are due. Under `helm template` nothing does. */}}
{{- define "machine-preserver.hasHooks" -}}
{{- if lookup "v1" "Namespace" "" "kube-system" }}true{{ end -}}
{{- end -}}
