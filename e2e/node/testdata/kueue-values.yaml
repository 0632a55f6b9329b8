enablePrometheus: true
managerConfig:
  controllerManagerConfigYaml: |-
    apiVersion: config.kueue.x-k8s.io/v1beta2
    kind: Configuration
    metrics:
      enableClusterQueueResources: true
    webhook:
      port: 9443
    integrations:
      frameworks: [batch/job, jobset.x-k8s.io/jobset]
