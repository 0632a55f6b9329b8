package users

import (
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	visibility "sigs.k8s.io/kueue/apis/visibility/v1beta2"

	quotav1 "sluice.dev/sluice/apis/quota/v1"
	"sluice.dev/sluice/apis/v1alpha1"
)

// No request has these verbs. They decide which fields of a Workload somebody may write.
const (
	// VerbActAsMember, on Workloads, confines its holder to the fields that a member may write.
	VerbActAsMember = "act-as-member"
	// VerbAdmit, on Workloads, lifts that. Whoever has every verb has it.
	VerbAdmit = "admit"
	// VerbUse, on a WorkloadPriorityClass, lets a member give Workloads its priority.
	VerbUse = "use"
)

// VerbActAsAgent on a MemberCluster gives its holder those Deliveries of that cluster that their role allows.
const VerbActAsAgent = "act-as-agent"

func rule(verbs []string, group string, resources ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{Verbs: verbs, APIGroups: []string{group}, Resources: resources}
}

// NamespaceRules is what a member may do in their namespaces, standalone or attached.
func NamespaceRules() []rbacv1.PolicyRule {
	get, read, group := []string{"get"}, []string{"get", "list", "watch"}, kueue.GroupVersion.Group
	return []rbacv1.PolicyRule{
		rule(append(read, "create", "update", "patch", "delete", "deletecollection", VerbActAsMember), group, "workloads"),
		rule(append(get, "update", "patch"), group, "workloads/status"),
		rule(read, group, "localqueues", "localqueues/status"),
		rule(get, visibility.GroupVersion.Group, "localqueues/pendingworkloads"),
		rule(get, v1alpha1.GroupVersion().Group, "explanations"),
		rule(read, v1alpha1.GroupVersion().Group, "placements", "placements/status"),
		rule([]string{"create"}, v1alpha1.GroupVersion().Group, "trials"),
		rule(append(get, "list"), quotav1.GroupVersion.Group, "appliedclusterresourcequotas"),
		rule(read, corev1.GroupName, "events", "resourcequotas", "resourcequotas/status"),
		rule(get, corev1.GroupName, "namespaces"),
	}
}

// ClusterRules is what a member may read of the queues. A ClusterQueue's pending Workloads are not
// among it, because they name those of other namespaces.
func ClusterRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{rule([]string{"get", "list", "watch"}, kueue.GroupVersion.Group,
		"admissionchecks", "admissionchecks/status", "clusterqueues", "clusterqueues/status", "cohorts", "cohorts/status",
		"resourceflavors", "workloadpriorityclasses",
	)}
}

// AgentRules is all that the agent of a member cluster may do on its manager.
func AgentRules(cluster string) []rbacv1.PolicyRule {
	group := v1alpha1.GroupVersion().Group
	agent, heartbeat := rule([]string{VerbActAsAgent}, group, "memberclusters"), rule([]string{"get", "update"}, group, "memberclusters/status")
	agent.ResourceNames, heartbeat.ResourceNames = []string{cluster}, []string{cluster}
	return []rbacv1.PolicyRule{
		agent, heartbeat,
		rule([]string{"get", "list", "watch", "create"}, group, "deliveries"),
		rule([]string{"update"}, group, "deliveries/status"),
	}
}

// BasicRules is what a cluster would let every user do: discovery, and asking about oneself.
func BasicRules() []rbacv1.PolicyRule {
	create := []string{"create"}
	return []rbacv1.PolicyRule{
		rule(create, authorizationv1.GroupName, "selfsubjectaccessreviews", "selfsubjectrulesreviews"),
		rule(create, authenticationv1.GroupName, "selfsubjectreviews"),
		{Verbs: []string{"get"}, NonResourceURLs: []string{"/api", "/api/*", "/apis", "/apis/*", "/openapi/*", "/version", "/version/"}},
	}
}

// ClassRules lets a member use their priority classes.
func (u User) ClassRules() []rbacv1.PolicyRule {
	// A rule without names would be for all.
	if len(u.PriorityClasses) == 0 {
		return nil
	}
	use := rule([]string{VerbUse}, kueue.GroupVersion.Group, "workloadpriorityclasses")
	use.ResourceNames = u.PriorityClasses
	return []rbacv1.PolicyRule{use}
}
