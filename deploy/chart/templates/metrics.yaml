{{- with .Values.metrics.podMonitor }}
{{- if .enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: sluice
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- merge (include "sluice.labels" $ | fromYaml) (.labels | default dict) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "sluice.serverLabels" $ | nindent 6 }}
  podMetricsEndpoints:
  - port: https
    scheme: https
    interval: {{ .interval }}
    # A LocalQueue's series have a namespace of their own.
    honorLabels: true
    authorization:
      credentials: {name: sluice-metrics, key: token}
    tlsConfig:
      serverName: sluice.{{ $.Release.Namespace }}.svc
      ca:
        configMap: {name: sluice-ca, key: ca.crt}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: sluice-metrics
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "sluice.labels" $ | nindent 4 }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: sluice-metrics
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "sluice.labels" $ | nindent 4 }}
  annotations:
    kubernetes.io/service-account.name: sluice-metrics
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sluice-metrics
  labels:
    {{- include "sluice.labels" $ | nindent 4 }}
rules:
- {nonResourceURLs: [/metrics], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sluice-metrics
  labels:
    {{- include "sluice.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sluice-metrics}
subjects:
- {kind: ServiceAccount, name: sluice-metrics, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
{{- end }}
