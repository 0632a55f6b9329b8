# For a member that is a cluster: the identity under which `sluice estimator` reads it.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: sluice-estimator
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sluice-estimator
rules:
- {apiGroups: [""], resources: [nodes, pods, persistentvolumeclaims, persistentvolumes], verbs: [list, watch]}
- {apiGroups: [storage.k8s.io], resources: [csidrivers, csinodes, storageclasses, volumeattachments], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sluice-estimator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sluice-estimator}
subjects:
- {kind: ServiceAccount, namespace: kube-system, name: sluice-estimator}
