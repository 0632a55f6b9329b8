package attached

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"

	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/manifests"
	"sluice.dev/sluice/internal/workload"
)

// TestFrameworksWithTheirOperators has Sluice manage everything, so any child that it mistook for a job would wait.
func TestFrameworksWithTheirOperators(t *testing.T) {
	needOperators(t)
	t.Parallel()
	config := filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, os.WriteFile(config, []byte("{apiVersion: sluice.dev/v1alpha1, kind: Configuration, manageJobsWithoutQueueName: true}"), 0o600))
	root := ownCluster(t, "--config", config)
	require.NoError(t, root.plane.InstallDefinitions(t.Context(), "appwrapper", "jobset", "kuberay", "lws", "trainer"))
	root.startOperators("jobset", "appwrapper", "kuberay", "lws", "trainer")
	root.restartControllers()
	root.Apply(roomyQueue)
	root.Kubectl("create", "-f", "testdata/frameworks/runtimes.yaml")
	all, err := manifests.Read([]string{"testdata/frameworks", "testdata/wrapped.yaml"})
	require.NoError(t, err)

	// No Ray answers in these pods, so a RayJob never gets as far as its submitter.
	pods := map[string]int{
		"JobSet/few-completions": 4, "TrainJob/bare": 2, "AppWrapper/wrapped": 4, "LeaderWorkerSet/lws-led": 3,
		"RayCluster/bare": 1, "RayJob/http": 1, "RayService/bare": 1,
	}
	clusters := map[string]*cluster{}
	for i, m := range all {
		name := m.Object.GetKind() + "/" + m.Object.GetName()
		if pods[name] == 0 {
			continue
		}
		c := root.in(fmt.Sprint("team-", i))
		text, err := yaml.Marshal(m.Object)
		require.NoError(t, err)
		c.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: "+c.namespace+"}}", "{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: main}, spec: {clusterQueue: roomy}}")
		c.Apply(string(text))
		clusters[name] = c
	}
	require.Len(t, clusters, len(pods))
	awaitRun := func() {
		for name, c := range clusters {
			t.Log(name, "runs")
			w := c.awaitWorkloadOf(name, hasCondition(kueue.WorkloadAdmitted))
			for _, pod := range c.awaitRunning("", pods[name]) {
				assert.Equal(t, "linux", pod.Spec.NodeSelector[corev1.LabelOSStable], "%s has its flavor", pod.Name)
				assert.Contains(t, workload.GangsOf(w), workload.GangOf(&pod), "%s is tied to its Workload", pod.Name)
			}
			assert.Equal(t, w.Name, c.Field("workloads", "{.items[*].metadata.name}"), "nothing under %s is queued again", name)
		}
	}
	awaitRun()
	root.drainRoomyQueue(kueue.HoldAndDrain)
	for name, c := range clusters {
		t.Log(name, "stops")
		c.awaitWorkloadOf(name, lacksQuota)
		list, err := c.kube.CoreV1().Pods(c.namespace).List(t.Context(), metav1.ListOptions{FieldSelector: "status.phase!=Failed,status.phase!=Succeeded"})
		require.NoError(t, err)
		assert.Empty(t, slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
			return slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: jobs.SchedulingGate})
		}), "the quota of %s is given back after its pods have gone", name)
	}
	root.drainRoomyQueue(kueue.None)
	awaitRun()

	for _, name := range []string{"JobSet/few-completions", "TrainJob/bare"} {
		c := clusters[name]
		for _, pod := range c.awaitRunning("", pods[name]) {
			c.exitPod(pod.Name, 0)
		}
		w := c.awaitWorkloadOf(name, hasCondition(kueue.WorkloadFinished))
		assert.Equal(t, kueue.WorkloadFinishedReasonSucceeded, workload.ConditionIf(w, kueue.WorkloadFinished, metav1.ConditionTrue).Reason)
	}
	for name, c := range clusters {
		t.Log(name, "goes")
		c.Kubectl("delete", name, "--wait=false")
		c.awaitNoWorkloads()
	}
}
