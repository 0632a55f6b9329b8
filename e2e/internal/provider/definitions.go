package provider

import "fmt"

// Definitions is Cluster API's MachineDeployment and Machine, with its names and its scale subresource, and no schema.
func Definitions() []string {
	definition := func(kind, plural, subresources string) string {
		return fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]s.cluster.x-k8s.io}
spec:
  group: cluster.x-k8s.io
  scope: Namespaced
  names: {kind: %[1]s, plural: %[2]s}
  versions:
  - name: v1beta2
    served: true
    storage: true
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
    subresources: {%[3]s}`, kind, plural, subresources)
	}
	return []string{
		definition("MachineDeployment", "machinedeployments",
			"status: {}, scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas, labelSelectorPath: .status.selector}"),
		definition("Machine", "machines", "status: {}"),
	}
}
