package host

import (
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	visibility "sigs.k8s.io/kueue/apis/visibility/v1beta2"

	quotav1 "sluice.dev/sluice/apis/quota/v1"
	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/provisioning"
	"sluice.dev/sluice/internal/users"
)

func rule(group string, resources, verbs []string, names ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: resources, Verbs: verbs, ResourceNames: names}
}

func of(words ...string) []string { return words }

// clusterRules is what Sluice may do anywhere on the host.
func clusterRules() []rbacv1.PolicyRule {
	// An apply that creates an object is authorized by that object's name, which a plain create is not.
	read, apply := of("get", "list", "watch"), of("get", "list", "watch", "create", "patch")
	return append([]rbacv1.PolicyRule{
		// Registration.
		rule("apiregistration.k8s.io", of("apiservices"), append(apply, "delete"), APIServiceNames()...),
		rule("admissionregistration.k8s.io", of("mutatingwebhookconfigurations", "validatingwebhookconfigurations"), apply, Name),
		rule("apiextensions.k8s.io", of("customresourcedefinitions"), of("list", "watch")),

		// Delegated authentication, authorization and admission. Services are those of the host's webhooks.
		rule("", of("configmaps"), read, AuthenticationConfigMap),
		rule("authentication.k8s.io", of("tokenreviews"), of("create")),
		rule("authorization.k8s.io", of("subjectaccessreviews"), of("create")),
		rule("admissionregistration.k8s.io", of(
			"mutatingadmissionpolicies", "mutatingadmissionpolicybindings", "mutatingwebhookconfigurations",
			"validatingadmissionpolicies", "validatingadmissionpolicybindings", "validatingwebhookconfigurations",
		), of("list", "watch")),
		rule("", of("services"), of("list", "watch")),

		// What a Workload's cost and its place in line depend on.
		rule("", of("namespaces"), read),
		rule("", of("limitranges"), of("list", "watch")),
		rule("node.k8s.io", of("runtimeclasses"), of("list", "watch")),
		rule("scheduling.k8s.io", of("priorityclasses"), read),

		// Node fit, which also reads Pods and claims.
		rule("", of("nodes", "persistentvolumes"), of("list", "watch")),
		rule("storage.k8s.io", of("csidrivers", "csinodes", "storageclasses", "volumeattachments"), of("list", "watch")),

		rule("", of("events"), of("get", "create", "update")),

		// Tenant quotas. Other kinds are counted with countingRole.
		rule("", of("persistentvolumeclaims", "resourcequotas", "services"), read),
		rule("", of("resourcequotas/status"), of("update", "patch")),

		// The provisioning check.
		rule("apiextensions.k8s.io", of("customresourcedefinitions"), of("get", "create", "patch"), provisioning.DefinitionName),
		rule(provisioning.Group, of("provisioningrequests"), of("get", "list", "watch", "create", "delete")),
		rule("", of("podtemplates"), of("get", "list", "watch", "create", "patch", "delete")),

		// The work that is queued.
		rule("batch", of("jobs"), of("get", "list", "watch", "patch", "delete")),
		rule("batch", of("jobs/status"), of("patch")),
		rule("", of("pods"), of("get", "list", "watch", "patch", "delete")),
		rule("", of("pods/status"), of("patch")),
	}, frameworkRules()...)
}

// namespaceRules is what Sluice may do in its own namespace.
func namespaceRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		rule("", of("services", "endpoints"), of("list", "watch", "create", "patch"), Name),
		rule("discovery.k8s.io", of("endpointslices"), of("list", "watch", "create", "patch", "delete"), Name),
		rule("", of("configmaps"), of("get", "list", "watch", "create", "patch"), CAConfigMap),
		rule("", of("configmaps"), of("list", "watch"), PauseConfigMap),
		// The kubeconfigs of member clusters.
		rule("", of("secrets"), of("list", "watch")),
		// In any mode, so that the upstream autoscaler is removed when the Configuration no longer asks for it.
		rule("apps", of("deployments"), of("list", "watch", "delete"), UpstreamAutoscaler),
		// The election among replicas. A create cannot be limited by name.
		rule("coordination.k8s.io", of("leases"), of("get", "create", "update")),
	}
}

// CountingRole lets Sluice count objects of any kind, as a quota may ask. Sluice runs without it, or with a narrower one.
const CountingRole = Name + "-count"

// countingRole lacks get, which on all resources would also open pods/exec and nodes/proxy.
func countingRole() *rbacv1.ClusterRole {
	return clusterRole(CountingRole, rule(rbacv1.APIGroupAll, of(rbacv1.ResourceAll), of("list", "watch")))
}

// userRoles are two that aggregate into the host's view, edit and admin, each of which includes the one before, and
// two that make a member, for an administrator to bind. None writes a LocalQueue, which grants quota.
func userRoles() []runtime.Object {
	viewer := clusterRole(Name+"-view",
		rule(kueue.GroupVersion.Group, of("localqueues", "localqueues/status", "workloads", "workloads/status"), of("get", "list", "watch")),
		rule(visibility.SchemeGroupVersion.Group, of("localqueues/pendingworkloads"), of("get")),
		rule(quotav1.GroupVersion.Group, of("appliedclusterresourcequotas"), of("get", "list")),
		rule(v1alpha1.GroupVersion().Group, of("explanations"), of("get")),
		rule(v1alpha1.GroupVersion().Group, of("placements", "placements/status"), of("get", "list", "watch")),
	)
	editor := clusterRole(Name+"-edit", rule(v1alpha1.GroupVersion().Group, of("trials"), of("create")))
	for _, into := range of("edit", "admin") {
		editor.Labels["rbac.authorization.k8s.io/aggregate-to-"+into] = "true"
	}
	for _, into := range of("view", "edit", "admin") {
		viewer.Labels["rbac.authorization.k8s.io/aggregate-to-"+into] = "true"
	}
	return []runtime.Object{viewer, editor, clusterRole(Name+"-member", users.NamespaceRules()...), clusterRole(Name+"-queue-reader", users.ClusterRules()...)}
}

// RBAC is Sluice's ServiceAccount in a namespace, its permissions, and the roles for users.
func RBAC(namespace string) []runtime.Object {
	subjects := subject(namespace, Name)
	return append([]runtime.Object{
		account(namespace, Name),
		clusterRole(Name, clusterRules()...),
		clusterBinding(Name, subjects),
		countingRole(),
		clusterBinding(CountingRole, subjects),
		role(namespace, Name, namespaceRules()),
		binding(namespace, Name, subjects),
	}, userRoles()...)
}

func account(namespace, name string) *corev1.ServiceAccount {
	return &corev1.ServiceAccount{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ServiceAccount"}, ObjectMeta: ObjectMeta(namespace, name)}
}

func subject(namespace, account string) []rbacv1.Subject {
	return []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: account}}
}

func role(namespace, name string, rules []rbacv1.PolicyRule) *rbacv1.Role {
	return &rbacv1.Role{TypeMeta: rbacKind("Role"), ObjectMeta: ObjectMeta(namespace, name), Rules: rules}
}

func binding(namespace, role string, subjects []rbacv1.Subject) *rbacv1.RoleBinding {
	return &rbacv1.RoleBinding{
		TypeMeta: rbacKind("RoleBinding"), ObjectMeta: ObjectMeta(namespace, role),
		RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: role}, Subjects: subjects,
	}
}

func clusterRole(name string, rules ...rbacv1.PolicyRule) *rbacv1.ClusterRole {
	return &rbacv1.ClusterRole{TypeMeta: rbacKind("ClusterRole"), ObjectMeta: ObjectMeta("", name), Rules: rules}
}

func clusterBinding(role string, subjects []rbacv1.Subject) *rbacv1.ClusterRoleBinding {
	return &rbacv1.ClusterRoleBinding{
		TypeMeta: rbacKind("ClusterRoleBinding"), ObjectMeta: ObjectMeta("", role),
		RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role}, Subjects: subjects,
	}
}

func rbacKind(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: kind}
}

// ObjectMeta names one of Sluice's own objects, and labels it as such.
func ObjectMeta(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: Labels()}
}
