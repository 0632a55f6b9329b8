# Six pods of one CPU, which fit on neither member alone, and a policy that divides them.
apiVersion: sluice.dev/v1alpha1
kind: PlacementPolicy
metadata:
  name: divide
spec:
  workloadSelector:
    labelSelector:
      matchLabels: {size: wide}
  replicaScheduling:
    replicaSchedulingType: Divided
    replicaDivisionPreference: Weighted
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata:
  name: wide
  namespace: default
  labels: {size: wide}
spec:
  queueName: main
  podSets:
  - count: 6
    template: {spec: {containers: [{name: main, resources: {requests: {cpu: 1}}}]}}
