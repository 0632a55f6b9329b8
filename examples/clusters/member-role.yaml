# For a member that is a cluster: the identity under which the manager, or an agent, works there.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: sluice-delivery
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sluice-delivery
rules:
- {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [get, list, watch, create, update, delete]}
- {apiGroups: [kueue.x-k8s.io], resources: [workloads/status], verbs: [update]}
- {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, create, delete]}
# The frameworks that you send, and those of jobKinds.
- apiGroups: [jobset.x-k8s.io, kubeflow.org, ray.io, trainer.kubeflow.org, workload.codeflare.dev]
  resources: [jobsets, jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs, rayclusters, rayjobs, rayservices, trainjobs, appwrappers]
  verbs: [get, list, watch, create, delete]
# For the member's summary.
- {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
- {apiGroups: [kueue.x-k8s.io], resources: [clusterqueues, cohorts], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sluice-delivery
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sluice-delivery}
subjects:
- {kind: ServiceAccount, namespace: kube-system, name: sluice-delivery}
