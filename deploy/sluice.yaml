# Generated from deploy/chart by `make manifest`. Do not edit.
apiVersion: v1
kind: Namespace
metadata:
  name: sluice-system
---
# Source: sluice/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/name: sluice
  name: sluice
  namespace: "sluice-system"
---
# Source: sluice/templates/config.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: sluice-config
  namespace: "sluice-system"
  labels:
    app.kubernetes.io/name: sluice
data:
  config.yaml: |
    apiVersion: sluice.dev/v1alpha1
    kind: Configuration

---
# Source: sluice/templates/volume.yaml
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: sluice-data
  namespace: "sluice-system"
  labels:
    app.kubernetes.io/name: sluice
  annotations:
    # It has the only copy of the queues.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 2Gi

---
# Source: sluice/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: sluice
  name: sluice
rules:
- apiGroups:
  - apiregistration.k8s.io
  resourceNames:
  - v1beta2.kueue.x-k8s.io
  - v1beta1.kueue.x-k8s.io
  - v1beta2.visibility.kueue.x-k8s.io
  - v1beta1.visibility.kueue.x-k8s.io
  - v1.quota.openshift.io
  - v1alpha1.sluice.dev
  resources:
  - apiservices
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - admissionregistration.k8s.io
  resourceNames:
  - sluice
  resources:
  - mutatingwebhookconfigurations
  - validatingwebhookconfigurations
  verbs:
  - get
  - list
  - watch
  - create
  - patch
- apiGroups:
  - apiextensions.k8s.io
  resources:
  - customresourcedefinitions
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resourceNames:
  - extension-apiserver-authentication
  resources:
  - configmaps
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - authentication.k8s.io
  resources:
  - tokenreviews
  verbs:
  - create
- apiGroups:
  - authorization.k8s.io
  resources:
  - subjectaccessreviews
  verbs:
  - create
- apiGroups:
  - admissionregistration.k8s.io
  resources:
  - mutatingadmissionpolicies
  - mutatingadmissionpolicybindings
  - mutatingwebhookconfigurations
  - validatingadmissionpolicies
  - validatingadmissionpolicybindings
  - validatingwebhookconfigurations
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - services
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - limitranges
  verbs:
  - list
  - watch
- apiGroups:
  - node.k8s.io
  resources:
  - runtimeclasses
  verbs:
  - list
  - watch
- apiGroups:
  - scheduling.k8s.io
  resources:
  - priorityclasses
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - nodes
  - persistentvolumes
  verbs:
  - list
  - watch
- apiGroups:
  - storage.k8s.io
  resources:
  - csidrivers
  - csinodes
  - storageclasses
  - volumeattachments
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - get
  - create
  - update
- apiGroups:
  - ""
  resources:
  - persistentvolumeclaims
  - resourcequotas
  - services
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - resourcequotas/status
  verbs:
  - update
  - patch
- apiGroups:
  - apiextensions.k8s.io
  resourceNames:
  - provisioningrequests.autoscaling.x-k8s.io
  resources:
  - customresourcedefinitions
  verbs:
  - get
  - create
  - patch
- apiGroups:
  - autoscaling.x-k8s.io
  resources:
  - provisioningrequests
  verbs:
  - get
  - list
  - watch
  - create
  - delete
- apiGroups:
  - ""
  resources:
  - podtemplates
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - get
  - list
  - watch
  - patch
  - delete
- apiGroups:
  - batch
  resources:
  - jobs/status
  verbs:
  - patch
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - get
  - list
  - watch
  - patch
  - delete
- apiGroups:
  - ""
  resources:
  - pods/status
  verbs:
  - patch
- apiGroups:
  - apps
  resources:
  - deployments
  - replicasets
  - statefulsets
  verbs:
  - get
- apiGroups:
  - leaderworkerset.x-k8s.io
  resources:
  - leaderworkersets
  verbs:
  - get
- apiGroups:
  - trainer.kubeflow.org
  resources:
  - clustertrainingruntimes
  - trainingruntimes
  verbs:
  - list
  - watch
- apiGroups:
  - jobset.x-k8s.io
  resources:
  - jobsets
  verbs:
  - get
  - list
  - watch
  - patch
  - delete
- apiGroups:
  - jobset.x-k8s.io
  resources:
  - jobsets/status
  verbs:
  - patch
- apiGroups:
  - kubeflow.org
  resources:
  - jaxjobs
  - mpijobs
  - paddlejobs
  - pytorchjobs
  - tfjobs
  - xgboostjobs
  verbs:
  - get
  - list
  - watch
  - patch
  - delete
- apiGroups:
  - kubeflow.org
  resources:
  - jaxjobs/status
  - mpijobs/status
  - paddlejobs/status
  - pytorchjobs/status
  - tfjobs/status
  - xgboostjobs/status
  verbs:
  - patch
- apiGroups:
  - ray.io
  resources:
  - rayclusters
  - rayjobs
  - rayservices
  verbs:
  - get
  - list
  - watch
  - patch
  - delete
- apiGroups:
  - ray.io
  resources:
  - rayclusters/status
  - rayjobs/status
  - rayservices/status
  verbs:
  - patch
- apiGroups:
  - sparkoperator.k8s.io
  resources:
  - sparkapplications
  verbs:
  - get
  - list
  - watch
  - patch
  - delete
- apiGroups:
  - sparkoperator.k8s.io
  resources:
  - sparkapplications/status
  verbs:
  - patch
- apiGroups:
  - trainer.kubeflow.org
  resources:
  - trainjobs
  verbs:
  - get
  - list
  - watch
  - patch
  - delete
- apiGroups:
  - trainer.kubeflow.org
  resources:
  - trainjobs/status
  verbs:
  - patch
- apiGroups:
  - workload.codeflare.dev
  resources:
  - appwrappers
  verbs:
  - get
  - list
  - watch
  - patch
  - delete
- apiGroups:
  - workload.codeflare.dev
  resources:
  - appwrappers/status
  verbs:
  - patch
---
# Source: sluice/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: sluice
  name: sluice-count
rules:
- apiGroups:
  - '*'
  resources:
  - '*'
  verbs:
  - list
  - watch
---
# Source: sluice/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: sluice
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
  name: sluice-view
rules:
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - localqueues
  - localqueues/status
  - workloads
  - workloads/status
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - visibility.kueue.x-k8s.io
  resources:
  - localqueues/pendingworkloads
  verbs:
  - get
- apiGroups:
  - quota.openshift.io
  resources:
  - appliedclusterresourcequotas
  verbs:
  - get
  - list
- apiGroups:
  - sluice.dev
  resources:
  - explanations
  verbs:
  - get
- apiGroups:
  - sluice.dev
  resources:
  - placements
  - placements/status
  verbs:
  - get
  - list
  - watch
---
# Source: sluice/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: sluice
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
  name: sluice-edit
rules:
- apiGroups:
  - sluice.dev
  resources:
  - trials
  verbs:
  - create
---
# Source: sluice/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: sluice
  name: sluice-member
rules:
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - workloads
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
  - deletecollection
  - act-as-member
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - workloads/status
  verbs:
  - get
  - update
  - patch
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - localqueues
  - localqueues/status
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - visibility.kueue.x-k8s.io
  resources:
  - localqueues/pendingworkloads
  verbs:
  - get
- apiGroups:
  - sluice.dev
  resources:
  - explanations
  verbs:
  - get
- apiGroups:
  - sluice.dev
  resources:
  - placements
  - placements/status
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - sluice.dev
  resources:
  - trials
  verbs:
  - create
- apiGroups:
  - quota.openshift.io
  resources:
  - appliedclusterresourcequotas
  verbs:
  - get
  - list
- apiGroups:
  - ""
  resources:
  - events
  - resourcequotas
  - resourcequotas/status
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - get
---
# Source: sluice/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: sluice
  name: sluice-queue-reader
rules:
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - admissionchecks
  - admissionchecks/status
  - clusterqueues
  - clusterqueues/status
  - cohorts
  - cohorts/status
  - resourceflavors
  - workloadpriorityclasses
  verbs:
  - get
  - list
  - watch
---
# Source: sluice/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: sluice
  name: sluice
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: sluice
subjects:
- kind: ServiceAccount
  name: sluice
  namespace: "sluice-system"
---
# Source: sluice/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: sluice
  name: sluice-count
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: sluice-count
subjects:
- kind: ServiceAccount
  name: sluice
  namespace: "sluice-system"
---
# Source: sluice/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: sluice
  name: sluice
  namespace: "sluice-system"
rules:
- apiGroups:
  - ""
  resourceNames:
  - sluice
  resources:
  - services
  - endpoints
  verbs:
  - list
  - watch
  - create
  - patch
- apiGroups:
  - discovery.k8s.io
  resourceNames:
  - sluice
  resources:
  - endpointslices
  verbs:
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - ""
  resourceNames:
  - sluice-ca
  resources:
  - configmaps
  verbs:
  - get
  - list
  - watch
  - create
  - patch
- apiGroups:
  - ""
  resourceNames:
  - sluice-migration
  resources:
  - configmaps
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - list
  - watch
- apiGroups:
  - apps
  resourceNames:
  - sluice-cluster-autoscaler
  resources:
  - deployments
  verbs:
  - list
  - watch
  - delete
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
  - create
  - update
---
# Source: sluice/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: sluice
  name: sluice
  namespace: "sluice-system"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: sluice
subjects:
- kind: ServiceAccount
  name: sluice
  namespace: "sluice-system"
---
# Source: sluice/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sluice
  namespace: "sluice-system"
  labels:
    app.kubernetes.io/name: sluice
    app.kubernetes.io/component: server
spec:
  # One process at a time can open the database.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: sluice
      app.kubernetes.io/component: server
  template:
    metadata:
      labels:
        app.kubernetes.io/name: sluice
        app.kubernetes.io/component: server
      annotations:
        checksum/config: 1074ca21294daa97a01d0cae1ad1235d900add0259548d6f740c968bf1489b7f
        cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
    spec:
      serviceAccountName: sluice
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      enableServiceLinks: false
      priorityClassName: "system-cluster-critical"
      nodeSelector:
        kubernetes.io/os: linux
      containers:
      - name: sluice
        image: "localhost/sluice:0.1.0"
        imagePullPolicy: IfNotPresent
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
        args:
        - serve
        - --data-dir=/var/lib/sluice/data
        - --config=/etc/sluice/config.yaml
        ports:
        - {name: https, containerPort: 10351}
        # Before the port opens, the whole database is verified, and a migration may have to remove Kueue's CRDs.
        startupProbe:
          httpGet: {scheme: HTTPS, port: https, path: /livez}
          periodSeconds: 2
          timeoutSeconds: 10
          failureThreshold: 300
        livenessProbe:
          httpGet: {scheme: HTTPS, port: https, path: /livez}
          timeoutSeconds: 10
          failureThreshold: 6
        # Ready once the APIs answer through the host, even while a migration holds the scheduler back.
        readinessProbe:
          httpGet: {scheme: HTTPS, port: https, path: /readyz}
          periodSeconds: 2
          timeoutSeconds: 10
        resources:
          requests:
            cpu: 250m
            memory: 512Mi
        volumeMounts:
        - {name: data, mountPath: /var/lib/sluice}
        - {name: config, mountPath: /etc/sluice, readOnly: true}
      volumes:
      - name: data
        persistentVolumeClaim: {claimName: sluice-data}
      - name: config
        configMap: {name: sluice-config}
