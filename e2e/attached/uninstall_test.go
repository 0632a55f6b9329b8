package attached

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sluice.dev/sluice/internal/cli/uninstall"
	"sluice.dev/sluice/internal/host"
)

func TestUninstall(t *testing.T) {
	t.Parallel()
	c := ownCluster(t)
	c.permitUninstall("hook")
	c.Apply(roomForTwo, jobInLine("running"), podInLine("running"))
	c.awaitRunning("", 2)
	migrated := strings.Replace(podInLine("gated"), "spec: {", "spec: {schedulingGates: [{name: kueue.x-k8s.io/topology}], ", 1)
	c.Apply(jobInLine("waiting"), migrated)

	stdout, stderr, err := c.cli("", "uninstall")
	require.Error(t, err)
	assert.Contains(t, stdout, "ungate Pod default/gated")
	assert.Contains(t, stderr, "nothing was changed")
	_, stderr, err = c.cli("", "uninstall", "--yes", "--namespace", "other")
	require.Error(t, err)
	assert.Contains(t, stderr, "is in the namespace sluice-system")

	// A live server puts nothing back.
	assert.Contains(t, c.succeeds("uninstall", "--yes", "--as", "hook"), "These Jobs stay suspended:\n  default/waiting (queue line)\nTo start")
	c.checkUninstalled()
	c.awaitRunning("name=gated", 1)
	require.Error(t, c.sluice.Wait(), "it exits without its permissions")
	stdout = c.succeeds("uninstall")
	assert.Contains(t, stdout, "Nothing of Sluice's")
	assert.Contains(t, stdout, "default/waiting")

	// An APIService without a server holds up the deletion of any namespace, until it is back or uninstalled.
	c.attach()
	c.sluice.Kill()
	c.deleteNamespaceInVain("outage")
	c.attach()
	c.AwaitGone("namespace/outage")
	c.Apply(podInLine("later"))
	c.sluice.Kill()
	c.deleteNamespaceInVain("dead")
	assert.Contains(t, c.succeeds("uninstall", "--yes", "--as", "hook"), "ungate Pod default/later")
	c.checkUninstalled()
	c.AwaitGone("namespace/dead")

	c.awaitRunning("", 4)
	assert.Empty(t, c.kubelet.Killed())
}

// permitUninstall gives a user what the chart gives its hook.
func (c *cluster) permitUninstall(user string) {
	name, rbac := metav1.ObjectMeta{Name: user}, c.kube.RbacV1()
	_, err := rbac.ClusterRoles().Create(c.t.Context(), &rbacv1.ClusterRole{ObjectMeta: name, Rules: uninstall.ClusterRules()}, metav1.CreateOptions{})
	require.NoError(c.t, err)
	_, err = rbac.Roles(host.DefaultNamespace).Create(c.t.Context(), &rbacv1.Role{ObjectMeta: name, Rules: uninstall.NamespaceRules()}, metav1.CreateOptions{})
	require.NoError(c.t, err)
	c.Kubectl("create", "clusterrolebinding", user, "--clusterrole", user, "--user", user)
	c.in(host.DefaultNamespace).Kubectl("create", "rolebinding", user, "--role", user, "--user", user)
}

func (c *cluster) checkUninstalled() {
	c.t.Helper()
	const kinds = "apiservices,mutatingwebhookconfigurations,validatingwebhookconfigurations,clusterroles,clusterrolebindings," +
		"roles,rolebindings,serviceaccounts,services,endpointslices,configmaps"
	for name := range strings.FieldsSeq(c.Kubectl("get", kinds, "--all-namespaces", "-o", "name")) {
		assert.NotRegexp(c.t, "sluice|kueue", name)
	}
	assert.NotContains(c.t, c.Field("pods", "{..finalizers}{..schedulingGates}"), "kueue")
}

func (c *cluster) deleteNamespaceInVain(name string) {
	c.t.Helper()
	namespaces := c.kube.CoreV1().Namespaces()
	_, err := namespaces.Create(c.t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	require.NoError(c.t, err)
	require.NoError(c.t, namespaces.Delete(c.t.Context(), name, metav1.DeleteOptions{}))
	c.eventually(func(collect *assert.CollectT) {
		namespace, err := namespaces.Get(c.t.Context(), name, metav1.GetOptions{})
		require.NoError(collect, err)
		assert.True(collect, slices.ContainsFunc(namespace.Status.Conditions, func(condition corev1.NamespaceCondition) bool {
			return condition.Status == corev1.ConditionTrue
		}))
	})
}
