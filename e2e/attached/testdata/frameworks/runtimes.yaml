apiVersion: trainer.kubeflow.org/v1alpha1
kind: ClusterTrainingRuntime
metadata: {name: torch}
spec:
  mlPolicy: {numNodes: 2, torch: {}}
  template:
    spec:
      replicatedJobs:
      - name: node
        template: {metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}}, spec: {template: {spec: {containers: [{name: node, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}}
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainingRuntime
metadata: {name: staged}
spec:
  mlPolicy: {numNodes: 1}
  template:
    spec:
      replicatedJobs:
      - name: dataset-initializer
        template: {metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: dataset-initializer}}, spec: {template: {spec: {containers: [{name: dataset-initializer, image: busybox, resources: {requests: {cpu: 20m, memory: 10Mi}}}]}}}}
      - name: node
        template: {metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}}, spec: {template: {metadata: {labels: {team: a}, annotations: {note: kept}}, spec: {nodeSelector: {kubernetes.io/hostname: node}, containers: [{name: node, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}}
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: ClusterTrainingRuntime
metadata: {name: mpi}
spec:
  mlPolicy: {numNodes: 1, mpi: {numProcPerNode: 1, mpiImplementation: OpenMPI, sshAuthMountPath: /root/.ssh, runLauncherAsNode: true}}
  template:
    spec:
      replicatedJobs:
      - name: launcher
        template: {metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}}, spec: {template: {spec: {containers: [{name: node, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}}
      - name: node
        template: {spec: {template: {spec: {containers: [{name: node, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}}
