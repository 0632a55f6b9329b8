package uninstall

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/cli/admin"
	"sluice.dev/sluice/internal/host"
)

// permissions are the ServiceAccounts, roles and bindings that any installation can have.
func permissions(namespace string) (refs []admin.Ref) {
	objects := slices.Concat(
		host.RBAC(namespace), host.UpstreamAutoscalerRBAC(namespace), host.JobKindsRBAC(namespace, make([]v1alpha1.JobKind, 1)),
		host.ScalingRBAC(namespace, v1alpha1.AutoscalerBuiltin), host.ScalingRBAC(namespace, v1alpha1.AutoscalerExternal),
	)
	for _, object := range slices.Backward(objects) {
		refs = append(refs, admin.RefTo(object))
	}
	return refs
}

// registration is what a server keeps on the host.
func registration(namespace string) []admin.Ref {
	refs := []admin.Ref{{Kind: admin.ValidatingWebhooks, Name: host.Name}, {Kind: admin.MutatingWebhooks, Name: host.Name}}
	for _, name := range host.APIServiceNames() {
		refs = append(refs, admin.Ref{Kind: admin.APIService, Name: name})
	}
	return append(refs,
		admin.Ref{Kind: corev1.SchemeGroupVersion.WithKind("Service"), Namespace: namespace, Name: host.Name},
		admin.Ref{Kind: corev1.SchemeGroupVersion.WithKind("Endpoints"), Namespace: namespace, Name: host.Name},
		admin.Ref{Kind: discoveryv1.SchemeGroupVersion.WithKind("EndpointSlice"), Namespace: namespace, Name: host.Name},
		admin.Ref{Kind: admin.ConfigMap, Namespace: namespace, Name: host.CAConfigMap},
		admin.Ref{Kind: coordinationv1.SchemeGroupVersion.WithKind("Lease"), Namespace: namespace, Name: host.Name},
		admin.Ref{Kind: appsv1.SchemeGroupVersion.WithKind("Deployment"), Namespace: namespace, Name: host.UpstreamAutoscaler},
	)
}

// ClusterRules and NamespaceRules are all the permissions that the command needs.
func ClusterRules() []rbacv1.PolicyRule {
	return append(removalRules(false),
		rule(admin.Resource(admin.CRD).Group, admin.Resource(admin.CRD).Resource, "list"),
		rule(authorizationv1.GroupName, "subjectaccessreviews", "create"),
		rule(batchv1.GroupName, "jobs", "list"),
		rule(corev1.GroupName, "pods", "list", "patch"),
	)
}

// NamespaceRules apply in Sluice's namespace.
func NamespaceRules() []rbacv1.PolicyRule {
	pause := rule(corev1.GroupName, "configmaps", "get")
	pause.ResourceNames = []string{host.PauseConfigMap}
	return append(removalRules(true), pause)
}

func removalRules(namespaced bool) (rules []rbacv1.PolicyRule) {
	var last admin.Ref
	for _, ref := range slices.Concat(permissions(host.DefaultNamespace), registration(host.DefaultNamespace)) {
		if namespaced != (ref.Namespace != "") {
			continue
		}
		if ref.Kind != last.Kind {
			rules = append(rules, rule(ref.Kind.Group, admin.Resource(ref.Kind).Resource, "get", "delete"))
		}
		current := &rules[len(rules)-1]
		current.ResourceNames, last = append(current.ResourceNames, ref.Name), ref
	}
	return rules
}

func rule(group, resource string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs}
}
