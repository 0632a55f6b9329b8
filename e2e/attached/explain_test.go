package attached

import (
	"encoding/json"
	"errors"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sluice.dev/sluice/apis/v1alpha1"
)

func TestExplainAndTryJobs(t *testing.T) {
	c := sharedCluster(t)
	c.jobQueue("main", 3, "")
	c.Apply(`{apiVersion: kueue.x-k8s.io/v1beta2, kind: WorkloadPriorityClass, metadata: {name: ` + c.namespace + `}, value: 1}`)
	viewer, editor := "viewer-"+c.namespace, "editor-"+c.namespace
	c.Kubectl("create", "rolebinding", "viewer", "--clusterrole=view", "--user="+viewer)
	c.Kubectl("create", "rolebinding", "editor", "--clusterrole=edit", "--user="+editor)
	isStarted := func(job *batchv1.Job) bool { return !*job.Spec.Suspend }
	c.submitJob("runs", withJobPods(2), withJobLabel("kueue.x-k8s.io/max-exec-time-seconds", "3600"))
	c.awaitJob("runs", isStarted)

	try := func(user string, edits ...func(*batchv1.Job)) (status int, output string) {
		job := queuedJob("next", edits...)
		job.TypeMeta = metav1.TypeMeta{APIVersion: "batch/v1", Kind: "Job"}
		text, err := json.Marshal(job)
		require.NoError(t, err)
		stdout, stderr, err := c.cli(string(text), "try", "-f", "-", "-n", c.namespace, "--as", user)
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			status = exit.ExitCode()
		}
		return status, stdout + stderr
	}
	c.eventually(func(t *assert.CollectT) {
		status, output := try(editor)
		assert.Zero(t, status, output)
	})
	status, output := try(editor, withJobPods(2), withJobLabel("kueue.x-k8s.io/priority-class", c.namespace))
	require.Equal(t, 3, status, output)
	require.Contains(t, output, "job-runs-")
	status, output = try(editor, withoutJobQueue)
	require.Equal(t, 1, status, output)
	require.Contains(t, output, "would not be queued")
	_, output = try(viewer)
	require.Contains(t, output, "forbidden")
	require.Equal(t, "job.batch/runs", strings.TrimSpace(c.Kubectl("get", "jobs", "-o", "name")))

	c.submitJob("next", withJobPods(2))
	var explanation v1alpha1.Explanation
	c.eventually(func(t *assert.CollectT) {
		stdout, stderr, err := c.cli("", "explain", "job/next", "-n", c.namespace, "--as", viewer, "-o", "json")
		require.NoError(t, err, stderr)
		require.NoError(t, json.Unmarshal([]byte(stdout), &explanation))
	})
	require.NotNil(t, explanation.Status.Estimate.Start)
	remedy := explanation.Status.Remedies[0]
	require.Equal(t, "Run 1 pod instead of 2.", remedy.Message)
	c.Kubectl(remedy.Changes[0].Verb, remedy.Changes[0].Resource, remedy.Changes[0].Name, "--type=json", "-p", remedy.Changes[0].Patch)
	c.awaitJob("next", isStarted)
}
