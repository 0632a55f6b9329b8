package frameworks

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	rbacv1 "k8s.io/api/rbac/v1"
	rbacvalidation "k8s.io/component-helpers/auth/rbac/validation"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/internal/host"
	"sluice.dev/sluice/internal/jobs"
)

func namesOf(adapters []jobs.Adapter) (names []string) {
	for _, adapter := range adapters {
		names = append(names, adapter.Kind().Framework)
	}
	return names
}

func TestAllAreOnByDefaultAndPermitted(t *testing.T) {
	assert.ElementsMatch(t, namesOf(All()), config.Default().Integrations.Frameworks)
	var granted []rbacv1.PolicyRule
	for _, object := range host.RBAC("") {
		if role, ok := object.(*rbacv1.ClusterRole); ok && role.Name == host.Name {
			granted = role.Rules
		}
	}
	for _, adapter := range All() {
		needed := rbacv1.PolicyRule{APIGroups: []string{adapter.Kind().Group}, Resources: []string{adapter.Kind().Resource}, Verbs: []string{"get"}}
		if _, queues := adapter.(jobs.Queuer); queues {
			needed.Verbs = append(needed.Verbs, "list", "watch", "patch", "delete")
		}
		_, missing := rbacvalidation.Covers(granted, []rbacv1.PolicyRule{needed})
		assert.Empty(t, missing)
	}
}

func TestEnabled(t *testing.T) {
	assert.Equal(t, []string{"ray.io/rayjob"}, namesOf(Enabled([]string{"ray.io/rayjob", "typo"})))
	assert.Equal(t, []string{"pod", "statefulset"}, namesOf(Enabled([]string{"statefulset"})))
	assert.Equal(t, "integrations.frameworks[typo]", Unknown([]string{"ray.io/rayjob", "typo"})[0].Setting)

	newer := Enabled([]string{"jobset.x-k8s.io/jobset"}, v1alpha1.JobKind{APIVersion: "jobset.x-k8s.io/v2", Kind: "JobSet"})
	assert.Len(t, newer, 1)
	assert.Equal(t, "v2", newer[0].Kind().Version)
	assert.False(t, slices.ContainsFunc(Portable(), func(p jobs.Portable) bool { return p.Kind().Kind == "SparkApplication" }), "it has no managedBy")
}
