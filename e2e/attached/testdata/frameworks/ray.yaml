apiVersion: ray.io/v1
kind: RayCluster
metadata: {name: bare, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  headGroupSpec: {rayStartParams: {}, template: {spec: {containers: [{name: head, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}
  workerGroupSpecs:
  - {rayStartParams: {}, groupName: workers, template: {spec: {containers: [{name: main, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}
---
apiVersion: ray.io/v1
kind: RayCluster
metadata: {name: two-groups, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  headGroupSpec: {rayStartParams: {}, template: {metadata: {labels: {team: a}, annotations: {note: kept}}, spec: {nodeSelector: {kubernetes.io/hostname: node}, tolerations: [{key: mine, operator: Exists}], containers: [{name: head, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}
  workerGroupSpecs:
  - {rayStartParams: {}, groupName: cpu, replicas: 2, template: {spec: {containers: [{name: main, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}
  - {rayStartParams: {}, groupName: gpu, replicas: 2, numOfHosts: 2, template: {spec: {containers: [{name: main, image: busybox, resources: {limits: {cpu: 30m, example.com/gpu: "1"}}}]}}}
---
apiVersion: ray.io/v1
kind: RayCluster
metadata: {name: redis, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  headGroupSpec: {rayStartParams: {}, template: {spec: {containers: [{name: head, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}
  gcsFaultToleranceOptions: {redisAddress: "redis:6379"}
---
apiVersion: ray.io/v1
kind: RayJob
metadata: {name: bare, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  shutdownAfterJobFinishes: true
  entrypoint: "true"
  rayClusterSpec:
    headGroupSpec: {rayStartParams: {}, template: {spec: {containers: [{name: head, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}
    workerGroupSpecs:
    - {rayStartParams: {}, groupName: workers, template: {spec: {containers: [{name: main, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}
---
apiVersion: ray.io/v1
kind: RayJob
metadata: {name: own-submitter, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  shutdownAfterJobFinishes: true
  entrypoint: "true"
  submitterPodTemplate: {spec: {restartPolicy: Never, containers: [{name: submit, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}
  rayClusterSpec:
    headGroupSpec: {rayStartParams: {}, template: {metadata: {labels: {team: a}, annotations: {note: kept}}, spec: {nodeSelector: {kubernetes.io/hostname: node}, tolerations: [{key: mine, operator: Exists}], containers: [{name: head, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}
    workerGroupSpecs:
    - {rayStartParams: {}, groupName: cpu, replicas: 2, template: {spec: {containers: [{name: main, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}
    - {rayStartParams: {}, groupName: gpu, replicas: 2, numOfHosts: 2, template: {spec: {containers: [{name: main, image: busybox, resources: {limits: {cpu: 30m, example.com/gpu: "1"}}}]}}}
---
apiVersion: ray.io/v1
kind: RayJob
metadata: {name: sidecar, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  shutdownAfterJobFinishes: true
  entrypoint: "true"
  submissionMode: SidecarMode
  rayClusterSpec:
    headGroupSpec: {rayStartParams: {}, template: {spec: {containers: [{name: head, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}
    gcsFaultToleranceOptions: {redisAddress: "redis:6379"}
---
apiVersion: ray.io/v1
kind: RayJob
metadata: {name: http, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  shutdownAfterJobFinishes: true
  entrypoint: "true"
  submissionMode: HTTPMode
  rayClusterSpec:
    headGroupSpec: {rayStartParams: {}, template: {spec: {containers: [{name: head, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}
    workerGroupSpecs:
    - {rayStartParams: {}, groupName: workers, template: {spec: {containers: [{name: main, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}
---
apiVersion: ray.io/v1
kind: RayService
metadata: {name: bare, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  rayClusterConfig:
    headGroupSpec: {rayStartParams: {}, template: {spec: {containers: [{name: head, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}
    workerGroupSpecs:
    - {rayStartParams: {}, groupName: workers, template: {spec: {containers: [{name: main, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}
---
apiVersion: ray.io/v1
kind: RayService
metadata: {name: two-groups, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  rayClusterConfig:
    headGroupSpec: {rayStartParams: {}, template: {metadata: {labels: {team: a}, annotations: {note: kept}}, spec: {nodeSelector: {kubernetes.io/hostname: node}, tolerations: [{key: mine, operator: Exists}], containers: [{name: head, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}
    workerGroupSpecs:
    - {rayStartParams: {}, groupName: cpu, replicas: 2, template: {spec: {containers: [{name: main, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}
    - {rayStartParams: {}, groupName: gpu, replicas: 2, numOfHosts: 2, template: {spec: {containers: [{name: main, image: busybox, resources: {limits: {cpu: 30m, example.com/gpu: "1"}}}]}}}
---
apiVersion: ray.io/v1
kind: RayService
metadata: {name: redis, labels: {kueue.x-k8s.io/queue-name: main}, annotations: {ray.io/ft-enabled: "true"}}
spec:
  rayClusterConfig:
    headGroupSpec: {rayStartParams: {}, template: {spec: {containers: [{name: head, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}
