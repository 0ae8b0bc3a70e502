apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "scaleguard.metadata" . | nindent 2 }}
data:
  config.yaml: |
    {{- include "scaleguard.config" . | nindent 4 }}
