package attached

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/discovery"
	"k8s.io/kube-openapi/pkg/util/proto"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// TestGitOps has Flux's library install Sluice and keep queues, and then looks at the host as Argo CD's cache does.
func TestGitOps(t *testing.T) {
	t.Parallel()
	if os.Getenv("FLUX") == "" {
		t.Skip("it needs Flux's library: run `make test-gitops`")
	}
	c := bareCluster(t)
	install, queues := c.read("../../deploy/sluice.yaml"), c.read("testdata/gitops.yaml")

	// Flux makes namespaces, and then tries all the rest before it applies any. So the queues need one of their own.
	_, err := c.tryFlux("apply", install+"\n---\n"+queues)
	require.ErrorContains(t, err, "no matches for kind")
	assert.Empty(t, c.Kubectl("get", "deployments", "--all-namespaces", "-o", "name"))
	c.flux("apply", install)
	attach := func() {
		c.attach()
		// The host takes up each of Sluice's groups in its own time.
		c.eventually(func(collect *assert.CollectT) {
			_, err := c.tryFlux("diff", strings.ReplaceAll(queues, "name: older, namespace", "name: unused, namespace"))
			assert.NoError(collect, err)
		})
	}
	attach()
	assert.Empty(t, c.drift("apply", install))

	assert.Len(t, c.drift("apply", queues), strings.Count(queues, "\nkind: ")-1)
	c.flux("wait", queues)
	c.flux("wait", "{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1beta2.kueue.x-k8s.io}}")
	c.Kubectl("wait", "--for=condition=Available", "apiservice/v1beta2.kueue.x-k8s.io")
	c.Kubectl("wait", "--for=condition=Active", "--timeout", patience.String(), "clusterqueue/team")
	assert.Empty(t, c.drift("diff", queues))
	assert.Empty(t, c.drift("apply", queues))
	attach()
	assert.Empty(t, c.drift("apply", queues), "after a restart")

	const quota = "{.spec.resourceGroups[0].flavors[0].resources[0].nominalQuota} {.spec.stopPolicy}"
	changed := strings.Replace(queues, "nominalQuota: 8", "nominalQuota: 9", 1)
	assert.Equal(t, []string{"ClusterQueue/team configured"}, c.drift("diff", changed))
	assert.Equal(t, "8 None", c.Field("clusterqueue/team", quota), "a dry run stores nothing")
	c.Kubectl("patch", "clusterqueue/team", "--type=merge", "-p", `{"spec": {"stopPolicy": "Hold"}}`)
	assert.Equal(t, []string{"ClusterQueue/team configured"}, c.drift("apply", changed))
	assert.Equal(t, "9 None", c.Field("clusterqueue/team", quota), "the edit by hand is undone")

	moved := strings.Replace(changed, "{clusterQueue: older}", "{clusterQueue: team}", 1)
	_, err = c.tryFlux("apply", moved)
	require.ErrorContains(t, err, "immutable")
	assert.Equal(t, []string{"LocalQueue/team/older created"}, c.drift("force", moved))
	c.flux("wait", moved)

	c.lookWhileDown(moved)
	attach()
	assert.Empty(t, c.drift("apply", moved))
	_, withoutNamespace, _ := strings.Cut(moved, "---\n")
	assert.Len(t, c.drift("prune", withoutNamespace), strings.Count(withoutNamespace, "\nkind: "))
}

// lookWhileDown holds what docs/gitops.md says of that.
func (c *cluster) lookWhileDown(queues string) {
	t, client := c.t, c.kube.Discovery()
	clusterQueue := kueue.GroupVersion.WithKind("ClusterQueue")
	// Argo CD builds this parser from the whole document, and one bad schema would stop it.
	hasSchema := func(t require.TestingT, kind schema.GroupVersionKind) bool {
		document, err := client.OpenAPISchema()
		require.NoError(t, err)
		models, err := proto.NewOpenAPIData(document)
		require.NoError(t, err)
		parser, err := managedfields.NewGVKParser(models, false)
		require.NoError(t, err)
		return parser.Type(kind) != nil
	}
	status := func(path string) (code int) {
		client.RESTClient().Get().AbsPath(path).MaxRetries(0).Do(t.Context()).StatusCode(&code)
		return code
	}
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		require.Equal(collect, http.StatusOK, status("/openapi/v3/apis/kueue.x-k8s.io/v1beta2"))
		assert.True(collect, hasSchema(collect, clusterQueue))
	}, patience, 20*poll)

	c.sluice.Kill()
	c.Await("apiservice/v1beta2.kueue.x-k8s.io", `{.status.conditions[?(@.type=="Available")].status}`, string(metav1.ConditionFalse))
	c.eventually(func(collect *assert.CollectT) {
		lists, err := client.ServerPreferredResources()
		failed, _ := discovery.GroupDiscoveryFailedErrorGroups(err)
		assert.Contains(collect, failed, kueue.GroupVersion)
		served, err := discovery.GroupVersionResources(lists)
		require.NoError(collect, err)
		assert.Contains(collect, served, schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"})
		assert.NotContains(collect, served, kueue.GroupVersion.WithResource("clusterqueues"))
	})
	for path, want := range map[string]int{
		"/apis": http.StatusOK, "/apis/kueue.x-k8s.io/v1beta2": http.StatusServiceUnavailable, "/apis/kueue.x-k8s.io/v1beta2/clusterqueues": http.StatusServiceUnavailable,
		"/openapi/v3": http.StatusOK, "/openapi/v3/apis/apps/v1": http.StatusOK, "/openapi/v3/apis/kueue.x-k8s.io/v1beta2": http.StatusServiceUnavailable,
	} {
		assert.Equal(t, want, status(path), path)
	}
	assert.True(t, hasSchema(t, clusterQueue), "the host keeps the last document that it got")
	_, err := c.tryFlux("apply", queues)
	assert.ErrorContains(t, err, "dry-run failed")
	assert.Equal(t, []string{"ConfigMap/team/other created"}, c.drift("apply", "{apiVersion: v1, kind: ConfigMap, metadata: {name: other, namespace: team}}"))
}

func (c *cluster) read(path string) string {
	text, err := os.ReadFile(path)
	require.NoError(c.t, err)
	return string(text)
}

func (c *cluster) tryFlux(verb, objects string) (string, error) {
	var stderr bytes.Buffer
	command := exec.CommandContext(c.t.Context(), os.Getenv("FLUX"), verb)
	command.Env = append(os.Environ(), "KUBECONFIG="+c.kubeconfig)
	command.Stdin, command.Stderr = strings.NewReader("---\n"+objects), &stderr
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, &stderr)
	}
	return string(output), nil
}

func (c *cluster) flux(verb, objects string) string {
	c.t.Helper()
	output, err := c.tryFlux(verb, objects)
	require.NoError(c.t, err)
	return output
}

// drift is Flux's lines about the objects that it did not find as they should be.
func (c *cluster) drift(verb, objects string) (lines []string) {
	c.t.Helper()
	output := strings.TrimSpace(c.flux(verb, objects))
	require.NotEmpty(c.t, output)
	for line := range strings.SplitSeq(output, "\n") {
		if !strings.HasSuffix(line, " unchanged") {
			lines = append(lines, line)
		}
	}
	return lines
}
