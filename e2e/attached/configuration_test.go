package attached

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sluice.dev/sluice/e2e/internal/lab"
)

// TestKueuesStockConfiguration has it grow what a later Kueue's may have.
func TestKueuesStockConfiguration(t *testing.T) {
	t.Parallel()
	source, err := lab.KueueSource(t.Context())
	require.NoError(t, err)
	stock := filepath.Join(source, "config/components/manager/controller_manager_config.yaml")
	c := ownCluster(t, "--config", stock)
	warned := func() (settings []string) {
		for _, match := range regexp.MustCompile(`has no effect" setting="(.*?)"`).FindAllStringSubmatch(c.sluice.Output(), -1) {
			settings = append(settings, match[1])
		}
		return settings
	}
	plumbing := []string{"clientConnection", "controller", "health", "leaderElection", "metrics.bindAddress", "webhook"}
	c.Apply(roomForTwo, jobInLine("first"))
	c.awaitRunning("job-name=first", 1)
	assert.Equal(t, plumbing, warned())
	assert.NotRegexp(t, `(?i)jobset|kubeflow|ray\.io|appwrapper|leaderworkerset`, c.sluice.Output())

	later := filepath.Join(t.TempDir(), "later.yaml")
	text := strings.Replace(c.read(stock), `  - "pod"`, `  - "pod"`+"\n  - example.com/later", 1) +
		"\nresources: {quotaCheckStrategy: IgnoreUndeclared}\nmultiKueue: {incrementalDispatcherConfig: {stepSize: 2}}\n"
	require.NoError(t, os.WriteFile(later, []byte(text), 0o600))
	c.attach("--config", later)
	const required = "template: {metadata: {annotations: {kueue.x-k8s.io/podset-required-topology: rack}}, "
	c.Warned(strings.Replace(jobInLine("racked"), "template: {", required, 1), "create", "-f", "-")
	c.Apply(strings.Replace(jobInLine("second"), `"requests":{`, `"requests":{"memory":"1Mi",`, 1))
	assert.Contains(t, c.awaitRunning("job-name=second", 1)[0].Spec.Containers[0].Resources.Requests, corev1.ResourceMemory)
	assert.ElementsMatch(t, append(plumbing, "multiKueue.incrementalDispatcherConfig", "integrations.frameworks[example.com/later]"), warned())
	c.eventually(func(collect *assert.CollectT) {
		list, err := c.kueue.Workloads(c.namespace).List(t.Context(), metav1.ListOptions{LabelSelector: "kueue.x-k8s.io/job-uid=" + string(c.currentJob("racked").UID)})
		require.NoError(collect, err)
		require.Len(collect, list.Items, 1)
		assert.Contains(collect, fmt.Sprint(list.Items[0].Status.Conditions), `pod set main requires "rack"`)
	})
}
