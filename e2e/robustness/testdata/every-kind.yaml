# What a new fixture is made from. It needs an object of each kind that a standalone server stores.
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Namespace, metadata: {name: team, labels: {tenant: a}, annotations: {note: "größer, 大きい"}}}
- apiVersion: v1
  kind: Event
  metadata: {name: noted, namespace: team}
  involvedObject: {kind: LocalQueue, namespace: team, name: queue}
  message: Noted
- {apiVersion: v1, kind: ResourceQuota, metadata: {name: quota, namespace: team}, spec: {hard: {count/workloads.kueue.x-k8s.io: "10"}}}
- apiVersion: quota.openshift.io/v1
  kind: ClusterResourceQuota
  metadata: {name: a}
  spec: {selector: {labels: {matchLabels: {tenant: a}}}, quota: {hard: {count/localqueues.kueue.x-k8s.io: "10"}}}
- apiVersion: v1
  kind: Node
  metadata: {name: node, labels: {zone: a}}
  status: {capacity: {cpu: "8", memory: 8Gi, pods: "10"}, allocatable: {cpu: "8", memory: 8Gi, pods: "10"}}
- {apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: disk.example.com}, spec: {attachRequired: true}}
- apiVersion: storage.k8s.io/v1
  kind: CSINode
  metadata: {name: node}
  spec: {drivers: [{name: disk.example.com, nodeID: node, allocatable: {count: 2}}]}
- {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: disk}, provisioner: disk.example.com}
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: volume}
  spec: {storageClassName: disk, accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, csi: {driver: disk.example.com, volumeHandle: one}}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: claim, namespace: team}
  spec: {storageClassName: disk, accessModes: [ReadWriteOnce], volumeName: volume, resources: {requests: {storage: 1Gi}}}
- apiVersion: storage.k8s.io/v1
  kind: VolumeAttachment
  metadata: {name: attachment}
  spec: {attacher: disk.example.com, nodeName: node, source: {persistentVolumeName: volume}}
- {apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: flavor}, spec: {nodeLabels: {zone: a}}}
- {apiVersion: kueue.x-k8s.io/v1beta2, kind: Topology, metadata: {name: racks}, spec: {levels: [{nodeLabel: rack}]}}
- {apiVersion: kueue.x-k8s.io/v1beta2, kind: Cohort, metadata: {name: cohort}, spec: {parentName: root}}
- {apiVersion: kueue.x-k8s.io/v1beta2, kind: AdmissionCheck, metadata: {name: check}, spec: {controllerName: example.com/check}}
- {apiVersion: kueue.x-k8s.io/v1beta2, kind: WorkloadPriorityClass, metadata: {name: high}, value: 100}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: ClusterQueue
  metadata: {name: queue}
  spec:
    cohortName: cohort
    namespaceSelector: {}
    resourceGroups: [{coveredResources: [cpu], flavors: [{name: flavor, resources: [{name: cpu, nominalQuota: 2}]}]}]
- {apiVersion: kueue.x-k8s.io/v1beta1, kind: LocalQueue, metadata: {name: queue, namespace: team}, spec: {clusterQueue: queue}}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  metadata: {name: admitted, namespace: team}
  spec: {queueName: queue, podSets: [{template: {spec: {containers: [{name: main, resources: {requests: {cpu: 1500m}}}]}}}]}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  metadata: {name: waiting, namespace: team}
  spec: {queueName: queue, podSets: [{template: {spec: {containers: [{name: main, resources: {requests: {cpu: 1500m}}}]}}}]}
- {apiVersion: sluice.dev/v1alpha1, kind: MemberCluster, metadata: {name: edge}, spec: {syncMode: Pull, region: north, zones: [a]}}
- {apiVersion: sluice.dev/v1alpha1, kind: PlacementPolicy, metadata: {name: policy}, spec: {replicaScheduling: {replicaDivisionPreference: Aggregated}}}
- {apiVersion: kueue.x-k8s.io/v1beta2, kind: MultiKueueCluster, metadata: {name: east}, spec: {clusterSource: {kubeConfig: {location: east}}}}
- {apiVersion: kueue.x-k8s.io/v1beta2, kind: MultiKueueConfig, metadata: {name: sites}, spec: {clusters: [east, edge]}}
- apiVersion: sluice.dev/v1alpha1
  kind: Delivery
  metadata: {name: edge.7be12c49fca7428bf8c4}
  spec: {action: Observe, started: true, copy: {cluster: edge, namespace: team, name: found, workload: found, uid: gone}}
- apiVersion: sluice.dev/v1alpha1
  kind: NodeGroup
  metadata: {name: gpu}
  spec:
    scaleTargetRef: {apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineDeployment, namespace: default, name: gpu}
    maxSize: 4
    nodeSelector: {pool: gpu}
    template: {instanceType: g5.xlarge}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: ProvisioningRequestConfig
  metadata: {name: atomic}
  spec: {provisioningClassName: best-effort-atomic-scale-up.autoscaling.x-k8s.io, managedResources: [example.com/gpu]}
- apiVersion: sluice.dev/v1alpha1
  kind: Placement
  metadata: {name: gone, namespace: team, finalizers: [example.com/keep]}
  spec: {workloadUID: gone, policy: policy, type: Divided, replicas: 2, lastShareID: 1, shares: [{id: 1, cluster: edge, replicas: 2}]}
