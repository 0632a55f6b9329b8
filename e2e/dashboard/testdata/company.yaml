apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: h100}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: a100}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: standard}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Cohort
metadata: {name: research}
spec: {parentName: acme}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Cohort
metadata: {name: platform}
spec: {parentName: acme}
---
apiVersion: v1
kind: Namespace
metadata: {name: vision, labels: {team: perception}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: vision}
spec:
  cohortName: research
  namespaceSelector: {}
  resourceGroups:
  - coveredResources: [cpu, memory, nvidia.com/gpu]
    flavors:
    - name: h100
      resources: [{name: cpu, nominalQuota: 64}, {name: memory, nominalQuota: 384Gi}, {name: nvidia.com/gpu, nominalQuota: 8}]
    - name: a100
      resources: [{name: cpu, nominalQuota: 64}, {name: memory, nominalQuota: 384Gi}, {name: nvidia.com/gpu, nominalQuota: 8}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: main, namespace: vision}
spec: {clusterQueue: vision}
---
apiVersion: v1
kind: Namespace
metadata: {name: language, labels: {team: language}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: language}
spec:
  cohortName: research
  namespaceSelector: {}
  resourceGroups:
  - coveredResources: [cpu, memory, nvidia.com/gpu]
    flavors:
    - name: h100
      resources: [{name: cpu, nominalQuota: 96}, {name: memory, nominalQuota: 576Gi}, {name: nvidia.com/gpu, nominalQuota: 12}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: main, namespace: language}
spec: {clusterQueue: language}
---
apiVersion: v1
kind: Namespace
metadata: {name: speech, labels: {team: perception}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: speech}
spec:
  cohortName: research
  namespaceSelector: {}
  resourceGroups:
  - coveredResources: [cpu, memory, nvidia.com/gpu]
    flavors:
    - name: a100
      resources: [{name: cpu, nominalQuota: 64}, {name: memory, nominalQuota: 384Gi}, {name: nvidia.com/gpu, nominalQuota: 8}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: main, namespace: speech}
spec: {clusterQueue: speech}
---
apiVersion: v1
kind: Namespace
metadata: {name: analytics, labels: {team: platform}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: analytics}
spec:
  cohortName: platform
  namespaceSelector: {}
  resourceGroups:
  - coveredResources: [cpu, memory]
    flavors:
    - name: standard
      resources: [{name: cpu, nominalQuota: 96}, {name: memory, nominalQuota: 384Gi}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: main, namespace: analytics}
spec: {clusterQueue: analytics}
---
apiVersion: v1
kind: Namespace
metadata: {name: ci, labels: {team: platform}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: ci}
spec:
  cohortName: platform
  namespaceSelector: {}
  resourceGroups:
  - coveredResources: [cpu, memory]
    flavors:
    - name: standard
      resources: [{name: cpu, nominalQuota: 32}, {name: memory, nominalQuota: 128Gi}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: main, namespace: ci}
spec: {clusterQueue: ci}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: sandbox}
spec:
  stopPolicy: Hold
  namespaceSelector: {}
  resourceGroups:
  - coveredResources: [cpu, memory]
    flavors:
    - name: standard
      resources: [{name: cpu, nominalQuota: 8}, {name: memory, nominalQuota: 32Gi}]
---
apiVersion: quota.openshift.io/v1
kind: ClusterResourceQuota
metadata: {name: perception}
spec:
  selector: {labels: {matchLabels: {team: perception}}}
  quota: {hard: {requests.nvidia.com/gpu: 32, sluice.dev/pending-workloads: 50}}
---
apiVersion: quota.openshift.io/v1
kind: ClusterResourceQuota
metadata: {name: platform}
spec:
  selector: {labels: {matchLabels: {team: platform}}}
  quota: {hard: {requests.cpu: 128, requests.memory: 512Gi}}
