{{- if include "scaleguard.probes" . -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "scaleguard.clusterMetadata" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
  matchConditions:
    - name: from-scaleguard
      expression: request.userInfo.username == '{{ include "scaleguard.username" . }}'
  validations:
    - expression: has(request.dryRun) && request.dryRun
      message: scaleguard may create pods only as dry runs
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "scaleguard.clusterMetadata" . | nindent 2 }}
spec:
  policyName: {{ include "scaleguard.name" . }}
  validationActions: [Deny]
{{- end }}
