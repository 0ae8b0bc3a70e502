apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "scaleguard.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  {{- if semverCompare ">=1.27.0-0" .Capabilities.KubeVersion.Version }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  {{- end }}
  selector:
    matchLabels:
      {{- include "scaleguard.selector" . | nindent 6 }}
