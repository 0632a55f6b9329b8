apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "sluice.configMapName" . }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include (ternary "sluice.kueueLabels" "sluice.labels" .Values.kueueNames) . | nindent 4 }}
data:
  {{ include "sluice.configKey" . }}: |
    {{- include "sluice.config" . | nindent 4 }}
