# For a manager that is attached to a cluster: the identity of west's agent, and all that it may do there.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: agent-west
  namespace: sluice-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sluice-agent-west
rules:
- {apiGroups: [sluice.dev], resources: [memberclusters], resourceNames: [west], verbs: [act-as-agent]}
- {apiGroups: [sluice.dev], resources: [memberclusters/status], resourceNames: [west], verbs: [get, update]}
# Sluice narrows these two down to the clusters of the first rule.
- {apiGroups: [sluice.dev], resources: [deliveries], verbs: [get, list, watch, create]}
- {apiGroups: [sluice.dev], resources: [deliveries/status], verbs: [update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sluice-agent-west
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sluice-agent-west}
subjects:
- {kind: ServiceAccount, namespace: sluice-system, name: agent-west}
