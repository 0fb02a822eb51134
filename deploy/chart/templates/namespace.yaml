{{- if .Values.sandboxes.createNamespace -}}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ include "gangway.sandboxNamespace" . }}
  labels:
    {{- include "gangway.labels" . | nindent 4 }}
    # The init container's NET_ADMIN is beyond `baseline`. The admission policy stands in for the rest of that.
    pod-security.kubernetes.io/enforce: privileged
  annotations:
    # It holds every agent's files.
    helm.sh/resource-policy: keep
{{- end }}
