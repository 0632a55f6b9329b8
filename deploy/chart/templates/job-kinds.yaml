{{- with (include "sluice.config" . | fromYaml).jobKinds }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sluice-job-kinds
  labels:
    {{- include "sluice.labels" $ | nindent 4 }}
rules:
  {{- range . }}
  {{- $group := required "each of config.jobKinds needs an apiVersion" .apiVersion | splitList "/" | first }}
  - apiGroups: [{{ quote $group }}]
    resources: [{{ required "each of config.jobKinds needs a resource" .resource | quote }}]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [{{ quote $group }}]
    resources: [{{ print .resource "/status" | quote }}]
    verbs: [patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sluice-job-kinds
  labels:
    {{- include "sluice.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sluice-job-kinds}
subjects:
  - {kind: ServiceAccount, name: sluice, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
