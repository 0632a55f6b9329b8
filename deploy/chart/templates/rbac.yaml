{{/* Generated from hack/rbac by `make manifest`. Do not edit. */ -}}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/name: sluice
  name: sluice
  namespace: {{ quote .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: sluice
  name: sluice
rules:
- apiGroups:
  - apiregistration.k8s.io
  resourceNames:
  - v1beta2.kueue.x-k8s.io
  - v1beta1.kueue.x-k8s.io
  - v1beta2.visibility.kueue.x-k8s.io
  - v1beta1.visibility.kueue.x-k8s.io
  - v1.quota.openshift.io
  - v1alpha1.sluice.dev
  resources:
  - apiservices
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - admissionregistration.k8s.io
  resourceNames:
  - sluice
  resources:
  - mutatingwebhookconfigurations
  - validatingwebhookconfigurations
  verbs:
  - get
  - list
  - watch
  - create
  - patch
- apiGroups:
  - apiextensions.k8s.io
  resources:
  - customresourcedefinitions
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resourceNames:
  - extension-apiserver-authentication
  resources:
  - configmaps
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - authentication.k8s.io
  resources:
  - tokenreviews
  verbs:
  - create
- apiGroups:
  - authorization.k8s.io
  resources:
  - subjectaccessreviews
  verbs:
  - create
- apiGroups:
  - admissionregistration.k8s.io
  resources:
  - mutatingadmissionpolicies
  - mutatingadmissionpolicybindings
  - mutatingwebhookconfigurations
  - validatingadmissionpolicies
  - validatingadmissionpolicybindings
  - validatingwebhookconfigurations
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - services
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - limitranges
  verbs:
  - list
  - watch
- apiGroups:
  - node.k8s.io
  resources:
  - runtimeclasses
  verbs:
  - list
  - watch
- apiGroups:
  - scheduling.k8s.io
  resources:
  - priorityclasses
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - nodes
  - persistentvolumes
  verbs:
  - list
  - watch
- apiGroups:
  - storage.k8s.io
  resources:
  - csidrivers
  - csinodes
  - storageclasses
  - volumeattachments
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - get
  - create
  - update
- apiGroups:
  - ""
  resources:
  - persistentvolumeclaims
  - resourcequotas
  - services
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - resourcequotas/status
  verbs:
  - update
  - patch
- apiGroups:
  - apiextensions.k8s.io
  resourceNames:
  - provisioningrequests.autoscaling.x-k8s.io
  resources:
  - customresourcedefinitions
  verbs:
  - get
  - create
  - patch
- apiGroups:
  - autoscaling.x-k8s.io
  resources:
  - provisioningrequests
  verbs:
  - get
  - list
  - watch
  - create
  - delete
- apiGroups:
  - ""
  resources:
  - podtemplates
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - get
  - list
  - watch
  - patch
  - delete
- apiGroups:
  - batch
  resources:
  - jobs/status
  verbs:
  - patch
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - get
  - list
  - watch
  - patch
  - delete
- apiGroups:
  - ""
  resources:
  - pods/status
  verbs:
  - patch
- apiGroups:
  - apps
  resources:
  - deployments
  - replicasets
  - statefulsets
  verbs:
  - get
- apiGroups:
  - leaderworkerset.x-k8s.io
  resources:
  - leaderworkersets
  verbs:
  - get
- apiGroups:
  - trainer.kubeflow.org
  resources:
  - clustertrainingruntimes
  - trainingruntimes
  verbs:
  - list
  - watch
- apiGroups:
  - jobset.x-k8s.io
  resources:
  - jobsets
  verbs:
  - get
  - list
  - watch
  - patch
  - delete
- apiGroups:
  - jobset.x-k8s.io
  resources:
  - jobsets/status
  verbs:
  - patch
- apiGroups:
  - kubeflow.org
  resources:
  - jaxjobs
  - mpijobs
  - paddlejobs
  - pytorchjobs
  - tfjobs
  - xgboostjobs
  verbs:
  - get
  - list
  - watch
  - patch
  - delete
- apiGroups:
  - kubeflow.org
  resources:
  - jaxjobs/status
  - mpijobs/status
  - paddlejobs/status
  - pytorchjobs/status
  - tfjobs/status
  - xgboostjobs/status
  verbs:
  - patch
- apiGroups:
  - ray.io
  resources:
  - rayclusters
  - rayjobs
  - rayservices
  verbs:
  - get
  - list
  - watch
  - patch
  - delete
- apiGroups:
  - ray.io
  resources:
  - rayclusters/status
  - rayjobs/status
  - rayservices/status
  verbs:
  - patch
- apiGroups:
  - sparkoperator.k8s.io
  resources:
  - sparkapplications
  verbs:
  - get
  - list
  - watch
  - patch
  - delete
- apiGroups:
  - sparkoperator.k8s.io
  resources:
  - sparkapplications/status
  verbs:
  - patch
- apiGroups:
  - trainer.kubeflow.org
  resources:
  - trainjobs
  verbs:
  - get
  - list
  - watch
  - patch
  - delete
- apiGroups:
  - trainer.kubeflow.org
  resources:
  - trainjobs/status
  verbs:
  - patch
- apiGroups:
  - workload.codeflare.dev
  resources:
  - appwrappers
  verbs:
  - get
  - list
  - watch
  - patch
  - delete
- apiGroups:
  - workload.codeflare.dev
  resources:
  - appwrappers/status
  verbs:
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: sluice
  name: sluice
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: sluice
subjects:
- kind: ServiceAccount
  name: sluice
  namespace: {{ quote .Release.Namespace }}
{{- if .Values.quotas.countAnyKind }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: sluice
  name: sluice-count
rules:
- apiGroups:
  - '*'
  resources:
  - '*'
  verbs:
  - list
  - watch
{{- end }}
{{- if .Values.quotas.countAnyKind }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: sluice
  name: sluice-count
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: sluice-count
subjects:
- kind: ServiceAccount
  name: sluice
  namespace: {{ quote .Release.Namespace }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: sluice
  name: sluice
  namespace: {{ quote .Release.Namespace }}
rules:
- apiGroups:
  - ""
  resourceNames:
  - sluice
  resources:
  - services
  - endpoints
  verbs:
  - list
  - watch
  - create
  - patch
- apiGroups:
  - discovery.k8s.io
  resourceNames:
  - sluice
  resources:
  - endpointslices
  verbs:
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - ""
  resourceNames:
  - sluice-ca
  resources:
  - configmaps
  verbs:
  - get
  - list
  - watch
  - create
  - patch
- apiGroups:
  - ""
  resourceNames:
  - sluice-migration
  resources:
  - configmaps
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - list
  - watch
- apiGroups:
  - apps
  resourceNames:
  - sluice-cluster-autoscaler
  resources:
  - deployments
  verbs:
  - list
  - watch
  - delete
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
  - create
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: sluice
  name: sluice
  namespace: {{ quote .Release.Namespace }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: sluice
subjects:
- kind: ServiceAccount
  name: sluice
  namespace: {{ quote .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: sluice
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
  name: sluice-view
rules:
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - localqueues
  - localqueues/status
  - workloads
  - workloads/status
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - visibility.kueue.x-k8s.io
  resources:
  - localqueues/pendingworkloads
  verbs:
  - get
- apiGroups:
  - quota.openshift.io
  resources:
  - appliedclusterresourcequotas
  verbs:
  - get
  - list
- apiGroups:
  - sluice.dev
  resources:
  - explanations
  verbs:
  - get
- apiGroups:
  - sluice.dev
  resources:
  - placements
  - placements/status
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: sluice
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
  name: sluice-edit
rules:
- apiGroups:
  - sluice.dev
  resources:
  - trials
  verbs:
  - create
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: sluice
  name: sluice-member
rules:
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - workloads
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
  - deletecollection
  - act-as-member
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - workloads/status
  verbs:
  - get
  - update
  - patch
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - localqueues
  - localqueues/status
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - visibility.kueue.x-k8s.io
  resources:
  - localqueues/pendingworkloads
  verbs:
  - get
- apiGroups:
  - sluice.dev
  resources:
  - explanations
  verbs:
  - get
- apiGroups:
  - sluice.dev
  resources:
  - placements
  - placements/status
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - sluice.dev
  resources:
  - trials
  verbs:
  - create
- apiGroups:
  - quota.openshift.io
  resources:
  - appliedclusterresourcequotas
  verbs:
  - get
  - list
- apiGroups:
  - ""
  resources:
  - events
  - resourcequotas
  - resourcequotas/status
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: sluice
  name: sluice-queue-reader
rules:
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - admissionchecks
  - admissionchecks/status
  - clusterqueues
  - clusterqueues/status
  - cohorts
  - cohorts/status
  - resourceflavors
  - workloadpriorityclasses
  verbs:
  - get
  - list
  - watch
---
apiVersion: v1
kind: ServiceAccount
metadata:
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
  labels:
    app.kubernetes.io/name: sluice
  name: sluice-uninstall
  namespace: {{ quote .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
  labels:
    app.kubernetes.io/name: sluice
  name: sluice-uninstall
rules:
- apiGroups:
  - rbac.authorization.k8s.io
  resourceNames:
  - sluice-node-groups
  resources:
  - clusterrolebindings
  verbs:
  - get
  - delete
- apiGroups:
  - rbac.authorization.k8s.io
  resourceNames:
  - sluice-node-groups
  resources:
  - clusterroles
  verbs:
  - get
  - delete
- apiGroups:
  - rbac.authorization.k8s.io
  resourceNames:
  - sluice-job-kinds
  resources:
  - clusterrolebindings
  verbs:
  - get
  - delete
- apiGroups:
  - rbac.authorization.k8s.io
  resourceNames:
  - sluice-job-kinds
  resources:
  - clusterroles
  verbs:
  - get
  - delete
- apiGroups:
  - rbac.authorization.k8s.io
  resourceNames:
  - sluice-cluster-autoscaler
  resources:
  - clusterrolebindings
  verbs:
  - get
  - delete
- apiGroups:
  - rbac.authorization.k8s.io
  resourceNames:
  - sluice-cluster-autoscaler
  - sluice-queue-reader
  - sluice-member
  - sluice-edit
  - sluice-view
  resources:
  - clusterroles
  verbs:
  - get
  - delete
- apiGroups:
  - rbac.authorization.k8s.io
  resourceNames:
  - sluice-count
  resources:
  - clusterrolebindings
  verbs:
  - get
  - delete
- apiGroups:
  - rbac.authorization.k8s.io
  resourceNames:
  - sluice-count
  resources:
  - clusterroles
  verbs:
  - get
  - delete
- apiGroups:
  - rbac.authorization.k8s.io
  resourceNames:
  - sluice
  resources:
  - clusterrolebindings
  verbs:
  - get
  - delete
- apiGroups:
  - rbac.authorization.k8s.io
  resourceNames:
  - sluice
  resources:
  - clusterroles
  verbs:
  - get
  - delete
- apiGroups:
  - admissionregistration.k8s.io
  resourceNames:
  - sluice
  resources:
  - validatingwebhookconfigurations
  verbs:
  - get
  - delete
- apiGroups:
  - admissionregistration.k8s.io
  resourceNames:
  - sluice
  resources:
  - mutatingwebhookconfigurations
  verbs:
  - get
  - delete
- apiGroups:
  - apiregistration.k8s.io
  resourceNames:
  - v1beta2.kueue.x-k8s.io
  - v1beta1.kueue.x-k8s.io
  - v1beta2.visibility.kueue.x-k8s.io
  - v1beta1.visibility.kueue.x-k8s.io
  - v1.quota.openshift.io
  - v1alpha1.sluice.dev
  resources:
  - apiservices
  verbs:
  - get
  - delete
- apiGroups:
  - apiextensions.k8s.io
  resources:
  - customresourcedefinitions
  verbs:
  - list
- apiGroups:
  - authorization.k8s.io
  resources:
  - subjectaccessreviews
  verbs:
  - create
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - list
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - list
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
  labels:
    app.kubernetes.io/name: sluice
  name: sluice-uninstall
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: sluice-uninstall
subjects:
- kind: ServiceAccount
  name: sluice-uninstall
  namespace: {{ quote .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
  labels:
    app.kubernetes.io/name: sluice
  name: sluice-uninstall
  namespace: {{ quote .Release.Namespace }}
rules:
- apiGroups:
  - rbac.authorization.k8s.io
  resourceNames:
  - sluice-external-autoscaler
  resources:
  - rolebindings
  verbs:
  - get
  - delete
- apiGroups:
  - rbac.authorization.k8s.io
  resourceNames:
  - sluice-external-autoscaler
  resources:
  - roles
  verbs:
  - get
  - delete
- apiGroups:
  - rbac.authorization.k8s.io
  resourceNames:
  - sluice-cluster-autoscaler
  resources:
  - rolebindings
  verbs:
  - get
  - delete
- apiGroups:
  - rbac.authorization.k8s.io
  resourceNames:
  - sluice-cluster-autoscaler
  resources:
  - roles
  verbs:
  - get
  - delete
- apiGroups:
  - ""
  resourceNames:
  - sluice-cluster-autoscaler
  resources:
  - serviceaccounts
  verbs:
  - get
  - delete
- apiGroups:
  - rbac.authorization.k8s.io
  resourceNames:
  - sluice
  resources:
  - rolebindings
  verbs:
  - get
  - delete
- apiGroups:
  - rbac.authorization.k8s.io
  resourceNames:
  - sluice
  resources:
  - roles
  verbs:
  - get
  - delete
- apiGroups:
  - ""
  resourceNames:
  - sluice
  resources:
  - serviceaccounts
  verbs:
  - get
  - delete
- apiGroups:
  - ""
  resourceNames:
  - sluice
  resources:
  - services
  verbs:
  - get
  - delete
- apiGroups:
  - ""
  resourceNames:
  - sluice
  resources:
  - endpoints
  verbs:
  - get
  - delete
- apiGroups:
  - discovery.k8s.io
  resourceNames:
  - sluice
  resources:
  - endpointslices
  verbs:
  - get
  - delete
- apiGroups:
  - ""
  resourceNames:
  - sluice-ca
  resources:
  - configmaps
  verbs:
  - get
  - delete
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - sluice
  resources:
  - leases
  verbs:
  - get
  - delete
- apiGroups:
  - apps
  resourceNames:
  - sluice-cluster-autoscaler
  resources:
  - deployments
  verbs:
  - get
  - delete
- apiGroups:
  - ""
  resourceNames:
  - sluice-migration
  resources:
  - configmaps
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
  labels:
    app.kubernetes.io/name: sluice
  name: sluice-uninstall
  namespace: {{ quote .Release.Namespace }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: sluice-uninstall
subjects:
- kind: ServiceAccount
  name: sluice-uninstall
  namespace: {{ quote .Release.Namespace }}
{{- if eq (include "sluice.autoscalerMode" .) "Builtin" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: sluice
  name: sluice-node-groups
rules:
- apiGroups:
  - autoscaling.x-k8s.io
  resources:
  - provisioningrequests/status
  verbs:
  - update
- apiGroups:
  - apps
  resources:
  - daemonsets
  verbs:
  - list
  - watch
- apiGroups:
  - policy
  resources:
  - poddisruptionbudgets
  verbs:
  - list
  - watch
- apiGroups:
  - '*'
  resources:
  - '*/scale'
  verbs:
  - get
  - patch
- apiGroups:
  - cluster.x-k8s.io
  resources:
  - machinedeployments
  - machinesets
  verbs:
  - get
- apiGroups:
  - cluster.x-k8s.io
  resources:
  - machines
  verbs:
  - list
  - watch
  - patch
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - patch
- apiGroups:
  - ""
  resources:
  - pods/eviction
  verbs:
  - create
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: sluice
  name: sluice-node-groups
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: sluice-node-groups
subjects:
- kind: ServiceAccount
  name: sluice
  namespace: {{ quote .Release.Namespace }}
{{- end }}
{{- if eq (include "sluice.autoscalerMode" .) "External" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: sluice
  name: sluice-external-autoscaler
  namespace: {{ quote .Release.Namespace }}
rules:
- apiGroups:
  - apps
  resourceNames:
  - sluice-cluster-autoscaler
  resources:
  - deployments
  verbs:
  - create
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: sluice
  name: sluice-external-autoscaler
  namespace: {{ quote .Release.Namespace }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: sluice-external-autoscaler
subjects:
- kind: ServiceAccount
  name: sluice
  namespace: {{ quote .Release.Namespace }}
{{- end }}
{{- if .Values.clusterAutoscaler.upstreamRBAC }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/name: sluice
  name: sluice-cluster-autoscaler
  namespace: {{ quote .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: sluice
  name: sluice-cluster-autoscaler
rules:
- apiGroups:
  - ""
  resources:
  - namespaces
  - persistentvolumeclaims
  - persistentvolumes
  - pods
  - podtemplates
  - replicationcontrollers
  - services
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - get
  - list
  - watch
  - update
  - patch
- apiGroups:
  - ""
  resources:
  - pods/eviction
  verbs:
  - create
- apiGroups:
  - ""
  resources:
  - pods/status
  verbs:
  - update
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - apps
  resources:
  - daemonsets
  - replicasets
  - statefulsets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - policy
  resources:
  - poddisruptionbudgets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - storage.k8s.io
  resources:
  - csidrivers
  - csinodes
  - csistoragecapacities
  - storageclasses
  - volumeattachments
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - resource.k8s.io
  resources:
  - deviceclasses
  - resourceclaims
  - resourceslices
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - autoscaling.x-k8s.io
  resources:
  - provisioningrequests
  - provisioningrequests/status
  verbs:
  - get
  - list
  - watch
  - update
  - patch
  - delete
- apiGroups:
  - cluster.x-k8s.io
  resources:
  - machinedeployments
  - machinedeployments/scale
  - machinepools
  - machinepools/scale
  - machines
  - machinesets
  - machinesets/scale
  verbs:
  - get
  - list
  - watch
  - update
  - patch
- apiGroups:
  - infrastructure.cluster.x-k8s.io
  resources:
  - '*'
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: sluice
  name: sluice-cluster-autoscaler
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: sluice-cluster-autoscaler
subjects:
- kind: ServiceAccount
  name: sluice-cluster-autoscaler
  namespace: {{ quote .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: sluice
  name: sluice-cluster-autoscaler
  namespace: {{ quote .Release.Namespace }}
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - get
  - list
  - watch
  - create
- apiGroups:
  - ""
  resourceNames:
  - cluster-autoscaler-status
  resources:
  - configmaps
  verbs:
  - update
  - delete
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - cluster-autoscaler
  resources:
  - leases
  verbs:
  - get
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: sluice
  name: sluice-cluster-autoscaler
  namespace: {{ quote .Release.Namespace }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: sluice-cluster-autoscaler
subjects:
- kind: ServiceAccount
  name: sluice-cluster-autoscaler
  namespace: {{ quote .Release.Namespace }}
{{- end }}
