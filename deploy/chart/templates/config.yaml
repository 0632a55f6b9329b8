apiVersion: v1
kind: ConfigMap
metadata:
  name: sluice-config
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "sluice.labels" . | nindent 4 }}
data:
  config.yaml: |
    {{- include "sluice.config" . | nindent 4 }}
