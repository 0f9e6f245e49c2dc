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
{{- range .sides -}}
  {{- $side := ternary "target-kube-system" . (and (eq . "target") (eq $cases "kube-system")) -}}
  {{- $templates := list -}}
  {{- range rest $documents -}}
    {{- $template := fromYaml . -}}
    {{- if has (printf "%s/%s" $.Values.provider $side) $template.usedBy -}}
      {{- $templates = append $templates (omit $template "usedBy") -}}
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
      | fromJson -}}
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
{{- $controller := dict "kind" "ServiceAccount" "name" "machine-preserver" "namespace" $account -}}
{{- $holders := dict
  "user" (concat $plugin.users (default list $plugin.collectors) | uniq)
  "collector" $plugin.collectors
  "node-logs" $plugin.nodeLogReaders
  "operator" $plugin.operators
  "keep-logs" (ternary (list $controller) list (eq (toString $.Values.caseFiles.keepLogs) "true"))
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

{{/*
Not empty for an object that must outlast the release: the namespace of the case files, and the policy and binding
without which an API server's view of the guard's clock freezes until it restarts.
*/}}
{{- define "machine-preserver.outlasts" -}}
{{- if or (eq .kind "Namespace") (eq (get .metadata.labels "app.kubernetes.io/component") "clock") }}true{{ end -}}
{{- end -}}
