apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: standard
  annotations: {storageclass.kubernetes.io/is-default-class: "true"}
provisioner: kubernetes.io/no-provisioner
---
# The kubelet gives a local volume to the pod's fsGroup, as it does a cloud's disk. Until then it is root's.
apiVersion: v1
kind: PersistentVolume
metadata:
  name: disk
spec:
  storageClassName: standard
  capacity: {storage: 10Gi}
  accessModes: [ReadWriteOnce]
  local: {path: "${DIR}/disk"}
  nodeAffinity:
    required:
      nodeSelectorTerms:
      - matchExpressions: [{key: kubernetes.io/hostname, operator: Exists}]
