apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata: {name: bare, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  runtimeRef: {name: torch}
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata: {name: patched, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  runtimeRef: {name: staged, kind: TrainingRuntime}
  trainer: {numNodes: 3, resourcesPerNode: {limits: {cpu: 30m, example.com/gpu: "1"}}}
  runtimePatches:
  - manager: example.com/me
    trainingRuntimeSpec: {template: {spec: {replicatedJobs: [{name: node, template: {spec: {template: {metadata: {labels: {extra: b}}}}}}]}}}
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata: {name: mpi, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  runtimeRef: {name: mpi}
  trainer: {numNodes: 4, resourcesPerNode: {requests: {cpu: 20m}}}
