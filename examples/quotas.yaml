# One limit over all the namespaces of a team. See docs/quotas.md.
apiVersion: v1
kind: Namespace
metadata:
  name: vision-training
  labels:
    team: vision
---
apiVersion: v1
kind: Namespace
metadata:
  name: vision-serving
  labels:
    team: vision
---
apiVersion: quota.openshift.io/v1
kind: ClusterResourceQuota
metadata:
  name: vision
spec:
  selector:
    labels:
      matchLabels:
        team: vision
  quota:
    hard:
      pods: 20
      requests.nvidia.com/gpu: 8
      sluice.dev/pending-workloads: 100
