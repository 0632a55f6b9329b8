package host

import (
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sluice.dev/sluice/apis/v1alpha1"
)

// frameworkRules is for the kinds of other projects that Sluice queues, whether they are installed or not.
func frameworkRules() []rbacv1.PolicyRule {
	rules := []rbacv1.PolicyRule{
		// Parents, and owners on the way to a job.
		rule("apps", of("deployments", "replicasets", "statefulsets"), of("get")),
		rule("leaderworkerset.x-k8s.io", of("leaderworkersets"), of("get")),
		rule("trainer.kubeflow.org", of("clustertrainingruntimes", "trainingruntimes"), of("list", "watch")),
	}
	rules = append(rules, queueing("jobset.x-k8s.io", "jobsets")...)
	rules = append(rules, queueing("kubeflow.org", "jaxjobs", "mpijobs", "paddlejobs", "pytorchjobs", "tfjobs", "xgboostjobs")...)
	rules = append(rules, queueing("ray.io", "rayclusters", "rayjobs", "rayservices")...)
	rules = append(rules, queueing("sparkoperator.k8s.io", "sparkapplications")...)
	rules = append(rules, queueing("trainer.kubeflow.org", "trainjobs")...)
	return append(rules, queueing("workload.codeflare.dev", "appwrappers")...)
}

// queueing includes the status, which MultiKueue copies back.
func queueing(group string, resources ...string) []rbacv1.PolicyRule {
	var statuses []string
	for _, resource := range resources {
		statuses = append(statuses, resource+"/status")
	}
	return []rbacv1.PolicyRule{rule(group, resources, of("get", "list", "watch", "patch", "delete")), rule(group, statuses, of("patch"))}
}

func jobKindRules(kinds []v1alpha1.JobKind) (rules []rbacv1.PolicyRule) {
	for _, kind := range kinds {
		rules = append(rules, queueing(schema.FromAPIVersionAndKind(kind.APIVersion, kind.Kind).Group, kind.Resource)...)
	}
	return rules
}

// JobKindsRBAC lets Sluice queue the kinds that its Configuration describes. The chart has a template to the same effect.
func JobKindsRBAC(namespace string, kinds []v1alpha1.JobKind) []runtime.Object {
	return grant{cluster: jobKindRules(kinds)}.objects(namespace, Name+"-job-kinds", Name)
}
