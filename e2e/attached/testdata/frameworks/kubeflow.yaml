apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: bare, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  pytorchReplicaSpecs:
    Worker: {template: {spec: {containers: [{name: pytorch, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}
---
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: all-roles, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  pytorchReplicaSpecs:
    Master: {replicas: 1, template: {metadata: {labels: {team: a}, annotations: {note: kept}}, spec: {nodeSelector: {kubernetes.io/hostname: node}, tolerations: [{key: mine, operator: Exists}], containers: [{name: pytorch, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}
    Worker: {replicas: 3, template: {spec: {containers: [{name: pytorch, image: busybox, resources: {limits: {cpu: 30m, example.com/gpu: "1"}}}]}}}
---
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: urgent, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  runPolicy: {suspend: true, schedulingPolicy: {priorityClass: urgent}}
  pytorchReplicaSpecs:
    Worker: {replicas: 2, template: {metadata: {labels: {team: a}, annotations: {note: kept}}, spec: {nodeSelector: {kubernetes.io/hostname: node}, tolerations: [{key: mine, operator: Exists}], containers: [{name: pytorch, image: busybox, resources: {requests: {cpu: 20m, memory: 10Mi}}}]}}}
---
apiVersion: kubeflow.org/v1
kind: TFJob
metadata: {name: bare, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  tfReplicaSpecs:
    Worker: {template: {spec: {containers: [{name: tensorflow, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}
---
apiVersion: kubeflow.org/v1
kind: TFJob
metadata: {name: all-roles, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  tfReplicaSpecs:
    Evaluator: {replicas: 1, template: {metadata: {labels: {team: a}, annotations: {note: kept}}, spec: {nodeSelector: {kubernetes.io/hostname: node}, tolerations: [{key: mine, operator: Exists}], containers: [{name: tensorflow, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}
    Worker: {replicas: 3, template: {spec: {containers: [{name: tensorflow, image: busybox, resources: {limits: {cpu: 30m, example.com/gpu: "1"}}}]}}}
    PS: {replicas: 3, template: {metadata: {labels: {team: a}, annotations: {note: kept}}, spec: {nodeSelector: {kubernetes.io/hostname: node}, tolerations: [{key: mine, operator: Exists}], containers: [{name: tensorflow, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}
    Master: {replicas: 1, template: {metadata: {labels: {team: a}, annotations: {note: kept}}, spec: {nodeSelector: {kubernetes.io/hostname: node}, tolerations: [{key: mine, operator: Exists}], containers: [{name: tensorflow, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}
    Chief: {replicas: 1, template: {metadata: {labels: {team: a}, annotations: {note: kept}}, spec: {nodeSelector: {kubernetes.io/hostname: node}, tolerations: [{key: mine, operator: Exists}], containers: [{name: tensorflow, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}
---
apiVersion: kubeflow.org/v1
kind: TFJob
metadata: {name: urgent, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  runPolicy: {suspend: true, schedulingPolicy: {priorityClass: urgent}}
  tfReplicaSpecs:
    Worker: {replicas: 2, template: {metadata: {labels: {team: a}, annotations: {note: kept}}, spec: {nodeSelector: {kubernetes.io/hostname: node}, tolerations: [{key: mine, operator: Exists}], containers: [{name: tensorflow, image: busybox, resources: {requests: {cpu: 20m, memory: 10Mi}}}]}}}
---
apiVersion: kubeflow.org/v1
kind: XGBoostJob
metadata: {name: bare, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  xgbReplicaSpecs:
    Worker: {template: {spec: {containers: [{name: xgboost, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}
---
apiVersion: kubeflow.org/v1
kind: XGBoostJob
metadata: {name: all-roles, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  xgbReplicaSpecs:
    Master: {replicas: 1, template: {metadata: {labels: {team: a}, annotations: {note: kept}}, spec: {nodeSelector: {kubernetes.io/hostname: node}, tolerations: [{key: mine, operator: Exists}], containers: [{name: xgboost, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}
    Worker: {replicas: 3, template: {spec: {containers: [{name: xgboost, image: busybox, resources: {limits: {cpu: 30m, example.com/gpu: "1"}}}]}}}
---
apiVersion: kubeflow.org/v1
kind: XGBoostJob
metadata: {name: urgent, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  runPolicy: {suspend: true, schedulingPolicy: {priorityClass: urgent}}
  xgbReplicaSpecs:
    Worker: {replicas: 2, template: {metadata: {labels: {team: a}, annotations: {note: kept}}, spec: {nodeSelector: {kubernetes.io/hostname: node}, tolerations: [{key: mine, operator: Exists}], containers: [{name: xgboost, image: busybox, resources: {requests: {cpu: 20m, memory: 10Mi}}}]}}}
---
apiVersion: kubeflow.org/v1
kind: PaddleJob
metadata: {name: bare, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  paddleReplicaSpecs:
    Worker: {template: {spec: {containers: [{name: paddle, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}
---
apiVersion: kubeflow.org/v1
kind: PaddleJob
metadata: {name: all-roles, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  paddleReplicaSpecs:
    Master: {replicas: 1, template: {metadata: {labels: {team: a}, annotations: {note: kept}}, spec: {nodeSelector: {kubernetes.io/hostname: node}, tolerations: [{key: mine, operator: Exists}], containers: [{name: paddle, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}
    Worker: {replicas: 3, template: {spec: {containers: [{name: paddle, image: busybox, resources: {limits: {cpu: 30m, example.com/gpu: "1"}}}]}}}
---
apiVersion: kubeflow.org/v1
kind: PaddleJob
metadata: {name: urgent, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  runPolicy: {suspend: true, schedulingPolicy: {priorityClass: urgent}}
  paddleReplicaSpecs:
    Worker: {replicas: 2, template: {metadata: {labels: {team: a}, annotations: {note: kept}}, spec: {nodeSelector: {kubernetes.io/hostname: node}, tolerations: [{key: mine, operator: Exists}], containers: [{name: paddle, image: busybox, resources: {requests: {cpu: 20m, memory: 10Mi}}}]}}}
---
apiVersion: kubeflow.org/v1
kind: JAXJob
metadata: {name: bare, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  jaxReplicaSpecs:
    Worker: {template: {spec: {containers: [{name: jax, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}
---
apiVersion: kubeflow.org/v1
kind: JAXJob
metadata: {name: all-roles, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  jaxReplicaSpecs:
    Worker: {replicas: 3, template: {spec: {containers: [{name: jax, image: busybox, resources: {limits: {cpu: 30m, example.com/gpu: "1"}}}]}}}
---
apiVersion: kubeflow.org/v1
kind: JAXJob
metadata: {name: urgent, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  runPolicy: {suspend: true, schedulingPolicy: {priorityClass: urgent}}
  jaxReplicaSpecs:
    Worker: {replicas: 2, template: {metadata: {labels: {team: a}, annotations: {note: kept}}, spec: {nodeSelector: {kubernetes.io/hostname: node}, tolerations: [{key: mine, operator: Exists}], containers: [{name: jax, image: busybox, resources: {requests: {cpu: 20m, memory: 10Mi}}}]}}}
---
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata: {name: bare, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  mpiReplicaSpecs:
    Worker: {template: {spec: {containers: [{name: mpi, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}
---
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata: {name: all-roles, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  mpiReplicaSpecs:
    Launcher: {replicas: 1, template: {metadata: {labels: {team: a}, annotations: {note: kept}}, spec: {nodeSelector: {kubernetes.io/hostname: node}, tolerations: [{key: mine, operator: Exists}], containers: [{name: mpi, image: busybox, resources: {requests: {cpu: 10m, memory: 10Mi}}}]}}}
    Worker: {replicas: 3, template: {spec: {containers: [{name: mpi, image: busybox, resources: {limits: {cpu: 30m, example.com/gpu: "1"}}}]}}}
---
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata: {name: urgent, labels: {kueue.x-k8s.io/queue-name: main}}
spec:
  runPolicy: {suspend: true, schedulingPolicy: {priorityClass: urgent}}
  mpiReplicaSpecs:
    Worker: {replicas: 2, template: {metadata: {labels: {team: a}, annotations: {note: kept}}, spec: {nodeSelector: {kubernetes.io/hostname: node}, tolerations: [{key: mine, operator: Exists}], containers: [{name: mpi, image: busybox, resources: {requests: {cpu: 20m, memory: 10Mi}}}]}}}
