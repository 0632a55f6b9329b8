# One queue over two members. The manager connects to east, and west's agent connects to the manager.
apiVersion: kueue.x-k8s.io/v1beta2
kind: MultiKueueCluster
metadata:
  name: east
spec:
  clusterSource:
    kubeConfig: {locationType: Path, location: east.kubeconfig}
---
apiVersion: sluice.dev/v1alpha1
kind: MemberCluster
metadata:
  name: west
spec:
  syncMode: Pull
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: MultiKueueConfig
metadata:
  name: sites
spec:
  clusters: [east, west]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata:
  name: sites
spec:
  controllerName: kueue.x-k8s.io/multikueue
  parameters: {apiGroup: kueue.x-k8s.io, kind: MultiKueueConfig, name: sites}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: default
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: everywhere
spec:
  namespaceSelector: {}
  admissionChecksStrategy:
    admissionChecks:
    - name: sites
  resourceGroups:
  - coveredResources: [cpu]
    flavors:
    - name: default
      resources:
      - {name: cpu, nominalQuota: 8}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: main
  namespace: default
spec:
  clusterQueue: everywhere
