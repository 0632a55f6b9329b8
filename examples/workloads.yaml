# Each needs three of the four CPUs, so the second waits for the first.
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata:
  name: first
  namespace: default
spec:
  queueName: main
  podSets:
  - name: main
    count: 3
    template:
      spec:
        containers:
        - name: main
          image: busybox
          resources:
            requests: {cpu: 1, memory: 1Gi}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata:
  name: second
  namespace: default
spec:
  queueName: main
  podSets:
  - name: main
    count: 3
    template:
      spec:
        containers:
        - name: main
          image: busybox
          resources:
            requests: {cpu: 1, memory: 1Gi}
