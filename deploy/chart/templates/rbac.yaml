apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "scaleguard.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "scaleguard.clusterMetadata" . | nindent 2 }}
rules:
  # What the rules read.
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, replicasets, daemonsets]
    verbs: [get, list, watch]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [replicationcontrollers, limitranges, resourcequotas, persistentvolumeclaims, namespaces]
    verbs: [get, list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [get, list, watch]
  - apiGroups: [autoscaling.k8s.io]
    resources: [verticalpodautoscalers]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list]
  # The selector of a custom target, without the object itself.
  - apiGroups: ["*"]
    resources: ["*/scale"]
    verbs: [get]
  # To recognise the rollback of a StatefulSet or DaemonSet.
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [list]
  # To trace why pods or the metrics server do not start.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  - apiGroups: [""]
    resources: [services]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, create, patch]
  {{- if include "scaleguard.probes" . }}
  # The probe. A ValidatingAdmissionPolicy confines this to dry runs.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
  {{- end }}
  {{- if include "scaleguard.issuesCertificates" . }}
  # To keep caBundle current.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ include "scaleguard.name" . }}]
    verbs: [get, update]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "scaleguard.clusterMetadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "scaleguard.name" . }}
subjects:
  - kind: ServiceAccount
    namespace: {{ .Release.Namespace | quote }}
    name: {{ include "scaleguard.name" . }}
