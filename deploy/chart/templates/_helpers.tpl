{{- define "gangway.selector" -}}
app.kubernetes.io/name: gangway
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "gangway.labels" -}}
{{ include "gangway.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "gangway.image" -}}
{{ required "set `image` to the bridge's image" .Values.image }}
{{- end }}

{{- define "gangway.sandboxNamespace" -}}
{{- $namespace := .Values.sandboxes.namespace | default (printf "%s-sandboxes" .Release.Namespace) }}
{{- if eq $namespace .Release.Namespace }}
{{- fail "`sandboxes.namespace` must not be the release's, whose secrets a pod there could mount" }}
{{- end }}
{{- $namespace }}
{{- end }}

{{/* The operator's gangway.toml, with what the other values decide. */}}
{{- define "gangway.config" -}}
{{- $given := fromToml .Values.config }}
{{- with $given.Error }}{{ fail (printf "`config` is not TOML: %s" .) }}{{ end }}
{{- if not .Values.sandboxes.nodesLimitPids }}
{{- fail "give the nodes' kubelets a podPidsLimit, and then set `sandboxes.nodesLimitPids` to true" }}
{{- end }}
{{- $kubernetes := dict
  "namespace" (include "gangway.sandboxNamespace" .)
  "runner_image" (include "gangway.image" .)
  "image_pull_secrets" .Values.imagePullSecrets }}
{{- $sandbox := dict "backend" "kubernetes" "allow_unenforced" (list "pids") "kubernetes" $kubernetes }}
{{- $agent := dict "image" (required "set `sandboxes.image` to the sandbox image" .Values.sandboxes.image) }}
{{- mergeOverwrite $given (dict "sandbox" $sandbox "agent" $agent) | toToml }}
{{- end }}
