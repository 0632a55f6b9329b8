package evaluator

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"

	"sluice.dev/sluice/internal/workload"
)

func parse[T any](t *testing.T, text string) *T {
	object := new(T)
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), object))
	return object
}

func costOf(t *testing.T, resource, text string) *Cost {
	e := For(schema.ParseGroupResource(resource))
	object := e.New()
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), object))
	return new(e.Cost(object))
}

func show(usage corev1.ResourceList) string {
	var items []string
	for _, name := range slices.Sorted(maps.Keys(usage)) {
		items = append(items, string(name)+"="+new(usage[name]).String())
	}
	return strings.Join(items, " ")
}

func TestUsage(t *testing.T) {
	const (
		apps      = "containers: [{resources: {requests: {cpu: 500m}}}, {resources: {requests: {cpu: 500m}}}], overhead: {cpu: 100m}"
		sidecar   = "{restartPolicy: Always, resources: {requests: {cpu: 200m}}}"
		setUp     = "{resources: {requests: {cpu: 2}}}"
		resized   = "spec: {containers: [{name: c, resources: {requests: {cpu: %}}}]}\nstatus: {containerStatuses: [{name: c, resources: {requests: {cpu: 2}}}]"
		refusedAt = ", conditions: [{type: PodResizePending, status: 'True', reason: Infeasible, observedGeneration: "
	)
	cpu := func(n string) string { return "count/pods=1 cpu=" + n + " pods=1 requests.cpu=" + n }
	for _, c := range []struct{ resource, object, want string }{
		{"pods", "spec: {" + apps + ", initContainers: [" + sidecar + ", " + setUp + "]}", cpu("2300m")},
		{"pods", "spec: {" + apps + ", initContainers: [" + setUp + ", " + sidecar + "]}", cpu("2100m")},
		{"pods", "spec: {" + apps + ", resources: {requests: {cpu: 3}}}", cpu("3100m")},
		{"pods", strings.Replace(resized, "%", "1", 1) + "}", cpu("2")},
		{"pods", strings.Replace(resized, "%", "3", 1) + "}", cpu("3")},
		{"pods", strings.Replace(resized, "%", "3", 1) + ", conditions: [{type: PodResizePending, status: 'True', reason: Infeasible}]}", cpu("2")},
		{"pods", "metadata: {generation: 2}\n" + strings.Replace(resized, "%", "3", 1) + refusedAt + "2}]}", cpu("2")},
		{"pods", "metadata: {generation: 3}\n" + strings.Replace(resized, "%", "3", 1) + refusedAt + "2}]}", cpu("3")},
		{"pods", "{spec: {" + apps + "}, status: {phase: Failed}}", "count/pods=1"},
		{
			"pods", "spec: {containers: [{resources: {requests: &r {hugepages-2Mi: 4Mi, a.io/gpu: 1, ephemeral-storage: 1G, kubernetes.io/x: 1}, limits: *r}}]}",
			"count/pods=1 ephemeral-storage=1G hugepages-2Mi=4Mi limits.ephemeral-storage=1G pods=1 requests.a.io/gpu=1 requests.ephemeral-storage=1G requests.hugepages-2Mi=4Mi",
		},
		{"services", "spec: {ports: [{}]}", "count/services=1 services=1"},
		{"services", "spec: {type: NodePort, ports: [{}, {}]}", "count/services=1 services=1 services.nodeports=2"},
		{"services", "spec: {type: LoadBalancer, ports: [{}, {}]}", "count/services=1 services=1 services.loadbalancers=1 services.nodeports=2"},
		{
			"services", "spec: {type: LoadBalancer, allocateLoadBalancerNodePorts: false, ports: [{nodePort: 30000}, {}]}",
			"count/services=1 services=1 services.loadbalancers=1 services.nodeports=1",
		},
		{"persistentvolumeclaims", "spec: {resources: {requests: {storage: 1500m}}}", "count/persistentvolumeclaims=1 persistentvolumeclaims=1 requests.storage=2"},
		{
			"persistentvolumeclaims", "{spec: {storageClassName: gold, resources: {requests: {storage: 1Gi}}}, status: {allocatedResources: {storage: 2Gi}}}",
			"count/persistentvolumeclaims=1 gold.storageclass.storage.k8s.io/persistentvolumeclaims=1 gold.storageclass.storage.k8s.io/requests.storage=2Gi persistentvolumeclaims=1 requests.storage=2Gi",
		},
		{"secrets", "{}", "count/secrets=1 secrets=1"},
		{"jobs.batch", "{}", "count/jobs.batch=1"},
		{"workloads.kueue.x-k8s.io", "{}", "count/workloads.kueue.x-k8s.io=1 sluice.dev/pending-workloads=1"},
		{"workloads.kueue.x-k8s.io", "spec: {active: false}", "count/workloads.kueue.x-k8s.io=1"},
		{"workloads.kueue.x-k8s.io", "status: {admission: {}}", "count/workloads.kueue.x-k8s.io=1"},
	} {
		usage := costOf(t, c.resource, c.object).Usage
		assert.Equal(t, c.want, show(usage), c.object)
		assert.Equal(t, []schema.GroupResource{schema.ParseGroupResource(c.resource)}, Limited(usage), "every name leads back to its resource")
	}
}

func TestNamesThatNothingCounts(t *testing.T) {
	for _, name := range []corev1.ResourceName{
		"", "a.io/gpu", "limits.a.io/gpu", "limits.hugepages-2Mi", "requests.kubernetes.io/x", "count/events", "count/events.events.k8s.io",
		"count/pods.", "gold.storageclass.storage.k8s.io/storage", "gpu.deviceclass.resource.k8s.io/devices",
	} {
		_, known := ResourceOf(name)
		assert.False(t, known, name)
	}
}

func TestScopes(t *testing.T) {
	objects := map[string]*Cost{
		"bare":     costOf(t, "pods", "spec: {containers: [{resources: {requests: {a.io/gpu: 1, cpu: 0}}}]}"),
		"deadline": costOf(t, "pods", "spec: {activeDeadlineSeconds: 0, priorityClassName: high, initContainers: [{resources: {limits: {memory: 1}}}]}"),
		"near": costOf(t, "pods", `spec: {priorityClassName: low, resources: {requests: {cpu: 1}},
  affinity: {podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{podAffinityTerm: {namespaceSelector: {}}}]}}}`),
		"claim":  costOf(t, "persistentvolumeclaims", "{}"),
		"moving": costOf(t, "persistentvolumeclaims", "{spec: {volumeAttributesClassName: high}, status: {currentVolumeAttributesClassName: low}}"),
		"secret": costOf(t, "secrets", "{}"),
	}
	selector := func(text string) string { return "scopeSelector: {matchExpressions: [{scopeName: " + text + "}]}" }
	for spec, want := range map[string]string{
		"{}":                       "bare claim deadline moving near secret",
		"scopes: [Terminating]":    "deadline",
		"scopes: [NotTerminating]": "bare near",
		"scopes: [BestEffort]":     "bare",
		"scopes: [NotBestEffort, NotTerminating]": "near",
		"scopes: [CrossNamespacePodAffinity]":     "near",
		"scopes: [PriorityClass]":                 "deadline near",
		"scopes: [VolumeAttributesClass]":         "moving",

		selector("PriorityClass, operator: In, values: [high]"):            "deadline",
		selector("PriorityClass, operator: NotIn, values: [high]"):         "bare near",
		selector("PriorityClass, operator: DoesNotExist"):                  "bare",
		selector("VolumeAttributesClass, operator: In, values: [low]"):     "moving",
		selector("VolumeAttributesClass, operator: NotIn, values: [high]"): "claim moving",
	} {
		scopes := ScopesOf(parse[corev1.ResourceQuotaSpec](t, spec))
		matched := slices.DeleteFunc(slices.Sorted(maps.Keys(objects)), func(name string) bool { return !scopes.Match(objects[name]) })
		assert.Equal(t, want, strings.Join(matched, " "), spec)
	}
}

func TestUnstated(t *testing.T) {
	hard := *parse[corev1.ResourceList](t, "{cpu: 1, limits.memory: 1, pods: 1, requests.ephemeral-storage: 1}")
	const containers = "containers: [{name: b}, {name: c, resources: {requests: {cpu: 0}}}], initContainers: [{name: z}, {name: a, resources: {limits: {memory: 1}}}]"
	assert.Equal(t, "cpu for: a,b,z; limits.memory for: b,c,z", UnstatedBy(parse[corev1.Pod](t, "spec: {"+containers+"}")).Under(hard))
	assert.Empty(t, UnstatedBy(parse[corev1.Pod](t, "spec: {resources: {requests: {cpu: 1}}, "+containers+"}")).Under(hard))
}

func TestDemandIsWhatTheHostWillCharge(t *testing.T) {
	w := parse[kueue.Workload](t, `
spec:
  podSets:
  - {name: defaulted, count: 5, template: {spec: {runtimeClassName: vm, containers: [{resources: {limits: {cpu: 1}}}]}}}
  - {name: whole, count: 3, template: {spec: {priorityClassName: own, resources: {limits: {cpu: 4}}, containers: [{resources: {requests: {cpu: 1}}}]}}}
  - {name: vast, count: 1000, template: {spec: {containers: [{resources: {requests: {cpu: 1e17}}}]}}}
  - {name: done, count: 1}
status:
  admission: {podSetAssignments: [{name: whole, count: 2}, {name: defaulted}, {name: vast}, {name: done}]}
  reclaimablePods: [{name: defaulted, count: 2}, {name: done, count: 1}]`)
	before := w.DeepCopy()
	demand := DemandOf(w, AdmittedCounts(w), Defaults{
		LimitRanges:     []*corev1.LimitRange{parse[corev1.LimitRange](t, "spec: {limits: [{type: Container, defaultRequest: {cpu: 9, memory: 1Gi}}]}")},
		RuntimeClasses:  []*nodev1.RuntimeClass{parse[nodev1.RuntimeClass](t, "{metadata: {name: vm}, overhead: {podFixed: {cpu: 100m}}}")},
		PriorityClasses: []*schedulingv1.PriorityClass{parse[schedulingv1.PriorityClass](t, "{metadata: {name: usual}, globalDefault: true}")},
	})
	var got []string
	for _, part := range demand {
		got = append(got, strings.Join(append(part.Cost.Classes, show(part.Cost.Usage)), ": "))
	}
	assert.Equal(t, []string{
		"sluice.dev/admitted-workloads=1",
		"usual: count/pods=3 cpu=3300m limits.cpu=3300m memory=3Gi pods=3 requests.cpu=3300m requests.memory=3Gi",
		"own: count/pods=2 cpu=2 limits.cpu=8 memory=2Gi pods=2 requests.cpu=2 requests.memory=2Gi",
		"usual: count/pods=1k cpu=100E memory=1000Gi pods=1k requests.cpu=100E requests.memory=1000Gi",
	}, got)
	assert.Equal(t, before, w)
}

func TestPodsFindTheirWorkload(t *testing.T) {
	gangs := workload.GangsOf(parse[kueue.Workload](t, "metadata: {name: w, ownerReferences: [{uid: owner, controller: true}]}"))
	for metadata, want := range map[string]bool{
		"ownerReferences: [{uid: owner, controller: true}]":                                  true,
		"ownerReferences: [{uid: earlier, controller: true}]":                                false,
		"uid: owner, labels: {kueue.x-k8s.io/managed: 'true'}":                               true,
		"labels: {kueue.x-k8s.io/managed: 'true', kueue.x-k8s.io/pod-group-name: w}":         true,
		"labels: {kueue.x-k8s.io/managed: 'true', kueue.x-k8s.io/prebuilt-workload-name: w}": true,
		"labels: {kueue.x-k8s.io/pod-group-name: w}":                                         false,
		"annotations: {kueue.x-k8s.io/workload: w}, ownerReferences: [{controller: true}]":   true,
	} {
		assert.Equal(t, want, slices.Contains(gangs, costOf(t, "pods", "metadata: {"+metadata+"}").Gang), metadata)
	}
}
