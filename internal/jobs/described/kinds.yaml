# Kueue's frameworks that can be suspended, each as an entry of the Configuration's jobKinds.
# Where podSets is missing or incomplete, layoutOf in builtin.go names the code that finds them.

- apiVersion: jobset.x-k8s.io/v1alpha2
  kind: JobSet
  resource: jobsets
  suspend: spec.suspend
  managedBy: spec.managedBy
  controller: jobset.sigs.k8s.io/jobset-controller
  podSets:
    - each: spec.replicatedJobs
      nameFrom: name
      template: template.spec.template
      count: >-
        item.?replicas.orValue(1) *
        math.least(item.template.spec.?parallelism.orValue(1), item.template.spec.?completions.orValue(2147483647))
      # A restart makes the Jobs that have succeeded again.
      done: >-
        self.spec.?failurePolicy.hasValue() ? 0 : self.status.replicatedJobsStatus.filter(s, s.name == item.name)[0].succeeded *
        math.least(item.template.spec.?parallelism.orValue(1), item.template.spec.?completions.orValue(2147483647))
  active: self.status.replicatedJobsStatus.exists(s, s.active > 0)
  ready: >-
    self.spec.replicatedJobs.all(j, j.replicas == 0 ||
    self.status.replicatedJobsStatus.exists(s, s.name == j.name && s.ready + s.succeeded >= j.replicas))
  succeeded: "'Completed' in conditions"
  failed: "'Failed' in conditions"
  podSelector: "'jobset.sigs.k8s.io/jobset-name=' + self.metadata.name"

- &kubeflow
  apiVersion: kubeflow.org/v1
  kind: PyTorchJob
  resource: pytorchjobs
  suspend: spec.runPolicy.suspend
  managedBy: spec.runPolicy.managedBy
  controller: kubeflow.org/training-operator
  priorityClass: spec.runPolicy.schedulingPolicy.priorityClass
  podSets:
    - {name: master, template: spec.pytorchReplicaSpecs.Master.template, count: "self.spec.pytorchReplicaSpecs.Master.?replicas.orValue(1)"}
    - {name: worker, template: spec.pytorchReplicaSpecs.Worker.template, count: "self.spec.pytorchReplicaSpecs.Worker.?replicas.orValue(1)"}
  active: self.status.replicaStatuses.exists(r, self.status.replicaStatuses[r].active > 0)
  ready: "'Running' in conditions"
  succeeded: "'Succeeded' in conditions"
  failed: "'Failed' in conditions"
  podSelector: >-
    'training.kubeflow.org/job-name=' + self.metadata.name +
    ',training.kubeflow.org/operator-name=' + self.kind.lowerAscii() + '-controller'

- <<: *kubeflow
  kind: TFJob
  resource: tfjobs
  podSets:
    - {name: chief, template: spec.tfReplicaSpecs.Chief.template, count: "self.spec.tfReplicaSpecs.Chief.?replicas.orValue(1)"}
    - {name: master, template: spec.tfReplicaSpecs.Master.template, count: "self.spec.tfReplicaSpecs.Master.?replicas.orValue(1)"}
    - {name: ps, template: spec.tfReplicaSpecs.PS.template, count: "self.spec.tfReplicaSpecs.PS.?replicas.orValue(1)"}
    - {name: worker, template: spec.tfReplicaSpecs.Worker.template, count: "self.spec.tfReplicaSpecs.Worker.?replicas.orValue(1)"}
    - {name: evaluator, template: spec.tfReplicaSpecs.Evaluator.template, count: "self.spec.tfReplicaSpecs.Evaluator.?replicas.orValue(1)"}
  # The operator takes a role in any case of letters, so "worker" would run uncharged.
  refuse:
    - if: self.spec.tfReplicaSpecs.exists(role, !(role in ['Chief', 'Master', 'PS', 'Worker', 'Evaluator']))
      field: spec.tfReplicaSpecs
      message: the roles of a queued TFJob are Chief, Master, PS, Worker and Evaluator

- <<: *kubeflow
  kind: XGBoostJob
  resource: xgboostjobs
  podSets:
    - {name: master, template: spec.xgbReplicaSpecs.Master.template, count: "self.spec.xgbReplicaSpecs.Master.?replicas.orValue(1)"}
    - {name: worker, template: spec.xgbReplicaSpecs.Worker.template, count: "self.spec.xgbReplicaSpecs.Worker.?replicas.orValue(1)"}

- <<: *kubeflow
  kind: PaddleJob
  resource: paddlejobs
  podSets:
    - {name: master, template: spec.paddleReplicaSpecs.Master.template, count: "self.spec.paddleReplicaSpecs.Master.?replicas.orValue(1)"}
    - {name: worker, template: spec.paddleReplicaSpecs.Worker.template, count: "self.spec.paddleReplicaSpecs.Worker.?replicas.orValue(1)"}

- <<: *kubeflow
  kind: JAXJob
  resource: jaxjobs
  podSets:
    - {name: worker, template: spec.jaxReplicaSpecs.Worker.template, count: "self.spec.jaxReplicaSpecs.Worker.?replicas.orValue(1)"}

- <<: *kubeflow
  apiVersion: kubeflow.org/v2beta1
  kind: MPIJob
  resource: mpijobs
  controller: kubeflow.org/mpi-operator
  podSets:
    - {name: launcher, template: spec.mpiReplicaSpecs.Launcher.template, count: "self.spec.mpiReplicaSpecs.Launcher.?replicas.orValue(1)"}
    - {name: worker, template: spec.mpiReplicaSpecs.Worker.template, count: "self.spec.mpiReplicaSpecs.Worker.?replicas.orValue(1)"}
  podSelector: "'training.kubeflow.org/job-name=' + self.metadata.name + ',training.kubeflow.org/operator-name=mpi-operator'"

- apiVersion: trainer.kubeflow.org/v1alpha1
  kind: TrainJob
  resource: trainjobs
  suspend: spec.suspend
  managedBy: spec.managedBy
  controller: trainer.kubeflow.org/trainjob-controller
  active: self.status.jobsStatus.exists(s, s.active > 0)
  ready: size(self.status.jobsStatus) > 0 && self.status.jobsStatus.all(s, s.ready + s.succeeded > 0)
  succeeded: "'Complete' in conditions"
  failed: "'Failed' in conditions"
  podSelector: "'jobset.sigs.k8s.io/jobset-name=' + self.metadata.name"

- apiVersion: ray.io/v1
  kind: RayCluster
  resource: rayclusters
  suspend: spec.suspend
  managedBy: spec.managedBy
  controller: ray.io/kuberay-operator
  podSets:
    - {name: head, template: spec.headGroupSpec.template}
    - &rayWorkers
      each: spec.workerGroupSpecs
      nameFrom: groupName
      template: template
      # The operator raises replicas to minReplicas.
      count: math.greatest(item.?replicas.orValue(1), item.?minReplicas.orValue(0)) * math.greatest(item.?numOfHosts.orValue(1), 1)
  active: self.status.state == 'ready'
  ready: self.status.state == 'ready'
  podSelector: "'ray.io/cluster=' + self.metadata.name"
  refuse:
    - {if: self.spec.enableInTreeAutoscaling, field: spec.enableInTreeAutoscaling, message: &fixedSize a queued job cannot grow past its admission}

- apiVersion: ray.io/v1
  kind: RayJob
  resource: rayjobs
  suspend: spec.suspend
  managedBy: spec.managedBy
  controller: ray.io/kuberay-operator
  podSets:
    - {name: head, template: spec.rayClusterSpec.headGroupSpec.template}
    - {<<: *rayWorkers, each: spec.rayClusterSpec.workerGroupSpecs}
  active: "!(self.status.jobDeploymentStatus in ['', 'Suspended'])"
  ready: self.status.rayClusterStatus.state == 'ready'
  succeeded: self.status.jobDeploymentStatus in ['Complete', 'Failed'] && self.status.jobStatus == 'SUCCEEDED'
  failed: self.status.jobDeploymentStatus in ['Complete', 'Failed', 'ValidationFailed']
  message: self.status.message
  podSelector: "self.status.rayClusterName == '' ? '' : 'ray.io/cluster=' + self.status.rayClusterName"
  exempt: size(self.spec.clusterSelector) > 0 && !has(self.spec.rayClusterSpec)
  refuse:
    - {if: size(self.spec.clusterSelector) > 0, field: spec.clusterSelector, message: a RayJob with a cluster of its own cannot use another}
    - {if: "!self.spec.?shutdownAfterJobFinishes.orValue(false)", field: spec.shutdownAfterJobFinishes, message: "must be true, or the cluster would outlive its quota"}
    - {if: self.spec.submissionMode == 'InteractiveMode', field: spec.submissionMode, message: the operator cannot suspend an interactive RayJob}
    - {if: self.spec.rayClusterSpec.enableInTreeAutoscaling, field: spec.rayClusterSpec.enableInTreeAutoscaling, message: *fixedSize}

- apiVersion: ray.io/v1
  kind: RayService
  resource: rayservices
  suspend: spec.rayClusterConfig.suspend
  managedBy: spec.managedBy
  controller: ray.io/kuberay-operator
  podSets:
    - {name: head, template: spec.rayClusterConfig.headGroupSpec.template}
    - {<<: *rayWorkers, each: spec.rayClusterConfig.workerGroupSpecs}
  active: "'Ready' in conditions"
  ready: "'Ready' in conditions"
  podSelector: >-
    'ray.io/cluster in (' + [self.?status.?activeServiceStatus.?rayClusterName, self.?status.?pendingServiceStatus.?rayClusterName].
    map(name, name.orValue('') == '' ? self.metadata.uid : name.value()).join(',') + ')'
  refuse:
    - {if: self.spec.rayClusterConfig.enableInTreeAutoscaling, field: spec.rayClusterConfig.enableInTreeAutoscaling, message: *fixedSize}

- apiVersion: workload.codeflare.dev/v1beta2
  kind: AppWrapper
  resource: appwrappers
  suspend: spec.suspend
  managedBy: spec.managedBy
  controller: workload.codeflare.dev/appwrapper-controller
  active: "'QuotaReserved' in conditions"
  ready: "'PodsReady' in conditions"
  succeeded: self.status.phase == 'Succeeded'
  failed: self.status.phase == 'Failed' && !('ResourcesDeployed' in conditions)
  message: "self.status.phase == 'Succeeded' ? 'AppWrapper finished successfully' : 'AppWrapper failed'"
  podSelector: "'workload.codeflare.dev/appwrapper=' + self.metadata.name"

- apiVersion: sparkoperator.k8s.io/v1beta2
  kind: SparkApplication
  resource: sparkapplications
  suspend: spec.suspend
  active: self.status.applicationState.state == 'RUNNING'
  ready: >-
    self.status.applicationState.state == 'RUNNING' && self.spec.executor.?instances.orValue(0) <=
    size(self.status.?executorState.orValue({}).filter(e, self.status.executorState[e] in ['RUNNING', 'COMPLETED']))
  succeeded: self.status.applicationState.state == 'COMPLETED'
  # A submission that has failed may be made again.
  failed: self.status.applicationState.state == 'FAILED'
  message: self.status.applicationState.errorMessage
  podSelector: "'sparkoperator.k8s.io/app-name=' + self.metadata.name"
  refuse:
    - {if: "self.spec.?mode.orValue('cluster') != 'cluster'", field: spec.mode, message: "must be cluster, or the driver would run outside the queue"}
    - {if: self.spec.dynamicAllocation.enabled, field: spec.dynamicAllocation.enabled, message: *fixedSize}
    - if: self.spec.sparkConf.exists(key, key.lowerAscii() == 'spark.dynamicallocation.enabled' && self.spec.sparkConf[key].lowerAscii() == 'true')
      field: spec.sparkConf
      message: *fixedSize
    - if: self.spec.sparkConf.exists(key, key.lowerAscii() == 'spark.executor.instances')
      field: spec.sparkConf
      message: give the number of executors in spec.executor.instances, which is what is charged
