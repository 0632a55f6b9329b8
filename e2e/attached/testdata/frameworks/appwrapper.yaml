apiVersion: workload.codeflare.dev/v1beta2
kind: AppWrapper
metadata: {name: bare, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  components:
  - template: {apiVersion: v1, kind: Pod, metadata: {name: wrapped}, spec: {containers: [{name: main, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}
---
apiVersion: workload.codeflare.dev/v1beta2
kind: AppWrapper
metadata: {name: several, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  components:
  - template: {apiVersion: v1, kind: ConfigMap, metadata: {name: no-pods}}
  - template: {apiVersion: batch/v1, kind: Job, metadata: {name: job}, spec: {parallelism: 3, completions: 2, template: {metadata: {labels: {team: a}, annotations: {note: kept}}, spec: {nodeSelector: {kubernetes.io/hostname: node}, tolerations: [{key: mine, operator: Exists}], containers: [{name: main, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}}
  - template: {apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 2, template: {spec: {containers: [{name: main, image: busybox, resources: {limits: {cpu: 30m, example.com/gpu: "1"}}}]}}}}
  - template: {apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {name: set}, spec: {replicatedJobs: [{name: a, replicas: 2, template: {spec: {parallelism: 2, template: {spec: {containers: [{name: main, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}}}]}}
  - template: {apiVersion: kubeflow.org/v1, kind: PyTorchJob, metadata: {name: torch}, spec: {pytorchReplicaSpecs: {Worker: {replicas: 3, template: {spec: {containers: [{name: main, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}}}}
  - template: {apiVersion: ray.io/v1, kind: RayJob, metadata: {name: ray}, spec: {rayClusterSpec: {headGroupSpec: {template: {spec: {containers: [{name: main, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}, workerGroupSpecs: [{replicas: 2, template: {spec: {containers: [{name: main, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}]}}}
---
apiVersion: workload.codeflare.dev/v1beta2
kind: AppWrapper
metadata: {name: declared, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  components:
  - podSets: [{path: "template.spec.parts[0].pod", replicas: 4}]
    template: {apiVersion: example.com/v1, kind: Other, metadata: {name: other}, spec: {parts: [{pod: {spec: {containers: [{name: main, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}]}}
