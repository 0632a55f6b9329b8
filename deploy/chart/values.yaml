image:
  # No registry has this image. Load the one that `make image` writes, or push it to a registry of yours.
  repository: localhost/sluice
  # Empty for the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Gives the Deployment, its pods, the ConfigMap and the metrics Service the names and labels that Kueue's have.
kueueNames: false

# More than one needs etcd.servers.
replicas: 1

etcd:
  # URLs of an etcd of yours. With them there is no volume, and pods are replaced one by one. `sluice db copy` moves the data.
  servers: []
  # Empty for /sluice.
  prefix: ""
  # A Secret whose ca.crt verifies etcd, and one whose tls.crt and tls.key are shown to it. They may be the same.
  caSecretName: ""
  clientSecretName: ""

podDisruptionBudget:
  # With several replicas, lets a drain take only one at a time.
  enabled: true

# Unused with etcd.servers.
persistence:
  # Empty for the cluster's default. Kubernetes lets no upgrade change it.
  storageClass: ""
  size: 2Gi

# The fields of a Configuration, without apiVersion and kind. A change restarts the pod.
config: {}
# Or a whole Configuration, such as Kueue's: --set-file configFile=FILE.
configFile: ""
managerConfig:
  # The same as configFile, under the name that Kueue's chart gives it.
  controllerManagerConfigYaml: ""
# More flags for `sluice serve`, such as -v=2.
extraArgs: []

# Enough for about 10,000 Workloads. There is no limit, because a server that is killed for its memory needs as much again.
resources:
  requests:
    cpu: 250m
    memory: 512Mi

# While Sluice is away, no queued work starts and no namespace finishes its deletion.
priorityClassName: system-cluster-critical
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
podAnnotations: {}

quotas:
  # Lets Sluice list and watch every kind, Secrets included, so that a quota can limit the number of any.
  # Without it, give the ServiceAccount sluice a role for just the kinds that your quotas count.
  countAnyKind: true

estimators:
  # A Secret with ca.crt, tls.crt and tls.key. It has the estimators of member clusters asked, with that certificate.
  secretName: ""

clusterAutoscaler:
  # The ServiceAccount and roles of the upstream autoscaler, which config.clusterAutoscaler.mode External runs.
  # Without them, make the ServiceAccount sluice-cluster-autoscaler yourself.
  upstreamRBAC: false

# A ServiceMonitor for the Prometheus Operator, as in Kueue's chart.
enablePrometheus: false

metrics:
  # With enablePrometheus, the ServiceAccount prometheus-k8s of this namespace may find Sluice's pods.
  prometheusNamespace: monitoring
  podMonitor:
    # A PodMonitor for the Prometheus Operator, and a token that may read /metrics and nothing else.
    enabled: false
    # For Prometheus's podMonitorSelector.
    labels: {}
    interval: 30s
