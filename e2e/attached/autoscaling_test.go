package attached

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/e2e/internal/provider"
)

var scaleUps = flag.Int("scale-ups", 0, "how many scale-ups of each kind TestScaleUpLatency times")

const (
	// hasty removes a node as soon as it may. A node may still take 15 minutes to come, so no test races the provider.
	hasty = "enabled: true, scaleDownUnneededTime: 1s, scaleDownDelayAfterAdd: 0s"
	disk  = "disk.example.com"

	nodesCheck = `
apiVersion: kueue.x-k8s.io/v1beta2
kind: ProvisioningRequestConfig
metadata: {name: nodes}
spec: {provisioningClassName: best-effort-atomic-scale-up.autoscaling.x-k8s.io, retryStrategy: {backoffBaseSeconds: 1}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata: {name: nodes}
spec: {controllerName: kueue.x-k8s.io/provisioning-request, parameters: {apiGroup: kueue.x-k8s.io, kind: ProvisioningRequestConfig, name: nodes}}`
)

// cloud is a cluster with a provider. Each of its tests has a namespace, and a group and a queue of that name.
type cloud struct {
	*cluster
	provider *provider.Provider
}

func newCloud(t *testing.T) cloud {
	c := cloud{cluster: ownCluster(t, autoscalerFlag(t, hasty))}
	c.Apply(provider.Definitions()...)
	c.Kubectl("wait", "--for=condition=Established", "--timeout=2m", "crd/machines.cluster.x-k8s.io", "crd/machinedeployments.cluster.x-k8s.io")
	c.Apply("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: disk}, provisioner: "+disk+"}", nodesCheck)
	var err error
	c.provider, err = provider.Start(t.Context(), c.config)
	require.NoError(t, err)
	t.Cleanup(func() { assert.Empty(t, c.provider.Mistakes()) })
	return c
}

func autoscalerFlag(t *testing.T, fields string) string {
	file := filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, os.WriteFile(file, []byte("{apiVersion: sluice.dev/v1alpha1, kind: Configuration, clusterAutoscaler: {"+fields+"}}"), 0o600))
	return "--config=" + file
}

func (c cloud) run(t *testing.T, name string, test func(cloud)) {
	t.Run(name, func(t *testing.T) { test(c.enter(t, name)) })
}

func (c cloud) enter(t *testing.T, name string) cloud {
	c.cluster = connect(t, c.testHost, c.kubeconfig).in(name)
	c.Apply(fmt.Sprintf(`
{apiVersion: v1, kind: Namespace, metadata: {name: %[1]s}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: %[1]s}, spec: {nodeLabels: {test: %[1]s}}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: %[1]s}
spec:
  namespaceSelector: {}
  resourceGroups: [{coveredResources: [cpu], flavors: [{name: %[1]s, resources: [{name: cpu, nominalQuota: 100}]}]}]
  admissionChecksStrategy: {admissionChecks: [{name: nodes}]}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: main}, spec: {clusterQueue: %[1]s}}
---
`, name) + c.machines(name) + "\n---\n" + c.group(name))
	return c
}

// machines makes nodes of 2 CPUs and 3 disks, for the test's flavor.
func (c cloud) machines(name string) string {
	return fmt.Sprintf(`{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineDeployment, metadata: {name: %[1]s},
  spec: {replicas: 0, node: {labels: {pool: %[1]s, test: %[2]s}, capacity: {cpu: "2", memory: 4Gi, pods: "110"}, volumeLimits: {%[3]s: 3}}}}`, name, c.namespace, disk)
}

func (c cloud) group(name string) string {
	return fmt.Sprintf(`{apiVersion: sluice.dev/v1alpha1, kind: NodeGroup, metadata: {name: %[1]s}, spec: {
  scaleTargetRef: {apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineDeployment, namespace: %[2]s, name: %[1]s}, maxSize: 8, nodeSelector: {pool: %[1]s},
  template: {allocatable: {cpu: 2, memory: 4Gi}, labels: {test: %[2]s}, volumeLimits: {%[3]s: 3}}}}`, name, c.namespace, disk)
}

// hold keeps the nodes of the test's group from joining.
func (c cloud) hold() (release func()) {
	c.Kubectl("annotate", "machinedeployment", c.namespace, provider.Hold+"=")
	return func() { c.Kubectl("annotate", "machinedeployment", c.namespace, provider.Hold+"-") }
}

func (c cloud) sizes(group string) (sizes []int32) {
	for _, resize := range c.provider.Resizes(group) {
		sizes = append(sizes, resize.To)
	}
	return sizes
}

// awaitEmpty also checks that the group grew once, to that size, and has only shrunk since.
func (c cloud) awaitEmpty(group string, peak int32) {
	c.t.Helper()
	c.Await("nodegroup/"+group, "{.status.targetSize} {.status.readyNodes}{.status.removals}", "0 0")
	c.eventually(func(t *assert.CollectT) { assert.Contains(t, c.sizes(group), int32(0)) })
	sizes := c.sizes(group)
	assert.Equal(c.t, peak, sizes[0], "%v", sizes)
	assert.IsDecreasing(c.t, sizes)
	assert.Empty(c.t, c.Kubectl("get", "nodes", "-l", "pool="+group, "-o", "name"))
}

func (c cloud) awaitCheck(job *batchv1.Job, message string) {
	c.t.Helper()
	c.awaitJobWorkload(job, func(w *kueue.Workload) bool {
		return len(w.Status.AdmissionChecks) == 1 && w.Status.AdmissionChecks[0].Message == message
	})
}

func (c cloud) awaitEvent(namespace, name, text string) {
	c.t.Helper()
	c.eventually(func(t *assert.CollectT) {
		events, err := c.kube.CoreV1().Events(namespace).List(c.t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + name})
		require.NoError(t, err)
		var all string
		for _, event := range events.Items {
			all += event.Reason + ": " + event.Message + "\n"
		}
		assert.Contains(t, all, text)
	})
}

func (c cloud) awaitField(object, path, text string) {
	c.t.Helper()
	c.eventually(func(t *assert.CollectT) { assert.Contains(t, c.Field(object, path), text) })
}

func (c cloud) endJob(name string, pods int) {
	c.t.Helper()
	for _, pod := range c.awaitRunning("job-name="+name, pods) {
		c.exitPod(pod.Name, 0)
	}
}

func withJobCPU(cpu string) func(*batchv1.Job) {
	return func(job *batchv1.Job) { job.Spec.Template.Spec = directedPodSpec(cpu) }
}

func TestAutoscaling(t *testing.T) {
	t.Parallel()
	c := newCloud(t)
	t.Run("at once", func(t *testing.T) {
		for name, test := range map[string]func(cloud){
			"zero": growFromZero, "fit": growWithNodeFit, "disks": growForDisks, "maximum": stopAtTheMaximum, "faults": explainFaultyTargets,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(c.enter(t, name))
			})
		}
	})
	// These restart Sluice.
	c.run(t, "crash", crashDuringAScaleUp)
	c.run(t, "drain", crashDuringADrain)
	c.run(t, "together", useEveryFeatureTogether)
	c.run(t, "never", giveUpOnNodes)
}

func growFromZero(c cloud) {
	release := c.hold()
	job := c.submitJob("six", withJobPods(6), withJobCPU("1"))
	c.awaitCheck(job, "Waiting for 3 nodes of group zero")
	c.Await("nodegroup/zero", "{.status.message}", "Waiting for 3 nodes")
	assert.True(c.t, *c.currentJob("six").Spec.Suspend)
	assert.Regexp(c.t, `zero +0 +8 +3 +0 +\S+ +Waiting for 3 nodes`, c.Kubectl("get", "nodegroups"))
	for want, command := range map[string][]string{
		`zero node group.*0 of 3 ready.*\s+Waiting for 3 nodes`: {"status"},
		`waiting for 3 nodes of group zero`:                     {"list", "-n", "zero"},
		`Waiting\s+for\s+3\s+nodes\s+of\s+group\s+zero`:         {"explain", "job/six", "-n", "zero"},
	} {
		stdout, stderr, _ := c.cli("", command...)
		assert.Regexp(c.t, want, stdout, stderr)
	}

	release()
	c.endJob("six", 6)
	c.awaitEmpty("zero", 3)
	c.awaitEvent("default", "zero", "ScaledUp: Grew from 0 to 3 nodes, for the ProvisioningRequest zero/job-six-")
	c.awaitEvent("default", "zero", "NodeRemoved: The node zero-")
}

// A DaemonSet leaves room for only two of the three pods that a node would take.
func growWithNodeFit(c cloud) {
	c.Kubectl("annotate", "resourceflavor", "fit", "sluice.dev/node-fit=true")
	c.Apply(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {selector: {matchLabels: {app: agent}}, template: {metadata: {labels: {app: agent}},
  spec: {nodeSelector: {test: fit}, containers: [{name: main, image: agent, resources: {requests: {cpu: 500m}}}]}}}}`)
	c.submitJob("six", withJobPods(6), withJobCPU("600m"))
	c.awaitRunning("app=agent", 3)
	c.endJob("six", 6)
	c.Await("nodegroup/fit", "{.status.targetSize} {.status.readyNodes}{.status.removals}", "0 0")
	assert.EqualValues(c.t, 3, slices.Max(c.sizes("fit")))
}

// The CPUs would fit on one node. kube-scheduler confirms the count, since it binds every pod under the same limit.
func growForDisks(c cloud) {
	storage := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	claim := corev1.PersistentVolumeClaimSpec{
		StorageClassName: new("disk"), AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}, Resources: corev1.VolumeResourceRequirements{Requests: storage},
	}
	c.submitJob("seven", withJobPods(7), func(job *batchv1.Job) {
		job.Spec.Template.Spec.Volumes = append(job.Spec.Template.Spec.Volumes, corev1.Volume{
			Name: "data", VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: claim}}},
		})
	})
	var pods *corev1.PodList
	c.eventually(func(t *assert.CollectT) {
		var err error
		pods, err = c.kube.CoreV1().Pods(c.namespace).List(c.t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		require.Len(t, pods.Items, 7)
	})
	// The test provisions the volumes, for want of a CSI driver.
	for _, pod := range pods.Items {
		name := pod.Name + "-data"
		_, err := c.kube.CoreV1().PersistentVolumes().Create(c.t.Context(), &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeSpec{
			Capacity: storage, AccessModes: claim.AccessModes, PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: disk, VolumeHandle: name}},
		}}, metav1.CreateOptions{})
		require.NoError(c.t, err)
		claim.VolumeName = name
		_, err = c.kube.CoreV1().PersistentVolumeClaims(c.namespace).Create(c.t.Context(), &corev1.PersistentVolumeClaim{Spec: claim, ObjectMeta: metav1.ObjectMeta{
			Name: name, Annotations: map[string]string{"pv.kubernetes.io/bind-completed": "yes"},
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(&pod, corev1.SchemeGroupVersion.WithKind("Pod"))},
		}}, metav1.CreateOptions{})
		require.NoError(c.t, err)
	}
	nodes := map[string]bool{}
	for _, pod := range c.awaitRunning("job-name=seven", 7) {
		nodes[pod.Spec.NodeName] = true
	}
	assert.Len(c.t, nodes, 3)
	c.endJob("seven", 7)
	c.awaitEmpty("disks", 3)
}

func stopAtTheMaximum(c cloud) {
	c.Kubectl("patch", "nodegroup", "maximum", "--type=merge", "-p", `{"spec":{"maxSize":2}}`)
	job := c.submitJob("six", withJobPods(6), withJobCPU("1"))
	c.awaitCheck(job, "No node group can grow for all of its pods: group maximum would exceed its maximum of 2 nodes")
	c.Await("nodegroup/maximum", "{.status.targetSize} {.status.message}", "0 Waiting pods need more than its maximum of 2 nodes")
	c.Kubectl("delete", "job", "six")
	c.awaitNoRequests()

	// Ordinary Pods take what there is.
	c.submitJob("plain", withJobPods(3), withJobCPU("2"), withoutJobQueue, func(job *batchv1.Job) { job.Spec.Template.Spec.NodeSelector = map[string]string{"test": "maximum"} })
	c.awaitRunning("job-name=plain", 2)
	c.Await("nodegroup/maximum", "{.status.message}", "Cannot grow: it is at its maximum of 2 nodes")
	waiting := c.Kubectl("get", "pods", "--field-selector=status.phase=Pending", "-o", "jsonpath={.items[0].metadata.name}")
	c.awaitEvent(c.namespace, waiting, "NotTriggerScaleUp: No node group can grow for it: group maximum would exceed its maximum of 2 nodes")
	c.Kubectl("delete", "job", "plain")
	c.Await("nodegroup/maximum", "{.status.targetSize} {.status.readyNodes}{.status.removals}{.status.message}", "0 0")
	assert.EqualValues(c.t, 2, slices.Max(c.sizes("maximum")))
}

func explainFaultyTargets(c cloud) {
	c.Apply(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: any}, spec: {replicas: 0, selector: {matchLabels: {app: any}},
  template: {metadata: {labels: {app: any}}, spec: {containers: [{name: main, image: any}]}}}}`)
	for i, fault := range [][2]string{
		{"apiVersion: apps/v1, kind: Deployment, namespace: faults, name: any", "Waiting for 1 node"},
		{"apiVersion: apps/v1, kind: Deployment, namespace: faults, name: typo", `the target Deployment faults/typo cannot be read: deployments.apps "typo" not found`},
		{"apiVersion: apps/v1, kind: Deployment, name: any", "spec.scaleTargetRef needs a namespace for this kind"},
		{"apiVersion: apps/v1, kind: DaemonSet, namespace: faults, name: any", "its kind has no scale subresource"},
		{"apiVersion: apps/v1, kind: Pool, name: any", "apps/v1 has no such kind"},
		{"apiVersion: example.com/v1, kind: Pool, name: any", "the host does not serve example.com/v1"},
	} {
		c.Apply(fmt.Sprintf("{apiVersion: sluice.dev/v1alpha1, kind: NodeGroup, metadata: {name: fault-%d}, spec: {scaleTargetRef: {%s}, minSize: 1, maxSize: 1, nodeSelector: {pool: none}}}", i, fault[0]))
		c.awaitField(fmt.Sprint("nodegroup/fault-", i), "{.status.message}", fault[1])
	}
	c.Await("deployment/any", "{.spec.replicas}", "1")
	c.Await("nodegroup/fault-0", `{.status.conditions[?(@.type=="CanShrink")].reason}`, "GrowOnly")
	c.Warned("", "delete", "nodegroup", "fault-0", "fault-1", "fault-2", "fault-3", "fault-4", "fault-5")
}

func crashDuringAScaleUp(c cloud) {
	release := c.hold()
	job := c.submitJob("three", withJobPods(3), withJobCPU("1"))
	c.Await("machinedeployment/crash", "{.spec.replicas}", "2")
	deadline := c.Field("nodegroup/crash", "{.status.scaleUp.deadline}")
	require.NotEmpty(c.t, deadline)
	c.attach(autoscalerFlag(c.t, hasty))
	// A status that has seen this edit is the new process's.
	c.Kubectl("patch", "nodegroup", "crash", "--type=merge", "-p", `{"spec":{"maxSize":9}}`)
	c.Await("nodegroup/crash", "{.status.conditions[0].observedGeneration} {.status.scaleUp.deadline}", "2 "+deadline)
	c.awaitCheck(job, "Waiting for 2 nodes of group crash")
	release()
	c.awaitRunning("job-name=three", 3)

	// Without its data, Sluice is given the group again. The node with one pod is half empty, and must stay.
	c.sluice.Kill()
	require.NoError(c.t, os.RemoveAll(filepath.Join(c.dir, "data")))
	c.attach(autoscalerFlag(c.t, hasty), "--manifests="+c.fileWith(c.group("crash")+"\n---"+nodesCheck))
	c.awaitField("nodegroup/crash", "{.status.keptNodes[0].reason}", "runs for the Workload job-three-")
	c.endJob("three", 3)
	c.awaitEmpty("crash", 2)
	assert.False(c.t, slices.ContainsFunc(c.kubelet.Killed(), func(pod *corev1.Pod) bool { return pod.Namespace == c.namespace }))
}

func crashDuringADrain(c cloud) {
	c.Apply(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {minAvailable: 0, selector: {matchLabels: {app: web}}}}`,
		`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}},
  spec: {nodeSelector: {test: drain}, terminationGracePeriodSeconds: 3600, containers: [{name: main, image: web, resources: {requests: {cpu: 100m}}}]}}}}`)
	pod := c.awaitRunning("app=web", 1)[0]
	node, marks := "node/"+pod.Spec.NodeName, `{.spec.taints[?(@.effect=="NoSchedule")].key} {.spec.unschedulable}`
	release := c.holdPod(pod.Name)
	c.Kubectl("label", "node", "node", "test=drain")
	c.awaitField("nodegroup/drain", "{.status.keptNodes[0].reason}", "has the PodDisruptionBudget web, which allows no disruption")

	// The control plane has no controller for budgets.
	c.Kubectl("patch", "pdb", "web", "--subresource=status", "--type=merge", "-p", `{"status":{"observedGeneration":1,"disruptionsAllowed":1,"currentHealthy":1,"expectedPods":1}}`)
	c.Await("pod/"+pod.Name, `{.metadata.deletionGracePeriodSeconds} {.status.conditions[?(@.type=="DisruptionTarget")].reason}`, "600 EvictionByEvictionAPI")
	c.Await(node, marks, "ToBeDeletedByClusterAutoscaler true")
	c.sluice.Kill()
	c.Kubectl("annotate", node, "cluster-autoscaler.kubernetes.io/scale-down-disabled=true")
	c.attach(autoscalerFlag(c.t, hasty))
	c.Await(node, "{.spec.taints}{.spec.unschedulable}", "")
	c.awaitEvent("default", "drain", "ScaleDownCancelled: Keeping the node "+pod.Spec.NodeName+" after all: it is annotated")

	c.Kubectl("annotate", node, "cluster-autoscaler.kubernetes.io/scale-down-disabled-")
	c.Await(node, marks, "ToBeDeletedByClusterAutoscaler true")
	c.sluice.Kill()
	release()
	c.attach(autoscalerFlag(c.t, hasty))
	c.awaitEmpty("drain", 1)
	assert.Equal(c.t, "node", c.awaitRunning("app=web", 1)[0].Spec.NodeName)
}

func giveUpOnNodes(c cloud) {
	c.hold()
	c.attach(autoscalerFlag(c.t, "enabled: false"))
	assert.Contains(c.t, c.Warned(c.group("never"), "apply", "-f", "-", "--server-side", "--force-conflicts"), "a NodeGroup has no effect without an enabled clusterAutoscaler")
	job := c.submitJob("pair", withJobPods(2), withJobCPU("2"))
	w := c.awaitJobWorkload(job, func(w *kueue.Workload) bool {
		return len(w.Status.AdmissionChecks) == 1 && strings.HasPrefix(w.Status.AdmissionChecks[0].Message, "No autoscaler has answered")
	})
	assert.Empty(c.t, c.Field("provisioningrequests/"+w.Name+"-nodes-1", "{.status}"))
	assert.Empty(c.t, c.sizes("never"))

	c.attach(autoscalerFlag(c.t, hasty+", maxNodeProvisionTime: 2s"))
	c.awaitEvent("default", "never", "ScaleUpTimedOut: 2 nodes did not come within 2s. The group backs off for 5m0s")
	c.awaitEvent(c.namespace, w.Name, "Retrying after failure: The group never could not grow, and no other can: 2 nodes did not come within 2s")
	c.awaitEmpty("never", 2)
	assert.Empty(c.t, c.Kubectl("get", "machines", "-o", "name"))

	// The backoff outlasts a restart, so the next attempt goes to the group that is less liked.
	assert.Contains(c.t, c.Warned("", "patch", "nodegroup", "never", "--type=merge", "-p", `{"spec":{"priority":1}}`), "spec.priority has no effect without the expander priority")
	c.attach(autoscalerFlag(c.t, hasty+", expander: priority"))
	c.Apply(c.machines("second"), c.group("second"))
	c.endJob("pair", 2)
	c.awaitEmpty("second", 2)
	assert.Equal(c.t, []int32{2, 0}, c.sizes("never"))
	assert.Contains(c.t, c.Field("nodegroup/never", "{.status.message}"), "Cannot grow: it backs off until")
}

// TestScaleUpLatency is a benchmark that needs the harness. It asserts nothing about time.
func TestScaleUpLatency(t *testing.T) {
	if *scaleUps == 0 {
		t.Skip("it runs with -scale-ups N")
	}
	c := newCloud(t).enter(t, "latency")
	c.hold()
	c.Kubectl("patch", "nodegroup", "latency", "--type=merge", "-p", `{"spec":{"maxSize":10000}}`)
	c.Await("nodegroup/latency", "{.status.conditions[0].observedGeneration}", "2")
	for kind, submit := range map[string]func(name string){
		"a queued Job": func(name string) { c.submitJob(name, withJobCPU("2")) },
		"a Pod": func(name string) {
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: directedPodSpec("2")}
			pod.Spec.NodeSelector = map[string]string{"test": "latency"}
			c.createPods(pod)
		},
	} {
		var took []time.Duration
		for range *scaleUps {
			before, began := len(c.sizes("latency")), time.Now()
			submit(fmt.Sprint("demand-", before))
			c.eventually(func(t *assert.CollectT) { assert.Len(t, c.sizes("latency"), before+1) })
			took = append(took, c.provider.Resizes("latency")[before].At.Sub(began))
		}
		slices.Sort(took)
		t.Logf("from %s to its scale-up: median %s, longest %s", kind, took[len(took)/2].Round(time.Millisecond), took[len(took)-1].Round(time.Millisecond))
	}
}
