{{- if not .Values.etcd.servers -}}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: sluice-data
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "sluice.labels" . | nindent 4 }}
  annotations:
    # It has the only copy of the queues.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.persistence.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ .Values.persistence.size }}
{{- end }}
