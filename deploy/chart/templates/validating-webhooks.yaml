{{- if .Values.webhooks.enabled -}}
{{- $hasMatchConditions := semverCompare ">=1.28.0-0" .Capabilities.KubeVersion.Version -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "scaleguard.webhookMetadata" . | nindent 2 }}
webhooks:
  - name: validate.scaleguard.svc
    {{- include "scaleguard.webhook" (list . "/validate") | nindent 4 }}
    rules:
      - apiGroups: [autoscaling]
        apiVersions: [v2]
        operations: [CREATE, UPDATE]
        resources: [horizontalpodautoscalers]
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [deployments, statefulsets, replicasets, daemonsets]
      - apiGroups: [batch]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [jobs, cronjobs]
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [replicationcontrollers]
    {{- if $hasMatchConditions }}
    matchConditions:
      - name: not-judged-through-its-owner
        expression: |-
          !has(object.metadata.ownerReferences) || !object.metadata.ownerReferences.exists(owner,
            has(owner.controller) && owner.controller && (
              request.kind.kind == 'ReplicaSet' && owner.kind == 'Deployment' && owner.apiVersion.startsWith('apps/') ||
              request.kind.kind == 'Job' && owner.kind == 'CronJob' && owner.apiVersion.startsWith('batch/')))
    {{- end }}
  - name: pods.scaleguard.svc
    {{- include "scaleguard.webhook" (list . "/validate") | nindent 4 }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
    {{- if $hasMatchConditions }}
    matchConditions:
      - name: not-a-probe
        expression: request.userInfo.username != '{{ include "scaleguard.username" . }}'
      # Pods that plainly have their requests never wait for scaleguard. The pattern means "above zero".
      - name: may-lack-requests
        expression: |-
          has(object.spec.resources) || (
            object.spec.containers + (has(object.spec.initContainers)
              ? object.spec.initContainers.filter(c, has(c.restartPolicy) && c.restartPolicy == 'Always') : [])
          ).exists(c, !has(c.resources) || !has(c.resources.requests) || ['cpu', 'memory'].exists(name,
            !(name in c.resources.requests) || !c.resources.requests[name].matches('^[0.]*[1-9]')))
    {{- end }}
  # Never refuses. A dry run stores nothing, so these are remembered for the objects that follow them.
  - name: dry-runs.scaleguard.svc
    {{- include "scaleguard.webhook" (list . "/validate") | nindent 4 }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [limitranges, resourcequotas, persistentvolumeclaims]
      - apiGroups: [policy]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [poddisruptionbudgets]
      - apiGroups: [autoscaling.k8s.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [verticalpodautoscalers]
    {{- if $hasMatchConditions }}
    matchConditions:
      - name: dry-run
        expression: has(request.dryRun) && request.dryRun
    {{- end }}
{{- end }}
