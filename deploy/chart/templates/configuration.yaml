apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "gangway.labels" . | nindent 4 }}
data:
  gangway.toml: {{ include "gangway.config" . | toJson }}
  {{- /* A key cannot be a path, so the volume gives each its name. */}}
  {{- range $path, $text := .Values.files }}
  {{ sha1sum $path | quote }}: {{ toJson $text }}
  {{- end }}
