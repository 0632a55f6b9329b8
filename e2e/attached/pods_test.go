package attached

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// podQueues makes the LocalQueue main with room for some of queuedPod, and a priority class named after the namespace.
func (c *cluster) podQueues(room int) {
	c.t.Helper()
	c.jobQueue("main", room, "")
	_, err := c.kueue.WorkloadPriorityClasses().Create(c.t.Context(), &kueue.WorkloadPriorityClass{ObjectMeta: metav1.ObjectMeta{Name: c.namespace}, Value: 100}, metav1.CreateOptions{})
	require.NoError(c.t, err)
}

func queuedPod(name string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"kueue.x-k8s.io/queue-name": "main"}},
		Spec:       directedPodSpec("10m"),
	}
}

// groupPod is in the group that its name begins with, up to a dash.
func groupPod(name string, total int) *corev1.Pod {
	pod := queuedPod(name)
	pod.Labels["kueue.x-k8s.io/pod-group-name"], _, _ = strings.Cut(name, "-")
	pod.Annotations = map[string]string{"kueue.x-k8s.io/pod-group-total-count": strconv.Itoa(total)}
	return pod
}

func (c *cluster) tryPod(pod *corev1.Pod) (*corev1.Pod, error) {
	return c.kube.CoreV1().Pods(c.namespace).Create(c.t.Context(), pod, metav1.CreateOptions{})
}

func (c *cluster) createPods(pods ...*corev1.Pod) {
	c.t.Helper()
	for _, pod := range pods {
		_, err := c.tryPod(pod)
		require.NoError(c.t, err)
	}
}

func (c *cluster) getPod(name string) *corev1.Pod {
	c.t.Helper()
	pod, err := c.kube.CoreV1().Pods(c.namespace).Get(c.t.Context(), name, metav1.GetOptions{})
	require.NoError(c.t, err)
	return pod
}

func (c *cluster) deletePods(names ...string) {
	c.t.Helper()
	for _, name := range names {
		require.NoError(c.t, c.kube.CoreV1().Pods(c.namespace).Delete(c.t.Context(), name, metav1.DeleteOptions{}))
	}
}

// awaitPods waits until the namespace has just these Pods, each as NAME:STATE. The state is gated, terminating or
// the phase in lower case.
func (c *cluster) awaitPods(want string) {
	c.t.Helper()
	c.eventually(func(collect *assert.CollectT) {
		pods, err := c.kube.CoreV1().Pods(c.namespace).List(c.t.Context(), metav1.ListOptions{})
		require.NoError(collect, err)
		var found []string
		for _, pod := range pods.Items {
			state := strings.ToLower(string(pod.Status.Phase))
			if len(pod.Spec.SchedulingGates) > 0 {
				state = "gated"
			} else if state == "running" && pod.DeletionTimestamp != nil {
				state = "terminating"
			}
			found = append(found, pod.Name+":"+state)
		}
		assert.ElementsMatch(collect, strings.Fields(want), found)
	})
}

// awaitPodWorkload waits for a condition, as TYPE=STATUS or TYPE=REASON, of the Workload that a Pod owns.
func (c *cluster) awaitPodWorkload(pod, condition string) (w kueue.Workload) {
	c.t.Helper()
	conditionType, want, _ := strings.Cut(condition, "=")
	c.eventually(func(collect *assert.CollectT) {
		list, err := c.kueue.Workloads(c.namespace).List(c.t.Context(), metav1.ListOptions{})
		require.NoError(collect, err)
		i := slices.IndexFunc(list.Items, func(w kueue.Workload) bool {
			return slices.ContainsFunc(w.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Name == pod })
		})
		require.GreaterOrEqual(collect, i, 0, "the Pod %s owns no Workload", pod)
		w = list.Items[i]
		found := meta.FindStatusCondition(w.Status.Conditions, conditionType)
		require.NotNil(collect, found, "%s in %v", conditionType, w.Status.Conditions)
		assert.Contains(collect, []string{string(found.Status), found.Reason}, want)
	})
	return w
}

func (c *cluster) awaitPodEvent(text string) {
	c.t.Helper()
	c.eventually(func(collect *assert.CollectT) {
		events, err := c.kube.CoreV1().Events(c.namespace).List(c.t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.kind=Pod"})
		require.NoError(collect, err)
		var messages []string
		for _, event := range events.Items {
			messages = append(messages, event.Message)
		}
		assert.Contains(collect, strings.Join(messages, "\n"), text)
	})
}

func (c *cluster) awaitPodUsage(cpu string) {
	c.t.Helper()
	c.eventually(func(collect *assert.CollectT) {
		queue, err := c.kueue.ClusterQueues().Get(c.t.Context(), c.namespace, metav1.GetOptions{})
		require.NoError(collect, err)
		require.NotEmpty(collect, queue.Status.FlavorsReservation)
		assert.Equal(collect, cpu, queue.Status.FlavorsReservation[0].Resources[0].Total.String())
	})
}

func TestPodGroupsRunWholeAndInTurn(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	c.podQueues(3)

	c.createPods(groupPod("first-a", 2))
	c.awaitPodEvent(`the group "first" has 1 of its 2 Pods`)
	c.awaitPods("first-a:gated")
	c.createPods(groupPod("first-b", 2), groupPod("second-a", 2), groupPod("second-b", 2))
	// There is room for one Pod of the second group.
	c.awaitPodWorkload("second-a", "QuotaReserved=Pending")
	c.awaitPods("first-a:running first-b:running second-a:gated second-b:gated")
	spec := c.getPod("first-b").Spec
	assert.Equal(t, map[string]string{"kubernetes.io/os": "linux"}, spec.NodeSelector)
	assert.Contains(t, spec.Tolerations, corev1.Toleration{Key: "spot", Operator: corev1.TolerationOpExists})

	c.createPods(groupPod("first-excess", 2))
	c.awaitPods("first-a:running first-b:running second-a:gated second-b:gated")
	c.exitPod("first-a", 1)
	c.awaitPodWorkload("first-a", "WaitingForReplacementPods=PodsFailed")
	c.createPods(groupPod("first-c", 2))
	c.deletePods("first-a")
	c.awaitPods("first-b:running first-c:running second-a:gated second-b:gated")

	// A Pod that succeeds gives its quota back.
	c.exitPod("first-b", 0)
	c.awaitPods("first-b:succeeded first-c:running second-a:running second-b:running")
	c.exitPod("first-c", 0)
	c.awaitPodWorkload("first-c", "Finished=Succeeded")
	c.deletePods("first-b", "first-c")
	c.awaitPods("second-a:running second-b:running")

	release := c.holdPod("second-a")
	for _, name := range []string{"urgent-a", "urgent-b"} {
		pod := groupPod(name, 2)
		pod.Labels["kueue.x-k8s.io/priority-class"] = c.namespace
		c.createPods(pod)
	}
	victim := c.awaitPodWorkload("second-a", "Evicted=Preempted")
	c.awaitPods("second-a:terminating second-b:failed urgent-a:gated urgent-b:gated")
	assert.Equal(t, "WorkloadEvictedDueToPreempted", c.Field("pod/second-a", `{.status.conditions[?(@.type=="TerminationTarget")].reason}`))
	c.awaitPodWorkload("second-a", "QuotaReserved=True")
	release()
	c.awaitPods("second-a:failed second-b:failed urgent-a:running urgent-b:running")
	c.awaitPodWorkload("second-a", "WaitingForReplacementPods=Preempted")

	c.createPods(groupPod("second-c", 2), groupPod("second-d", 2))
	c.awaitPods("second-c:gated second-d:gated urgent-a:running urgent-b:running")
	c.deletePods("urgent-a", "urgent-b")
	c.awaitPods("second-c:running second-d:running")
	assert.Equal(t, victim.UID, c.awaitPodWorkload("second-c", "WaitingForReplacementPods=False").UID)

	c.Kubectl("delete", "workload/second", "--wait=false")
	c.awaitPods("")
	c.awaitPodUsage("0")
}

func TestPodsAndDeploymentsAreQueuedOneByOne(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	c.podQueues(2)
	c.createPods(queuedPod("plain"))
	c.awaitPods("plain:running")

	template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "web"}}, Spec: directedPodSpec("10m")}
	template.Spec.RestartPolicy = corev1.RestartPolicyAlways
	_, err := c.kube.AppsV1().Deployments(c.namespace).Create(t.Context(), &appsv1.Deployment{
		ObjectMeta: queuedPod("web").ObjectMeta,
		Spec:       appsv1.DeploymentSpec{Replicas: new(int32(2)), Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: template},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	c.Await("localqueue/main", "{.status.admittedWorkloads} {.status.pendingWorkloads}", "2 1")
	assert.Equal(t, "linux", c.awaitRunning("app=web", 1)[0].Spec.NodeSelector[corev1.LabelOSStable])
	c.exitPod("plain", 1)
	c.awaitPodWorkload("plain", "Finished=Failed")
	c.awaitRunning("app=web", 2)

	// The ReplicaSet replaces a preempted Pod, and the replacement waits.
	urgent := queuedPod("urgent")
	urgent.Labels["kueue.x-k8s.io/priority-class"] = c.namespace
	c.createPods(urgent)
	c.awaitRunning("!app", 1)
	c.awaitRunning("app=web", 1)
	c.Await("localqueue/main", "{.status.admittedWorkloads} {.status.pendingWorkloads}", "2 1")
	c.deletePods("urgent")
	c.awaitRunning("app=web", 2)

	c.Kubectl("delete", "deployment/web", "pod/plain", "--wait=false")
	c.awaitPods("")
	c.awaitPodUsage("0")
}

func TestPodsCannotPassTheirQueue(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	c.podQueues(3)
	c.Kubectl("create", "rolebinding", "edit", "--clusterrole=edit", "--user=ann")
	ann := c.as("ann")
	c.eventually(func(collect *assert.CollectT) {
		_, err := ann.kube.CoreV1().Pods(c.namespace).List(t.Context(), metav1.ListOptions{})
		assert.NoError(collect, err)
	})

	// A Job's Pod is not queued again, even with the labels of a queued Pod.
	copied := queuedPod("").ObjectMeta
	copied.Labels["kueue.x-k8s.io/managed"] = "true"
	job, err := ann.kube.BatchV1().Jobs(c.namespace).Create(t.Context(), &batchv1.Job{
		ObjectMeta: queuedPod("job").ObjectMeta,
		Spec:       batchv1.JobSpec{Template: corev1.PodTemplateSpec{ObjectMeta: copied, Spec: directedPodSpec("10m")}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	child := c.awaitRunning("job-name=job", 1)[0]
	assert.NotContains(t, child.Labels, "kueue.x-k8s.io/managed")
	ann.createPods(groupPod("pair-a", 2), groupPod("pair-b", 2))
	c.awaitRunning("", 3)

	pinned := queuedPod("pinned")
	pinned.Spec.NodeName = child.Spec.NodeName
	_, err = ann.tryPod(pinned)
	assert.ErrorContains(t, err, "nodeName")

	for _, owner := range []metav1.OwnerReference{
		{APIVersion: "batch/v1", Kind: "Job", Name: job.Name, UID: job.UID},
		{APIVersion: "batch/v1", Kind: "Job", Name: job.Name, UID: "an-earlier-job"},
		{APIVersion: "apps/v1", Kind: "DaemonSet", Name: "agent", UID: "none"},
		{APIVersion: "v1", Kind: "Pod", Name: "pair-a", UID: c.getPod("pair-a").UID},
	} {
		pod := queuedPod("claimant")
		owner.Controller, pod.Labels["kueue.x-k8s.io/podset"] = new(true), "main"
		pod.OwnerReferences = []metav1.OwnerReference{owner}
		pod, err := ann.kube.CoreV1().Pods(c.namespace).Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		require.NoError(t, err)
		assert.NotEmpty(t, pod.Spec.SchedulingGates, "a Pod that claims the owner %v", owner)
	}

	// The group has the name of the Job's Workload.
	taken := c.awaitPodWorkload("job", "Admitted=True")
	namesake := groupPod("namesake", 1)
	namesake.Labels["kueue.x-k8s.io/pod-group-name"] = taken.Name
	ann.createPods(namesake)
	c.awaitPodEvent(taken.Name)

	// A replacement claims the role of a smaller Pod.
	c.exitPod("pair-b", 1)
	large := groupPod("pair-large", 2)
	large.Spec, large.Annotations["kueue.x-k8s.io/role-hash"] = directedPodSpec("20m"), c.getPod("pair-b").Annotations["kueue.x-k8s.io/role-hash"]
	ann.createPods(large)
	c.awaitPodEvent(`"pair-large"`)

	for patch, flaw := range map[string]string{
		`{"spec": {"schedulingGates": null}}`:                                    "Sluice",
		`{"metadata": {"labels": {"kueue.x-k8s.io/queue-name": null}}}`:          "queue-name",
		`{"metadata": {"labels": {"kueue.x-k8s.io/managed": null}}}`:             "managed",
		`{"metadata": {"labels": {"kueue.x-k8s.io/pod-group-name": "other"}}}`:   "pod-group-name",
		`{"metadata": {"annotations": {"sluice.dev/admission": "{}"}}}`:          "sluice.dev/admission",
		`{"metadata": {"annotations": {"kueue.x-k8s.io/role-hash": "another"}}}`: "role-hash",
	} {
		_, err := ann.kube.CoreV1().Pods(c.namespace).Patch(t.Context(), "pair-large", types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		assert.ErrorContains(t, err, flaw, patch)
	}
	assert.Contains(t, c.Refused("", "patch", "pod/pair-a", "--subresource=status", "-p", `{"metadata": {"annotations": {"sluice.dev/admission": null}}}`), "only Sluice may write it")
	assert.Contains(t, ann.Refused("", "label", "pod", child.Name, "kueue.x-k8s.io/managed=true"), "kueue.x-k8s.io/managed")
	if _, err := c.kube.CoreV1().Pods(c.namespace).Patch(t.Context(), "pair-large", types.StrategicMergePatchType,
		[]byte(`{"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "1"}}}]}}`), metav1.PatchOptions{}, "resize",
	); !apierrors.IsNotFound(err) { // Hosts before 1.33 cannot resize.
		assert.ErrorContains(t, err, "cannot grow")
	}

	c.awaitPods(child.Name + ":running pair-a:running pair-b:failed pair-large:gated namesake:gated")
	assert.Equal(t, taken.OwnerReferences, c.awaitPodWorkload("job", "Admitted=True").OwnerReferences)
	c.awaitPodUsage("30m")
}

func TestPodsOutliveSluiceAndItsData(t *testing.T) {
	t.Parallel()
	c := ownCluster(t)
	c.Kubectl("create", "namespace", "team")
	c = c.in("team")
	c.podQueues(3)
	c.createPods(groupPod("pair-a", 2), groupPod("pair-b", 2), queuedPod("plain"))
	c.awaitRunning("", 3)
	c.createPods(queuedPod("waiting"))
	c.awaitPodWorkload("waiting", "QuotaReserved=Pending")

	c.sluice.Kill()
	_, err := c.tryPod(queuedPod("late"))
	assert.ErrorContains(t, err, "webhook")
	c.Kubectl("patch", "pod/plain", "-p", `{"metadata": {"finalizers": null}}`)
	c.exitPod("pair-b", 1)
	template := corev1.PodTemplateSpec{ObjectMeta: queuedPod("").ObjectMeta, Spec: directedPodSpec("10m")}
	template.Labels["app"], template.Labels["kueue.x-k8s.io/managed"], template.Spec.RestartPolicy = "agent", "true", corev1.RestartPolicyAlways
	_, err = c.kube.AppsV1().DaemonSets(c.namespace).Create(t.Context(), &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: "agent"},
		Spec:       appsv1.DaemonSetSpec{Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: template},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	agent := c.awaitRunning("app=agent", 1)[0].Name
	c.in(metav1.NamespaceSystem).createPods(queuedPod("system"))

	require.NoError(t, os.RemoveAll(filepath.Join(c.dir, "data")))
	c.attach()
	c.podQueues(3)
	c.awaitPodWorkload("plain", "Admitted=True")
	c.awaitPodWorkload("pair-a", "WaitingForReplacementPods=True")
	c.awaitPodWorkload("waiting", "QuotaReserved=Pending")
	c.awaitPodUsage("30m")
	c.createPods(groupPod("pair-c", 2))
	c.awaitPods(agent + ":running pair-a:running pair-b:failed pair-c:running plain:running waiting:gated")
	assert.Empty(t, c.kubelet.Killed())

	require.NoError(t, c.kube.CoreV1().Namespaces().Delete(t.Context(), c.namespace, metav1.DeleteOptions{}))
	c.eventually(func(collect *assert.CollectT) {
		_, err := c.kube.CoreV1().Namespaces().Get(t.Context(), c.namespace, metav1.GetOptions{})
		assert.True(collect, apierrors.IsNotFound(err), err)
	})
	c.awaitPodUsage("0")
}
