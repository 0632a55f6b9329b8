package attached

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/provisioning"
)

// askingQueue is a jobQueue with a provisioning check that nothing answers but the test.
func (c *cluster) askingQueue(config string) {
	c.t.Helper()
	c.Apply(fmt.Sprintf(`{apiVersion: kueue.x-k8s.io/v1beta2, kind: AdmissionCheck, metadata: {name: %[1]s}, spec: {
  controllerName: kueue.x-k8s.io/provisioning-request, parameters: {apiGroup: kueue.x-k8s.io, kind: ProvisioningRequestConfig, name: %[1]s}}}`, c.namespace))
	c.Await("admissioncheck/"+c.namespace, "{.status.conditions[0].reason}", "BadParametersRef")
	c.Apply(fmt.Sprintf("{apiVersion: kueue.x-k8s.io/v1beta2, kind: ProvisioningRequestConfig, metadata: {name: %s}, spec: {provisioningClassName: by.example.com, %s}}", c.namespace, config))
	c.jobQueue("main", 4, "admissionChecksStrategy: {admissionChecks: [{name: "+c.namespace+"}]}")
}

func (c *cluster) awaitRequest(w *kueue.Workload, attempt int) (request *provisioning.Request) {
	c.t.Helper()
	requests, err := provisioning.NewClient(c.config)
	require.NoError(c.t, err)
	c.eventually(func(collect *assert.CollectT) {
		request, err = requests.In(c.namespace).Get(c.t.Context(), fmt.Sprintf("%s-%s-%d", w.Name, c.namespace, attempt), metav1.GetOptions{})
		require.NoError(collect, err)
	})
	return request
}

func (c *cluster) answerRequest(request *provisioning.Request, message string, conditions ...string) {
	c.t.Helper()
	requests, err := provisioning.NewClient(c.config)
	require.NoError(c.t, err)
	request.Status = provisioning.Status{ClassDetails: map[string]string{"host": "node"}}
	for _, condition := range conditions {
		request.Status.Conditions = append(request.Status.Conditions,
			metav1.Condition{Type: condition, Status: metav1.ConditionTrue, Reason: condition, Message: message, LastTransitionTime: metav1.Now()})
	}
	answered, err := requests.In(c.namespace).UpdateStatus(c.t.Context(), request, metav1.UpdateOptions{})
	require.NoError(c.t, err)
	*request = *answered
}

func (c *cluster) awaitNoRequests() {
	c.t.Helper()
	c.eventually(func(collect *assert.CollectT) {
		assert.Empty(collect, c.Kubectl("get", "provisioningrequests,podtemplates", "-o", "name"))
	})
}

func TestProvisioningCheckAsksAnyAutoscaler(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	c.askingQueue(`parameters: {a: config, b: config}, retryStrategy: {backoffLimitCount: 1, backoffBaseSeconds: 1},
  podSetUpdates: {nodeSelector: [{key: kubernetes.io/hostname, valueFromProvisioningClassDetail: host}]}`)
	job := c.submitJob("pair", withJobPods(2), func(job *batchv1.Job) { job.Annotations[provisioning.ParameterPrefix+"b"] = "job" })
	w := c.awaitJobWorkload(job, func(w *kueue.Workload) bool {
		return len(w.Status.AdmissionChecks) == 1 && w.Status.AdmissionChecks[0].Message != ""
	})

	first := c.awaitRequest(w, 1)
	assert.Contains(t, w.Status.AdmissionChecks[0].Message, "No autoscaler has answered the ProvisioningRequest "+first.Name)
	assert.Equal(t, provisioning.Spec{
		ClassName: "by.example.com", Parameters: map[string]string{"a": "config", "b": "job"},
		PodSets: []provisioning.PodSet{{Template: provisioning.TemplateRef{Name: "ppt-" + first.Name + "-main"}, Count: 2}},
	}, first.Spec)
	assert.Empty(t, first.OwnerReferences, "the host would collect it after a loss of Sluice's data")
	c.Await("podtemplate/ppt-"+first.Name+"-main", "{.metadata.ownerReferences[0].uid} {.template.spec.nodeSelector}", string(first.UID)+` {"kubernetes.io/os":"linux"}`)
	assert.Contains(t, c.Refused("", "patch", "provisioningrequests", first.Name, "--type=merge", "-p", `{"spec":{"parameters":null}}`), "cannot be changed")

	c.answerRequest(first, "out of stock", provisioning.Failed)
	second := c.awaitRequest(w, 2)
	assert.True(t, *c.currentJob("pair").Spec.Suspend)
	c.answerRequest(second, "here", provisioning.Provisioned)
	for _, pod := range c.awaitRunning("job-name=pair", 2) {
		assert.Equal(t, second.Name, pod.Annotations[provisioning.ConsumeAnnotation])
		assert.Equal(t, "by.example.com", pod.Annotations[provisioning.ClassAnnotation])
		assert.Equal(t, "node", pod.Spec.NodeSelector[corev1.LabelHostname])
	}

	c.answerRequest(second, "taken back", provisioning.Provisioned, provisioning.CapacityRevoked)
	c.awaitJobWorkload(job, func(w *kueue.Workload) bool { return !*w.Spec.Active && lacksQuota(w) })
	assert.NotContains(t, c.currentJob("pair").Spec.Template.Annotations, provisioning.ConsumeAnnotation)
	c.awaitNoRequests()

	other := c.submitJob("other")
	c.awaitRequest(c.awaitJobWorkload(other, hasCondition(kueue.WorkloadQuotaReserved)), 1)
	c.Kubectl("delete", "job", "other")
	c.awaitNoRequests()
}

func TestProvisioningCheckSaysWhatTheHostRefused(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	c.askingQueue("")
	c.Apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: none}, spec: {hard: {count/podtemplates: 0}}}")
	c.Await("resourcequota/none", "{.status.used.count/podtemplates}", "0")
	w := c.awaitJobWorkload(c.submitJob("refused"), func(w *kueue.Workload) bool {
		return len(w.Status.AdmissionChecks) == 1 && w.Status.AdmissionChecks[0].Message != ""
	})
	assert.Regexp(t, "creating the PodTemplate .* exceeded quota: none", w.Status.AdmissionChecks[0].Message)
	c.Kubectl("delete", "resourcequota", "none")
	c.awaitRequest(w, 1)
}

func TestExternalAutoscalerFollowsTheConfiguration(t *testing.T) {
	t.Parallel()
	configured := func(fields string) string {
		file := filepath.Join(t.TempDir(), "config.yaml")
		require.NoError(t, os.WriteFile(file, []byte("{apiVersion: sluice.dev/v1alpha1, kind: Configuration, clusterAutoscaler: {enabled: true, mode: External, "+fields+"}}"), 0o600))
		return "--config=" + file
	}
	const deployment, container = "deployment/sluice-cluster-autoscaler", "{.spec.template.spec.containers[0]"
	config := configured("expander: least-waste, skipNodesWithSystemPods: false")
	c := ownCluster(t, config).in("sluice-system")

	printed, _, err := c.cli("", "config", "print", config, "--kubeconfig", c.kubeconfig)
	require.NoError(t, err)
	c.Await(deployment, container+".name}", "cluster-autoscaler")
	image := c.Field(deployment, container+".image}")
	assert.Contains(t, printed, "image: "+image+"\n")
	assert.Contains(t, image, "/cluster-autoscaler:v1.")
	assert.Contains(t, c.Field(deployment, container+".args[*]}"), "--expander=least-waste")
	assert.Contains(t, c.Field(deployment, container+".args[*]}"), "--skip-nodes-with-system-pods=false")
	c.awaitRunning("app.kubernetes.io/component=cluster-autoscaler", 1)
	c.eventually(func(collect *assert.CollectT) {
		_, stderr, err := c.Try("", "get", "provisioningrequests", "-A", "--as=system:serviceaccount:sluice-system:sluice-cluster-autoscaler")
		assert.NoError(collect, err, stderr)
	})

	c.Kubectl("set", "image", deployment, "cluster-autoscaler=other")
	c.Await(deployment, container+".image}", image)

	c.attach(configured("kubernetesVersion: 1.22.5"))
	c.Await(deployment, container+".image}", "registry.k8s.io/autoscaling/cluster-autoscaler:v1.22.2")
	assert.Contains(t, c.Field(deployment, container+".args[*]}"), "--expander=random")

	c.attach()
	c.AwaitGone(deployment)
}
