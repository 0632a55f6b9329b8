package attached

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/workload"
)

func TestAttachedRunAsMember(t *testing.T) {
	c := sharedCluster(t)
	skipOnTarget(t, "it runs the built binary")
	ada := "ada-" + c.namespace
	c.Apply(openQueue(c.namespace))
	c.Kubectl("create", "rolebinding", "member", "--clusterrole=sluice-member", "--user="+ada)
	flags := []string{"--kubeconfig", c.kubeconfig, "--namespace", c.namespace, "--as", ada}
	run := func(args ...string) *exec.Cmd {
		return exec.CommandContext(t.Context(), sluiceBinary, append(append([]string{"run"}, flags...), args...)...)
	}
	c.eventually(func(t *assert.CollectT) {
		output, err := run("sh", "-c", "echo ran; exit 3").CombinedOutput()
		assert.EqualError(t, err, "exit status 3")
		assert.Contains(t, string(output), "ran\n")
	})

	long := run("--name", "long", "sleep", "600")
	require.NoError(t, long.Start())
	c.awaitBareWorkload("long", func(t *assert.CollectT, w *kueue.Workload) {
		assert.True(t, workload.Is(w, kueue.WorkloadPodsReady))
	})
	c.as(ada).Kubectl("delete", "workload", "long")
	require.EqualError(t, long.Wait(), "exit status 143")
}
