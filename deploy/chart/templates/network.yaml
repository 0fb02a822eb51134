{{- if .Values.networkPolicy.enabled -}}
{{- $isDirect := eq (fromToml .Values.config | dig "sandbox" "network" "filtered") "direct" -}}
# A second wall: each sandbox also closes its own network.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}
  namespace: {{ include "gangway.sandboxNamespace" . }}
  labels: {{- include "gangway.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: gangway-sandbox
  policyTypes: [Ingress{{ if not $isDirect }}, Egress{{ end }}]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ .Release.Namespace }}
          podSelector:
            matchLabels: {{- include "gangway.selector" . | nindent 14 }}
      ports:
        - port: link
---
# What leaves a bridge is for its egress policy to judge.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "gangway.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "gangway.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from: {{ toJson .Values.networkPolicy.apiFrom }}
      ports:
        - port: api
    - from:
        - podSelector:
            matchLabels: {{- include "gangway.selector" . | nindent 14 }}
      ports:
        - port: bridges
{{- end }}
