# Two Workloads of three CPUs. A member has room for only one.
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata:
  name: first
  namespace: default
spec:
  queueName: main
  podSets:
  - template: {spec: {containers: [{name: main, resources: {requests: {cpu: 3}}}]}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata:
  name: second
  namespace: default
spec:
  queueName: main
  podSets:
  - template: {spec: {containers: [{name: main, resources: {requests: {cpu: 3}}}]}}
