{{- if .Values.webhooks.enabled -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "scaleguard.webhookMetadata" . | nindent 2 }}
webhooks:
  - name: repair.scaleguard.svc
    {{- include "scaleguard.webhook" (list . "/mutate") | nindent 4 }}
    rules:
      # The API server converts writes in other versions to v2.
      - apiGroups: [autoscaling]
        apiVersions: [v2]
        operations: [CREATE, UPDATE]
        resources: [horizontalpodautoscalers]
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [deployments, statefulsets]
  {{- if include "scaleguard.repairsRequests" . }}
  # No matchConditions: a webhook that was skipped is not called again after a later one injects a sidecar.
  - name: repair-pods.scaleguard.svc
    {{- include "scaleguard.webhook" (list . "/mutate") | nindent 4 }}
    reinvocationPolicy: IfNeeded
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
  {{- end }}
{{- end }}
