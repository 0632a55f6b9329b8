package e2e

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
)

func TestDiscoveryAndOpenAPI(t *testing.T) {
	t.Parallel()
	s := serve(t)
	require.Regexp(t, `localqueues +queue,queues,lq +kueue.x-k8s.io/v1beta2 +true +LocalQueue`, s.Kubectl("api-resources"))
	require.Equal(t, "authentication.k8s.io/v1\nauthorization.k8s.io/v1\ncoordination.k8s.io/v1\nkueue.x-k8s.io/v1beta1\nkueue.x-k8s.io/v1beta2\nquota.openshift.io/v1\nsluice.dev/v1alpha1\nstorage.k8s.io/v1\nv1\nvisibility.kueue.x-k8s.io/v1beta1\nvisibility.kueue.x-k8s.io/v1beta2\n", s.Kubectl("api-versions"))
	require.Contains(t, s.Kubectl("get", "--raw", "/version"), `"gitVersion": "v1.37.0+sluice"`)
	require.Regexp(t, `(?s)ENUM:.*StrictFIFO.*queueing strategy`, s.Kubectl("explain", "cq.spec.queueingStrategy"))
	require.Contains(t, s.Kubectl("explain", "workload.spec.podSets.template.spec.containers.image"), "Container image name")
	require.Contains(t, s.Kubectl("explain", "cq.spec.cohort", "--api-version=kueue.x-k8s.io/v1beta1", "--output=plaintext-openapiv2"), "cohort that this ClusterQueue belongs to")

	for _, path := range []string{
		"/openapi/v2", "/openapi/v3/api/v1", "/openapi/v3/apis/kueue.x-k8s.io/v1beta1", "/openapi/v3/apis/kueue.x-k8s.io/v1beta2",
		"/openapi/v3/apis/quota.openshift.io/v1", "/openapi/v3/apis/authentication.k8s.io/v1", "/openapi/v3/apis/authorization.k8s.io/v1",
		"/openapi/v3/apis/visibility.kueue.x-k8s.io/v1beta1", "/openapi/v3/apis/visibility.kueue.x-k8s.io/v1beta2",
	} {
		text := s.Kubectl("get", "--raw", path)
		var spec struct {
			Definitions map[string]json.RawMessage
			Components  struct{ Schemas map[string]json.RawMessage }
		}
		require.NoError(t, json.Unmarshal([]byte(text), &spec))
		require.NotContains(t, text, "__internal", path)
		references := regexp.MustCompile(`"#/(?:definitions|components/schemas)/([^"]*)"`).FindAllStringSubmatch(text, -1)
		require.NotEmpty(t, references)
		for _, reference := range references {
			name := reference[1]
			definition := string(spec.Definitions[name]) + string(spec.Components.Schemas[name])
			require.NotEmpty(t, definition, "%s refers to %s", path, name)
			if strings.Contains(name, "kueue") && !strings.HasSuffix(name, ".PendingWorkload") {
				require.Contains(t, definition, "x-kubernetes-group-version-kind", name)
			}
		}
	}
}

func TestEveryKindOfPatch(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.Apply(flavor("f"), queues(cpuQuota("1")))
	s.Apply(manifest("ResourceFlavor", "name: f", "nodeLabels: {a: b}"), queues("queueingStrategy: StrictFIFO, "+cpuQuota("500m")))
	const summary = "{.metadata.generation} {.spec.queueingStrategy} {.spec.resourceGroups[0].flavors[0].resources[0].nominalQuota}"
	require.Equal(t, "2 StrictFIFO 500m", s.Field("cq/q", summary))
	s.Apply(queues(cpuQuota("2")))
	require.Equal(t, "3 BestEffortFIFO 2", s.Field("cq/q", summary), "a field that is removed gets its default back")
	s.Kubectl("label", "cq", "q", "a=b")
	s.Kubectl("patch", "cq", "q", "--dry-run=server", "-p", `{"spec":{"queueingStrategy":"StrictFIFO"}}`)
	require.Equal(t, "3 BestEffortFIFO 2", s.Field("cq/q", summary))

	s.Pipe(manifest("Cohort", "name: c", "parentName: one"), "apply", "--server-side", "-f", "-")
	require.Contains(t, s.Refused(manifest("Cohort", "name: c", "parentName: two"), "apply", "--server-side", "--field-manager=other", "-f", "-"), "conflict")

	// Each way of writing a pod set must tell a count that is absent from a count of 0.
	sets := "[" + podSet("name: absent, ", "9") + ", " + podSet("name: zero, count: 0, ", "9") + "]"
	const counts = "{.spec.podSets[*].count}"
	s.Pipe(manifest("Workload", "name: w", "podSets: ["+podSet("name: absent, count: 5, ", "9")+"]"), "apply", "--server-side", "-f", "-")
	s.Pipe(manifest("Workload", "name: w", "podSets: "+sets), "apply", "--server-side", "-f", "-")
	require.Equal(t, "1 0", s.Field("workload/w", counts), "server-side apply")
	for kind, patch := range map[string]string{
		"strategic": "spec: {podSets: " + sets + "}",
		"merge":     "spec: {podSets: " + sets + "}",
		"json":      "- {op: replace, path: /spec/podSets, value: " + sets + "}",
	} {
		s.Kubectl("patch", "workload", "w", "--type=json", "-p", `[{"op":"replace","path":"/spec/podSets/0/count","value":5}]`)
		s.Kubectl("patch", "workload", "w", "--type="+kind, "-p", patch)
		require.Equal(t, "1 0", s.Field("workload/w", counts), kind)
	}
	s.Kubectl("patch", "workload", "w", "--type=json", "-p", `[{"op":"replace","path":"/spec/podSets/0/count","value":5}]`)
	s.Kubectl("patch", "workload", "w", "--type=json", "-p", `[{"op":"remove","path":"/spec/podSets/0/count"}]`)
	require.Equal(t, "1 0", s.Field("workload/w", counts), "a count that is removed")
	s.Apply(workload("edited", "9"))
	s.Apply(manifest("Workload", "name: edited", "podSets: "+sets))
	require.Equal(t, "1 0", s.Field("workload/edited", counts), "client-side apply")
}

func TestInvalidObjectsNameTheirField(t *testing.T) {
	t.Parallel()
	s := serve(t)
	for want, object := range map[string]string{
		"spec.resourceGroups[0].flavors[0].resources[0].nominalQuota: Invalid value: \"4 Gi\"": manifest("ClusterQueue", "name: x", cpuQuota("4 Gi")),
		"nominalQuota: Invalid value: \"1e999999999\": must have an exponent":                  manifest("ClusterQueue", "name: x", cpuQuota(`"1e999999999"`)),
		"Invalid value: \"1000E\": must be below 1000E":                                        workload("x", "1000E"),
		"spec.queueingStrategy: Unsupported value":                                             manifest("ClusterQueue", "name: x", "queueingStrategy: LIFO"),
		"spec.cohort: Invalid value":                                                           v1beta1(manifest("ClusterQueue", "name: x", "cohort: A B")),
		"containers[0].resources.requests[cpu]: Invalid value: \"-4\": must not be negative":   workload("x", "-4"),
		"spec.priority: Invalid value: \"high\": must be of type integer":                      manifest("Workload", "name: x", "priority: high"),
		"value: Required value":                                                                "apiVersion: kueue.x-k8s.io/v1beta2\nkind: WorkloadPriorityClass\nmetadata: {name: x}",
		"containers[0].name: Required value":                                                   manifest("Workload", "name: x", "podSets: [{template: {spec: {containers: [{image: i}]}}}]"),
		"metadata.name":                                                                        flavor("Upper"),
	} {
		for _, verb := range [][]string{{"create"}, {"apply", "--server-side"}} {
			message := s.Refused(object, append(verb, "-f", "-")...)
			require.Contains(t, message, "is invalid", verb)
			require.Contains(t, message, want, verb)
		}
	}
	require.Contains(t, s.Refused(manifest("Cohort", "name: x", "parent: p"), "create", "-f", "-"), `unknown field "spec.parent"`)
	require.Contains(t, s.Refused(manifest("LocalQueue", "name: x, namespace: nowhere", ""), "create", "-f", "-"), `namespaces "nowhere" not found`)
	require.Empty(t, s.Kubectl("get", "cq,workloads,cohorts,rf,lq,workloadpriorityclasses", "-o", "name"))
}

func TestPatchesCannotLoseOrShrinkARequest(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.Apply(queues(cpuQuota("1")), workload("w", "100"))
	const cpu = "/spec/podSets/0/template/spec/containers/0/resources/requests/cpu"
	for want, args := range map[string][]string{
		"spec.podSets[0].template: Required": {"workload/w", "-p", "spec: {podSets: [{name: main, count: 2}]}"},
		"template.spec.containers: Required": {"workload/w", "--type=json", "-p", "- {op: remove, path: /spec/podSets/0/template/spec/containers}"},
		"nominalQuota: Required":             {"cq/q", "--type=json", "-p", "- {op: remove, path: /spec/resourceGroups/0/flavors/0/resources/0/nominalQuota}"},
		"must be below 1000E":                {"workload/w", "--type=json", "-p", "[{op: replace, path: " + cpu + ", value: 1000E}]"},
		"a field of its own type": {"workload/w", "--type=json", "-p",
			"[{op: add, path: /metadata/annotations/a, value: 1000E}, {op: move, from: /metadata/annotations/a, path: " + cpu + "}]"},
	} {
		require.Contains(t, s.Refused("", append([]string{"patch"}, args...)...), want)
	}
	// A creation ignores the status, whatever it holds.
	s.Pipe(workload("other", "1")+"status: {resourceRequests: [{name: main, resources: {cpu: four}}]}", "create", "-f", "-")
}

func TestImmutableFields(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.Apply(flavor("f"), queues(cpuQuota("1")), workload("w", "1"))
	s.awaitAdmitted("w")
	for want, args := range map[string][]string{
		"spec.clusterQueue":    {"lq/q", "-p", "spec: {clusterQueue: other}"},
		"spec.queueName":       {"workload/w", "-p", "spec: {queueName: other}"},
		"spec.podSets":         {"workload/w", "-p", "spec: {podSets: [" + podSet("", "2") + "]}"},
		"status.admission":     {"workload/w", "--subresource=status", "-p", "status: {admission: {clusterQueue: other}}"},
		"sluice.dev/queued-at": {"workload/w", "-p", `metadata: {annotations: {sluice.dev/queued-at: "2001-01-01T00:00:00Z"}}`},
	} {
		require.Regexp(t, regexp.QuoteMeta(want)+".*immutable", s.Refused("", append([]string{"patch"}, args...)...))
	}
	release := "apiVersion: kueue.x-k8s.io/v1beta2\nkind: Workload\nmetadata: {name: w}\nstatus: {conditions: [" + condition("QuotaReserved", "False", "Pending") + "]}"
	require.Contains(t, s.Refused(release, "apply", "--server-side", "--subresource=status", "-f", "-"), `conflicts with "kueue-admission"`)
	// A merge patch replaces the list of conditions, and the admission brings its own back.
	s.Kubectl("patch", "workload/w", "--subresource=status", "--type=merge", "-p", `{"status":{"conditions":[`+condition("PodsReady", "True", "Started")+`]}}`)
	s.Await("workload/w", "{.status.conditions[*].type}", "PodsReady QuotaReserved Admitted")

	const rest = `{.metadata.annotations.sluice\.dev/queued-at} {.spec.priority} {.status.admission.clusterQueue}`
	before := s.Field("workload/w", rest)
	s.Pipe(workload("w", "1"), "replace", "-f", "-")
	s.Kubectl("patch", "workload/w", "--subresource=status", "-p", "spec: {priority: 5}")
	require.Equal(t, before, s.Field("workload/w", rest), "a replace keeps arrival and status, and a status write keeps the spec")
}

func TestFieldsWithoutEffectAreNamed(t *testing.T) {
	t.Parallel()
	s := serve(t)
	for want, object := range map[string]string{
		"spec.admissionScope":    manifest("ClusterQueue", "name: a", "admissionScope: {admissionMode: UsageBasedAdmissionFairSharing}"),
		"spec.fairSharing":       manifest("Cohort", "name: a", "fairSharing: {weight: 2}"),
		"spec.preemptionGates":   manifest("Workload", "name: a", "preemptionGates: [{name: g}]"),
		"spec.retryDelayMinutes": v1beta1(manifest("AdmissionCheck", "name: a", "controllerName: c, retryDelayMinutes: 5")),
	} {
		require.Contains(t, s.Warned(object, "create", "-f", "-"), "Warning: "+want+" has no effect")
	}
}

func TestV1beta1(t *testing.T) {
	t.Parallel()
	s := serve(t)
	var objects, quotas []string
	for i := range 17 {
		objects = append(objects, v1beta1(flavor(fmt.Sprint("f", i))))
		quotas = append(quotas, fmt.Sprintf("{name: f%d, resources: [{name: cpu, nominalQuota: 1}]}", i))
	}
	objects = append(objects,
		v1beta1(manifest("ClusterQueue", "name: q", "cohort: c, namespaceSelector: {}, flavorFungibility: {whenCanBorrow: Borrow}, "+
			"resourceGroups: [{coveredResources: [cpu], flavors: ["+strings.Join(quotas, ",")+"]}]")),
		v1beta1(manifest("LocalQueue", "name: q", "clusterQueue: q")),
		v1beta1(manifest("Cohort", "name: c", "")),
		v1beta1(manifest("AdmissionCheck", "name: a", "controllerName: c")),
		"apiVersion: kueue.x-k8s.io/v1beta1\nkind: WorkloadPriorityClass\nmetadata: {name: p}\nvalue: 7",
		v1beta1(manifest("Workload", "name: w", "queueName: q, priority: 7, priorityClassName: p, "+
			"priorityClassSource: kueue.x-k8s.io/workloadpriorityclass, podSets: ["+podSet("", "1")+"]")))
	require.Contains(t, s.Warned(strings.Join(objects, "\n---\n"), "apply", "-f", "-"), "This version is deprecated")
	s.awaitAdmitted("w")

	require.Equal(t, "c MayStopSearch", s.Field("cq/q", "{.spec.cohortName} {.spec.flavorFungibility.whenCanBorrow}"))
	require.Equal(t, "p 1", s.Field("workload/w", "{.spec.priorityClassRef.name} {.spec.podSets[0].count}"))
	require.Len(t, strings.Fields(s.Kubectl("get", "rf,cohorts,admissionchecks,workloadpriorityclasses", "-o", "name")), 20)
	s.Await("localqueues.v1beta1.kueue.x-k8s.io/q", "{.status.flavorUsage[0].resources[0].total} {.status.flavorUsage[16].name}", "1 f16")
	s.Warned("", "patch", "workloads.v1beta1.kueue.x-k8s.io/w", "--type=merge", "-p", "spec: {priority: 8}")
	require.Equal(t, "8 q", s.Field("workload/w", "{.spec.priority} {.status.admission.clusterQueue}"))
}

func TestListsAndWatches(t *testing.T) {
	t.Parallel()
	s := serve(t)
	for i := range 5 {
		s.Apply(manifest("Cohort", fmt.Sprintf("name: c%d, labels: {odd: %q}", i, fmt.Sprint(i%2)), ""))
	}
	names := func(args ...string) string {
		return s.Kubectl(append([]string{"get", "cohorts", "-o", "jsonpath={.items[*].metadata.name}"}, args...)...)
	}
	require.Equal(t, "c0 c1 c2 c3 c4", names("--chunk-size=2"))
	require.Equal(t, "c1 c3", names("-l", "odd=1", "--chunk-size=1"))
	require.Equal(t, "c2", names("--field-selector", "metadata.name=c2"))
	require.Contains(t, s.Refused("", "get", "cohorts", "--field-selector", "spec.parentName=x"), "field label not supported")

	// This client asks for protobuf first, as a cluster's own controllers do.
	cohorts := metadata.NewForConfigOrDie(s.Config).Resource(schema.GroupVersionResource{Group: "kueue.x-k8s.io", Version: "v1beta2", Resource: "cohorts"})
	page, err := cohorts.List(t.Context(), metav1.ListOptions{Limit: 2})
	require.NoError(t, err)
	require.Len(t, page.Items, 2)
	require.NotEmpty(t, page.Continue)
	stream, err := cohorts.Watch(t.Context(), metav1.ListOptions{
		LabelSelector: "odd=1", SendInitialEvents: new(true), AllowWatchBookmarks: true, ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan,
	})
	require.NoError(t, err)
	defer stream.Stop()
	expect := func(types ...watch.EventType) {
		for _, want := range types {
			require.Equal(t, want, (<-stream.ResultChan()).Type)
		}
	}
	expect(watch.Added, watch.Added, watch.Bookmark)
	require.NoError(t, cohorts.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "odd=1"}))
	expect(watch.Deleted, watch.Deleted)
	require.Equal(t, "c0 c2 c4", names())
}
