# A kind of your own. docs/frameworks.md has Sluice queue it.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: renders.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Render, plural: renders}
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
        scale: {specReplicasPath: .spec.frames, statusReplicasPath: .status.busy}
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
