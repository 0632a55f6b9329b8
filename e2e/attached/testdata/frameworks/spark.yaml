apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata: {name: bare, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  type: Scala
  mode: cluster
  sparkVersion: 4.0.0
  mainApplicationFile: local:///a.jar
  driver: {coreRequest: 10m}
  # Without a number here, Kueue cannot evict it.
  executor: {instances: 1}
---
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata: {name: sized, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  type: Scala
  mode: cluster
  sparkVersion: 4.0.0
  mainApplicationFile: local:///a.jar
  driver: {coreRequest: 10m, coreLimit: "1", memory: 512m, labels: {team: a}, tolerations: [{key: mine, operator: Exists}]}
  executor: {instances: 3, coreRequest: 20m, memory: 1g, gpu: {name: example.com/gpu, quantity: 1}, nodeSelector: {kubernetes.io/hostname: node}}
---
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata: {name: sidecars, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  type: Scala
  mode: cluster
  sparkVersion: 4.0.0
  mainApplicationFile: local:///a.jar
  volumes: [{name: data, emptyDir: {}}]
  driver: {coreLimit: 30m, priorityClassName: urgent, volumeMounts: [{name: data, mountPath: /data}], initContainers: [{name: first, image: busybox, resources: {requests: {cpu: 50m}}}]}
  executor: {instances: 2, memory: 64mb, sidecars: [{name: beside, image: busybox, resources: {requests: {cpu: 5m}}}]}
