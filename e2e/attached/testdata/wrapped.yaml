# Each of these kinds would be queued itself, if it were not wrapped.
apiVersion: workload.codeflare.dev/v1beta2
kind: AppWrapper
metadata: {name: wrapped, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  components:
    - template:
        apiVersion: v1
        kind: Pod
        metadata: {name: pod}
        spec: &pod {restartPolicy: Never, containers: [{name: main, image: busybox, resources: {requests: {cpu: 10m}}}]}
    - template: {apiVersion: batch/v1, kind: Job, metadata: {name: job}, spec: {template: {spec: *pod}}}
    - template:
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {<<: *pod, restartPolicy: Always}}}
    - template:
        apiVersion: apps/v1
        kind: StatefulSet
        metadata: {name: db}
        spec: {selector: {matchLabels: {app: db}}, template: {metadata: {labels: {app: db}}, spec: {<<: *pod, restartPolicy: Always}}}
