apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata: {name: bare, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  replicatedJobs:
  - name: only
    template: {spec: {template: {spec: {containers: [{name: main, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}}
---
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata: {name: two, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  replicatedJobs:
  - name: driver
    template: {spec: {template: {metadata: {labels: {team: a}, annotations: {note: kept}}, spec: {nodeSelector: {kubernetes.io/hostname: node}, tolerations: [{key: mine, operator: Exists}], containers: [{name: main, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}}
  - name: workers
    replicas: 3
    template: {spec: {parallelism: 2, completions: 4, template: {spec: {containers: [{name: main, image: busybox, resources: {limits: {cpu: 30m, example.com/gpu: "1"}}}]}}}}
---
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata: {name: few-completions, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  suspend: true
  replicatedJobs:
  - name: only
    replicas: 2
    template: {spec: {parallelism: 5, completions: 2, template: {spec: {containers: [{name: main, image: busybox, resources: {requests: {cpu: 20m, memory: 10Mi}}}]}}}}
