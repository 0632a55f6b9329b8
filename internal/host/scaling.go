package host

import (
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/provisioning"
)

// UpstreamAutoscaler names the Deployment, ServiceAccount and roles of the autoscaler that mode External runs.
const UpstreamAutoscaler = Name + "-cluster-autoscaler"

// grant is rules for the whole cluster, and for Sluice's namespace.
type grant struct{ cluster, namespace []rbacv1.PolicyRule }

// scalingRules is what Sluice may do only in one mode of the autoscaler.
func scalingRules(mode v1alpha1.AutoscalerMode) grant {
	switch mode {
	case v1alpha1.AutoscalerBuiltin:
		return grant{cluster: []rbacv1.PolicyRule{
			rule(provisioning.Group, of("provisioningrequests/status"), of("update")),
			rule("apps", of("daemonsets"), of("list", "watch")),
			rule("policy", of("poddisruptionbudgets"), of("list", "watch")),
			// A NodeGroup may name anything that can be scaled.
			rule(rbacv1.APIGroupAll, of("*/scale"), of("get", "patch")),
			rule("cluster.x-k8s.io", of("machinedeployments", "machinesets"), of("get")),
			rule("cluster.x-k8s.io", of("machines"), of("list", "watch", "patch")),
			rule("", of("nodes"), of("patch")),
			rule("", of("pods/eviction"), of("create")),
		}}
	case v1alpha1.AutoscalerExternal:
		return grant{namespace: []rbacv1.PolicyRule{rule("apps", of("deployments"), of("create", "patch"), UpstreamAutoscaler)}}
	}
	return grant{}
}

// ScalingRBAC is the roles and bindings that Sluice has besides in one mode of the autoscaler.
func ScalingRBAC(namespace string, mode v1alpha1.AutoscalerMode) []runtime.Object {
	name := Name + "-node-groups"
	if mode == v1alpha1.AutoscalerExternal {
		name = Name + "-external-autoscaler"
	}
	return scalingRules(mode).objects(namespace, name, Name)
}

// UpstreamAutoscalerRBAC is the upstream autoscaler's ServiceAccount, and what it needs with its Cluster API provider.
func UpstreamAutoscalerRBAC(namespace string) []runtime.Object {
	read := of("get", "list", "watch")
	needs := grant{
		cluster: []rbacv1.PolicyRule{
			rule("", of("namespaces", "persistentvolumeclaims", "persistentvolumes", "pods", "podtemplates", "replicationcontrollers", "services"), read),
			rule("", of("nodes"), append(read, "update", "patch")),
			rule("", of("pods/eviction"), of("create")),
			rule("", of("pods/status"), of("update")),
			rule("", of("events"), of("create", "patch")),
			rule("apps", of("daemonsets", "replicasets", "statefulsets"), read),
			rule("batch", of("jobs"), read),
			rule("policy", of("poddisruptionbudgets"), read),
			rule("storage.k8s.io", of("csidrivers", "csinodes", "csistoragecapacities", "storageclasses", "volumeattachments"), read),
			rule("resource.k8s.io", of("deviceclasses", "resourceclaims", "resourceslices"), read),
			rule(provisioning.Group, of("provisioningrequests", "provisioningrequests/status"), append(read, "update", "patch", "delete")),
			rule("cluster.x-k8s.io", of(
				"machinedeployments", "machinedeployments/scale", "machinepools", "machinepools/scale", "machines", "machinesets", "machinesets/scale",
			), append(read, "update", "patch")),
			// A provider's machine templates tell the size of a node in an empty group.
			rule("infrastructure.cluster.x-k8s.io", of(rbacv1.ResourceAll), read),
		},
		namespace: []rbacv1.PolicyRule{
			rule("", of("configmaps"), append(read, "create")),
			rule("", of("configmaps"), of("update", "delete"), "cluster-autoscaler-status"),
			rule("coordination.k8s.io", of("leases"), of("create")),
			rule("coordination.k8s.io", of("leases"), of("get", "update"), "cluster-autoscaler"),
		},
	}
	return append([]runtime.Object{account(namespace, UpstreamAutoscaler)}, needs.objects(namespace, UpstreamAutoscaler, UpstreamAutoscaler)...)
}

func (g grant) objects(namespace, name, account string) (objects []runtime.Object) {
	if g.cluster != nil {
		objects = append(objects, clusterRole(name, g.cluster...), clusterBinding(name, subject(namespace, account)))
	}
	if g.namespace != nil {
		objects = append(objects, role(namespace, name, g.namespace), binding(namespace, name, subject(namespace, account)))
	}
	return objects
}

// autoscalerRBAC is what an administrator's credentials set up for the autoscaler.
func (h *Host) autoscalerRBAC() []runtime.Object {
	objects := ScalingRBAC(h.Namespace, h.settings.AutoscalerMode())
	if h.settings.AutoscalerMode() == v1alpha1.AutoscalerExternal {
		objects = append(objects, UpstreamAutoscalerRBAC(h.Namespace)...)
	}
	return objects
}
