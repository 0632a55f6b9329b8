apiVersion: apps/v1
kind: StatefulSet
metadata: {name: set-bare, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  selector: {matchLabels: {app: set-bare}}
  template: {metadata: {labels: {app: set-bare}}, spec: {containers: [{name: main, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: set-ordered, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  replicas: 3
  selector: {matchLabels: {app: set-ordered}}
  template: {metadata: {labels: {app: set-ordered}}, spec: {containers: [{name: main, image: busybox, resources: {requests: {cpu: 20m, memory: 10Mi}}}]}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: set-parallel, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  replicas: 2
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: set-parallel}}
  template: {metadata: {labels: {app: set-parallel}}, spec: {containers: [{name: main, image: busybox, resources: {limits: {cpu: 30m}}}]}}
---
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata: {name: lws-bare, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  leaderWorkerTemplate: {workerTemplate: {spec: {containers: [{name: main, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}
---
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata: {name: lws-alike, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  replicas: 2
  leaderWorkerTemplate: {size: 2, workerTemplate: {spec: {containers: [{name: main, image: busybox, resources: {limits: {cpu: 30m}}}]}}}
---
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata: {name: lws-led, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  leaderWorkerTemplate:
    size: 3
    leaderTemplate: {metadata: {labels: {team: a}, annotations: {note: kept}}, spec: {nodeSelector: {kubernetes.io/hostname: node}, tolerations: [{key: mine, operator: Exists}], containers: [{name: main, image: busybox, resources: {requests: {cpu: 20m, memory: 10Mi}}}]}}
    workerTemplate: {spec: {containers: [{name: main, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}
