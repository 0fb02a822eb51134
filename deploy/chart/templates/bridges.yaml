{{- $secret := required "set `secret` to the name of the Secret with the database's URL and the keys" .Values.secret -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "gangway.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "gangway.selector" . | nindent 6 }}
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  template:
    metadata:
      labels: {{- include "gangway.labels" . | nindent 8 }}
      annotations:
        # A bridge reads its configuration once, so a change must replace it.
        checksum/configuration: {{ include (print .Template.BasePath "/configuration.yaml") . | sha256sum }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ .Release.Name }}
      # A Service called gangway would set GANGWAY_PORT and its like.
      enableServiceLinks: false
      imagePullSecrets:
        {{- range .Values.imagePullSecrets }}
        - name: {{ quote . }}
        {{- else }} []
        {{- end }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "gangway.selector" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: bridge
          image: {{ include "gangway.image" . | quote }}
          imagePullPolicy: IfNotPresent
          ports:
            - name: api
              containerPort: 7420
            - name: bridges
              containerPort: 7421
          envFrom:
            - secretRef:
                name: {{ quote $secret }}
          env:
            {{- /* Named one by one, so that no pod starts without them and makes a store or a key of its own. */}}
            {{- range list "GANGWAY_DATABASE" "GANGWAY_SECRET_KEY" "GANGWAY_API_KEY" }}
            - name: {{ . }}
              valueFrom:
                secretKeyRef:
                  name: {{ quote $secret }}
                  key: {{ . }}
            {{- end }}
            - name: GANGWAY_CLUSTER_LISTEN
              value: 0.0.0.0:7421
            - name: GANGWAY_CLUSTER_ADDRESS
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
            {{- range $name, $value := .Values.env }}
            - name: {{ quote $name }}
              value: {{ replace "$" "$$" $value | toJson }}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: api}
            periodSeconds: 1
            # With many sandboxes, the first comparison with the store takes a while.
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: api}
            periodSeconds: 5
            timeoutSeconds: 5
            # As long as a request waits for a database that is away.
            failureThreshold: 6
          livenessProbe:
            httpGet: {path: /healthz, port: api}
            timeoutSeconds: 5
          lifecycle:
            # Requests keep coming until the Service has heard that the pod is going.
            preStop:
              sleep:
                seconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: configuration, mountPath: /etc/gangway, readOnly: true}
            - {name: data, mountPath: /var/lib/gangway}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: configuration
          configMap:
            name: {{ .Release.Name }}
            items:
              - {key: gangway.toml, path: gangway.toml}
              {{- range $path, $_ := .Values.files }}
              - {key: {{ sha1sum $path | quote }}, path: {{ toJson $path }}}
              {{- end }}
        # It holds nothing that must last.
        - name: data
          emptyDir: {}
        - name: scratch
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "gangway.labels" . | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "gangway.selector" . | nindent 4 }}
  ports:
    - name: api
      port: {{ .Values.service.port }}
      targetPort: api
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "gangway.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "gangway.selector" . | nindent 6 }}
