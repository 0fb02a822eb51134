{{- /* The right to make pods would otherwise be the right to own the nodes. */ -}}
{{- if .Values.sandboxes.admissionPolicy -}}
{{- $name := printf "%s.%s.gangway" .Release.Name .Release.Namespace -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "gangway.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
  matchConditions:
    - name: made-by-a-bridge
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ .Release.Name }}'
  variables:
    - name: containers
      expression: object.spec.containers + object.spec.?initContainers.orValue([])
  validations:
    - message: a sandbox may share no namespace and no port with its node
      expression: >-
        !object.spec.?hostNetwork.orValue(false) && !object.spec.?hostPID.orValue(false) &&
        !object.spec.?hostIPC.orValue(false) &&
        variables.containers.all(c, c.?ports.orValue([]).all(port, port.?hostPort.orValue(0) == 0))
    - message: a sandbox may mount only claims and empty folders, and so no token, secret or path of its node
      expression: >-
        object.spec.?volumes.orValue([]).all(volume, has(volume.persistentVolumeClaim) || has(volume.emptyDir))
    - message: a sandbox may read no secret
      expression: >-
        variables.containers.all(c, !has(c.envFrom) && c.?env.orValue([]).all(variable, !has(variable.valueFrom)))
    - message: a sandbox may gain no privilege, and no capability but NET_ADMIN for an init container
      expression: >-
        variables.containers.all(c, c.?securityContext.?allowPrivilegeEscalation.orValue(true) == false &&
          !c.?securityContext.?privileged.orValue(false) &&
          c.?securityContext.?capabilities.?add.orValue([]).all(added, added == 'NET_ADMIN')) &&
        object.spec.containers.all(c, size(c.?securityContext.?capabilities.?add.orValue([])) == 0)
    - message: a sandbox may not loosen the runtime's confinement
      expression: >-
        object.spec.?securityContext.?seccompProfile.?type.orValue('') == 'RuntimeDefault' &&
        !has(object.spec.securityContext.appArmorProfile) && !has(object.spec.securityContext.seLinuxOptions) &&
        !has(object.spec.securityContext.sysctls) &&
        variables.containers.all(c, has(c.securityContext) && !has(c.securityContext.seccompProfile) &&
          !has(c.securityContext.appArmorProfile) && !has(c.securityContext.seLinuxOptions) &&
          !has(c.securityContext.procMount))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "gangway.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
