apiVersion: sluice.dev/v1alpha1
kind: NodeGroup
metadata: {name: gpu}
spec:
  scaleTargetRef: {apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineDeployment, namespace: default, name: gpu}
  maxSize: 8
  nodeSelector: {pool: gpu}
