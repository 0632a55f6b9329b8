{{- if or .Values.kueueNames .Values.enablePrometheus }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ ternary "kueue-controller-manager-metrics-service" "sluice-metrics" .Values.kueueNames }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "sluice.metricsServiceLabels" . | nindent 4 }}
spec:
  selector:
    {{- include "sluice.selectorLabels" . | nindent 4 }}
  ports:
  - {name: https, protocol: TCP, port: 8443, targetPort: https}
{{- end }}

{{- if .Values.kueueNames }}
---
# Scrapers that were set up for Kueue are bound to this.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kueue-metrics-reader
  labels:
    {{- include "sluice.kueueLabels" . | nindent 4 }}
rules:
- {nonResourceURLs: [/metrics], verbs: [get]}
{{- end }}

{{- if and .Values.enablePrometheus .Values.metrics.podMonitor.enabled }}
{{- fail "set enablePrometheus or metrics.podMonitor.enabled: both would have every series scraped twice" }}
{{- end }}

{{- if .Values.enablePrometheus }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ ternary "kueue-controller-manager-metrics-monitor" "sluice" .Values.kueueNames }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include (ternary "sluice.kueueLabels" "sluice.labels" .Values.kueueNames) . | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "sluice.metricsServiceLabels" . | nindent 6 }}
  # Like Kueue's, it does not honor labels, so that queries on exported_namespace go on working.
  endpoints:
  - {{- include "sluice.scrape" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: sluice-prometheus
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "sluice.labels" . | nindent 4 }}
rules:
- {apiGroups: [""], resources: [services, endpoints, pods], verbs: [get, list, watch]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sluice-prometheus
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "sluice.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: sluice-prometheus}
subjects:
- {kind: ServiceAccount, name: prometheus-k8s, namespace: {{ .Values.metrics.prometheusNamespace | default "monitoring" | quote }}}
{{- end }}

{{- with .Values.metrics.podMonitor }}
{{- if .enabled }}
---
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
      {{- include "sluice.selectorLabels" $ | nindent 6 }}
  podMetricsEndpoints:
  - interval: {{ .interval }}
    # A LocalQueue's series have a namespace of their own.
    honorLabels: true
    {{- include "sluice.scrape" $ | nindent 4 }}
{{- end }}
{{- end }}

{{- if or .Values.enablePrometheus .Values.metrics.podMonitor.enabled }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: sluice-metrics
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "sluice.labels" . | nindent 4 }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: sluice-metrics
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "sluice.labels" . | nindent 4 }}
  annotations:
    kubernetes.io/service-account.name: sluice-metrics
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sluice-metrics
  labels:
    {{- include "sluice.labels" . | nindent 4 }}
rules:
- {nonResourceURLs: [/metrics], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sluice-metrics
  labels:
    {{- include "sluice.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sluice-metrics}
subjects:
- {kind: ServiceAccount, name: sluice-metrics, namespace: {{ quote .Release.Namespace }}}
{{- end }}
