{{- if and .Values.cleanup.enabled (include "machine-preserver.hasHooks" .) -}}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "machine-preserver.metadata" (dict "context" . "suffix" "-cleanup") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-delete
    # A failed Job stays, for its log.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  # A refusal would only be repeated.
  backoffLimit: 0
  template:
    metadata:
      {{- include "machine-preserver.podMetadata" (dict "context" . "component" "cleanup") | nindent 6 }}
    spec:
      {{- include "machine-preserver.podSpec" . | nindent 6 }}
      {{- with .Values.affinity.nodeAffinity }}
      affinity:
        nodeAffinity: {{- toYaml . | nindent 10 }}
      {{- end }}
      restartPolicy: Never
      containers:
      - name: cleanup
        {{- include "machine-preserver.container" . | nindent 8 }}
        args:
        - cleanup
        {{- include "machine-preserver.flags" . | nindent 8 }}
        - --timeout={{ .Values.cleanup.timeout }}
        {{- if .Values.cleanup.destroyMachines }}
        - --yes
        {{- end }}
        - >-
          --advice=Then run `helm uninstall` again. `helm get notes {{ .Release.Name }} --namespace {{ .Release.Namespace }}`
          shows how to run cleanup. To keep the release after all, run:
          helm rollback {{ .Release.Name }} {{ .Release.Revision }} --namespace {{ .Release.Namespace }}
{{- end }}
