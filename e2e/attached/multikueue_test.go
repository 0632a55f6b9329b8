package attached

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/e2e/internal/kubectl"
	"sluice.dev/sluice/e2e/internal/lab"
	"sluice.dev/sluice/internal/host"
	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/workload"
)

const sendingChecks = "admissionChecksStrategy: {admissionChecks: [{name: %s}]}"

// beside is a namespace of the same name as other's.
func (c *cluster) beside(other *cluster) *cluster {
	c.Kubectl("create", "namespace", other.namespace)
	return c.in(other.namespace)
}

// identity applies one of the examples' roles, and returns a kubeconfig of its ServiceAccount.
func (c *cluster) identity(example, namespace, account string) []byte {
	kubectl.New(c.t, kubectlBinary, c.kubeconfig).Kubectl("apply", "-f", "../../examples/clusters/"+example)
	token, err := c.kube.CoreV1().ServiceAccounts(namespace).CreateToken(c.t.Context(), account, new(authenticationv1.TokenRequest), metav1.CreateOptions{})
	require.NoError(c.t, err)
	config := rest.AnonymousClientConfig(c.config)
	config.BearerToken = token.Status.Token
	text, err := lab.Kubeconfig(config)
	require.NoError(c.t, err)
	return text
}

func (c *cluster) deliverer() []byte {
	return c.identity("member-role.yaml", metav1.NamespaceSystem, "sluice-delivery")
}

// keepKubeconfig writes the Secret that is named after the cluster's namespace.
func (c *cluster) keepKubeconfig(namespace string, kubeconfig []byte) {
	c.in(namespace).Apply(fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: %s}\nstringData: {kubeconfig: %q}", c.namespace, kubeconfig))
}

// sendTo makes the queue main send its Jobs to members. The one that is pushed to is named after the namespace.
func (c *cluster) sendTo(others ...string) {
	c.Apply(fmt.Sprintf(`
apiVersion: kueue.x-k8s.io/v1beta2
kind: MultiKueueCluster
metadata: {name: %[1]s}
spec: {clusterSource: {kubeConfig: {location: %[1]s}}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: MultiKueueConfig
metadata: {name: %[1]s}
spec: {clusters: [%[2]s]}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata: {name: %[1]s}
spec: {controllerName: kueue.x-k8s.io/multikueue, parameters: {apiGroup: kueue.x-k8s.io, kind: MultiKueueConfig, name: %[1]s}}`,
		c.namespace, strings.Join(append(others, c.namespace), ", ")))
	c.jobQueue("main", 10, fmt.Sprintf(sendingChecks, c.namespace))
}

const activeReason = `{.status.conditions[?(@.type=="Active")].reason}`

func (c *cluster) awaitSending() {
	c.t.Helper()
	c.Await("admissioncheck/"+c.namespace, activeReason, "Active")
	c.Await("clusterqueue/"+c.namespace, activeReason, "Ready")
}

func jobHas(condition batchv1.JobConditionType) func(*batchv1.Job) bool {
	return func(job *batchv1.Job) bool {
		for _, c := range job.Status.Conditions {
			if c.Type == condition {
				return c.Status == corev1.ConditionTrue
			}
		}
		return false
	}
}

func jobShows(active, succeeded int32) func(*batchv1.Job) bool {
	return func(job *batchv1.Job) bool {
		return job.Status.Active == active && ptr.Deref(job.Status.Ready, 0) == active && job.Status.Succeeded == succeeded
	}
}

func (c *cluster) awaitNoCopies() {
	c.t.Helper()
	c.Await("jobs,workloads,pods", "{.items[*].metadata.name}", "")
}

// startOnMember submits the Job sent, and sees it run, whoever the two sides are.
func startOnMember(manager, member *cluster) *batchv1.Job {
	t := manager.t
	job := manager.submitJob("sent", withJobPods(2))
	assert.Equal(t, kueue.MultiKueueControllerName, ptr.Deref(job.Spec.ManagedBy, ""))
	member.awaitRunning("job-name=sent", 2)
	manager.awaitJob("sent", jobShows(2, 0))
	w := manager.awaitJobWorkload(job, hasCondition(kueue.WorkloadAdmitted))
	assert.Equal(t, manager.namespace, ptr.Deref(w.Status.ClusterName, ""))
	copied := member.currentJob("sent")
	assert.Equal(t, w.Name, copied.Labels[jobs.PrebuiltLabel])
	assert.Equal(t, "multikueue", copied.Labels[kueue.MultiKueueOriginLabel])
	assert.Equal(t, w.Name, member.awaitJobWorkload(copied, hasCondition(kueue.WorkloadAdmitted)).Name)
	assert.Empty(t, manager.Field("pods", "{.items[*].metadata.name}"))
	return job
}

// runOnMember takes a Job through a start, an eviction, a second start and its end.
func runOnMember(manager, member *cluster) {
	job := startOnMember(manager, member)
	manager.Kubectl("patch", "clusterqueue", manager.namespace, "--type=merge", "-p", `{"spec":{"stopPolicy":"HoldAndDrain"}}`)
	manager.awaitJobWorkload(job, lacksQuota)
	member.awaitNoCopies()
	manager.Kubectl("patch", "clusterqueue", manager.namespace, "--type=merge", "-p", `{"spec":{"stopPolicy":"None"}}`)
	endOnMember(manager, member, job)
}

func endOnMember(manager, member *cluster, job *batchv1.Job) {
	t := manager.t
	pods := member.awaitRunning("job-name=sent", 2)
	member.exitPod(pods[0].Name, 0)
	manager.awaitJob("sent", jobShows(1, 1))
	member.exitPod(pods[1].Name, 0)
	assert.EqualValues(t, 2, manager.awaitJob("sent", jobHas(batchv1.JobComplete)).Status.Succeeded)
	manager.awaitJobWorkload(job, hasCondition(kueue.WorkloadFinished))
	member.awaitNoCopies()
}

func TestMultiKueueWithKueueOnEitherSide(t *testing.T) {
	t.Parallel()
	upstream, process := kueueCluster(t)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(process.Output())
		}
	})
	t.Run("Kueue is the member", func(t *testing.T) {
		t.Parallel()
		manager := sharedCluster(t)
		member := connect(t, upstream.testHost, upstream.kubeconfig).beside(manager)
		member.jobQueue("main", 10, "")
		manager.keepKubeconfig(host.DefaultNamespace, member.deliverer())
		manager.sendTo()
		manager.awaitSending()
		runOnMember(manager, member)
	})
	t.Run("Kueue is the manager", func(t *testing.T) {
		t.Parallel()
		member := sharedCluster(t)
		manager := connect(t, upstream.testHost, upstream.kubeconfig).beside(member)
		member.jobQueue("main", 10, "")
		kubeconfig, err := os.ReadFile(member.kubeconfig)
		require.NoError(t, err)
		manager.Apply("apiVersion: v1\nkind: Namespace\nmetadata: {name: kueue-system}")
		manager.keepKubeconfig("kueue-system", kubeconfig)
		manager.sendTo()
		manager.awaitSending()
		endOnMember(manager, member, startOnMember(manager, member))
	})
}

func TestJobsRunOnMembers(t *testing.T) {
	t.Parallel()
	example, err := os.ReadFile(jobKindExample + "sluice.yaml")
	require.NoError(t, err)
	config := filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, os.WriteFile(config, append(example, "    managedBy: spec.managedBy\n"...), 0o600))
	member, manager := ownCluster(t, "--config", config), ownCluster(t, "--config", config)
	member.jobQueue("main", 10, "")
	manager.sendTo()
	pushed, credentials := "multikueuecluster/"+manager.namespace, member.deliverer()
	manager.Await(pushed, activeReason, "BadKubeConfig")
	manager.keepKubeconfig(host.DefaultNamespace, []byte(strings.Replace(string(credentials), "token:", "tokenFile:", 1)))
	manager.Await(pushed, activeReason, "InsecureKubeConfig")
	manager.keepKubeconfig(host.DefaultNamespace, credentials)
	manager.awaitSending()
	runOnMember(manager, member)

	t.Log("A Job that another controller manages is rejected.")
	foreign := manager.submitJob("foreign", func(job *batchv1.Job) { job.Spec.ManagedBy = new("example.com/other") })
	manager.awaitJobWorkload(foreign, func(w *kueue.Workload) bool { return !ptr.Deref(w.Spec.Active, true) })
	manager.awaitEventSaying("The owner is not managed by Kueue")

	t.Log("A manager that has lost its data takes up the Job where it runs. Its Workload's name is too long for a label.")
	name := strings.Repeat("long", 15)
	job := manager.submitJob(name, func(job *batchv1.Job) {
		job.Spec.BackoffLimit, job.Spec.TTLSecondsAfterFinished = new(int32(0)), new(int32(3600))
	})
	pod := member.awaitJobPod(name)
	manager.Kubectl("delete", "job/foreign")
	manager.sluice.Kill()
	require.NoError(t, os.RemoveAll(filepath.Join(manager.dir, "data")))
	manager.attach("--config", config)
	manager.sendTo()
	w := manager.awaitJobWorkload(job, func(w *kueue.Workload) bool { return w.Status.ClusterName != nil })
	assert.Zero(t, workload.Evictions(w))
	assert.Equal(t, pod.UID, member.awaitJobPod(name).UID)
	member.exitPod(pod.Name, 1)
	failed := manager.awaitJob(name, jobHas(batchv1.JobFailed))
	assert.Equal(t, batchv1.JobReasonBackoffLimitExceeded, failed.Status.Conditions[len(failed.Status.Conditions)-1].Reason)
	member.awaitNoCopies()

	t.Log("A divided Job, of which an agent fetches one share. The two members are one cluster under two names.")
	dir := t.TempDir()
	toManager, toMember := filepath.Join(dir, "manager"), filepath.Join(dir, "member")
	require.NoError(t, os.WriteFile(toManager, manager.identity("agent-role.yaml", host.DefaultNamespace, "agent-west"), 0o600))
	require.NoError(t, os.WriteFile(toMember, credentials, 0o600))
	manager.Apply(`
apiVersion: sluice.dev/v1alpha1
kind: MemberCluster
metadata: {name: west}
spec: {syncMode: Pull}
---
apiVersion: sluice.dev/v1alpha1
kind: PlacementPolicy
metadata: {name: halves}
spec: {replicaScheduling: {replicaSchedulingType: Divided, replicaDivisionPreference: Weighted}}`)
	agent, err := lab.StartAgent(t.Context(), sluiceBinary, dir, "--cluster-name", "west", "--manager-kubeconfig", toManager, "--kubeconfig", toMember, "--config", config)
	require.NoError(t, err)
	t.Cleanup(func() { agent.Kill(); t.Log(agent.Output()) })
	manager.sendTo("west")
	manager.Await("membercluster/west", `{.status.conditions[?(@.type=="Ready")].status}`, "True")
	assert.Contains(t, kubectl.New(t, kubectlBinary, toManager).Refused("", "get", "deliveries"), "act-as-agent")

	member.jobQueue("main", 3, "")
	job = manager.submitJob("wide", withJobPods(4), func(job *batchv1.Job) { job.Spec.Completions = new(int32(5)) })
	placement := "placement/" + manager.awaitJobWorkload(job, hasCondition(kueue.WorkloadQuotaReserved)).Name
	manager.eventually(func(collect *assert.CollectT) {
		states, _, _ := manager.Try("", "get", placement, "-o", "jsonpath={.status.shares[*].state}")
		assert.ElementsMatch(collect, []string{"Admitted", "Pending"}, strings.Fields(states))
	})
	assert.Empty(t, member.Field("jobs", "{.items[*].metadata.name}"), "no share starts before all are admitted")
	member.jobQueue("main", 4, "")
	pods := member.awaitRunning("", 4)
	manager.awaitJob("wide", jobShows(4, 0))
	for _, pod := range pods {
		member.exitPod(pod.Name, 0)
	}
	manager.awaitJob("wide", jobShows(1, 4))
	member.exitPod(member.awaitRunning("", 1)[0].Name, 0)
	assert.EqualValues(t, 5, manager.awaitJob("wide", jobHas(batchv1.JobComplete)).Status.Succeeded)
	member.awaitNoCopies()

	indexed := manager.submitJob("indexed", withJobPods(2), func(job *batchv1.Job) { job.Spec.CompletionMode = new(batchv1.IndexedCompletion) })
	manager.awaitJobWorkload(indexed, func(w *kueue.Workload) bool { return !ptr.Deref(w.Spec.Active, true) })
	manager.awaitEventSaying("an Indexed Job cannot be divided")

	t.Log("A described kind, which the member gets only after both couriers have connected.")
	manager.Kubectl("delete", "placementpolicy/halves", "job/indexed")
	member.Apply("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: renders}, rules: [{apiGroups: [example.com], resources: [renders], verbs: ['*']}]}")
	member.Kubectl("create", "clusterrolebinding", "renders", "--clusterrole=renders", "--serviceaccount=kube-system:sluice-delivery")
	for _, c := range []*cluster{manager, member} {
		require.NoError(t, c.plane.InstallCRDs(t.Context(), jobKindExample+"definition.yaml"))
	}
	member.restartControllers()
	const render = "render/sunrise"
	for _, route := range []string{manager.namespace, "west"} {
		manager.Kubectl("patch", "multikueueconfig", manager.namespace, "--type=merge", "-p", `{"spec":{"clusters":["`+route+`"]}}`)
		manager.Kubectl("create", "-f", jobKindExample+"render.yaml")
		member.Await(render, "{.spec.paused} {.spec.managedBy}", "false ")
		member.Kubectl("patch", render, "--subresource=status", "--type=merge", "-p", `{"status":{"conditions":[{"type":"Rendered","status":"True"}]}}`)
		assert.Equal(t, &route, manager.awaitWorkloadOf(render, hasCondition(kueue.WorkloadFinished)).Status.ClusterName)
		manager.Await(render, "{.status.conditions[0].type}", "Rendered")
		member.Await("renders,workloads", "{.items[*].metadata.name}", "")
		manager.Kubectl("delete", render)
	}
}

func (c *cluster) awaitEventSaying(text string) {
	c.t.Helper()
	c.eventually(func(collect *assert.CollectT) {
		events, err := c.kube.CoreV1().Events(c.namespace).List(c.t.Context(), metav1.ListOptions{})
		require.NoError(collect, err)
		assert.Contains(collect, events.String(), text)
	})
}
