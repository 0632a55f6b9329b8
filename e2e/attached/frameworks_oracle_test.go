package attached

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"

	"sluice.dev/sluice/e2e/internal/lab"
	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/internal/host"
	"sluice.dev/sluice/internal/manifests"
	"sluice.dev/sluice/internal/workload"
)

// needOperators returns the folder of what hack/operator has built.
func needOperators(t *testing.T) string {
	require.Contains(t, t.Name(), "Frameworks", "`make test-frameworks` selects its tests by name")
	if os.Getenv("OPERATORS") == "" {
		t.Skip("it needs the frameworks' operators: run `make test-frameworks`")
	}
	return os.Getenv("OPERATORS")
}

func (c *cluster) startOperators(names ...string) {
	for _, name := range names {
		operator, err := c.plane.StartOperator(c.t.Context(), filepath.Join(needOperators(c.t), name))
		require.NoError(c.t, err)
		c.t.Cleanup(func() {
			if output := operator.Output(); c.t.Failed() {
				c.t.Logf("%s:\n%s", name, output[max(0, len(output)-3000):])
			}
		})
	}
}

const roomyQueue = `
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: roomy}
spec: {nodeLabels: {kubernetes.io/os: linux}, tolerations: [{key: spot, operator: Exists}]}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: roomy}
spec:
  namespaceSelector: {}
  resourceGroups:
  - coveredResources: [cpu, memory, example.com/gpu]
    flavors: [{name: roomy, resources: [{name: cpu, nominalQuota: 1k}, {name: memory, nominalQuota: 1Ti}, {name: example.com/gpu, nominalQuota: 1k}]}]
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: main}, spec: {clusterQueue: roomy}}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 7}`

func (c *cluster) drainRoomyQueue(policy kueue.StopPolicy) {
	c.Kubectl("patch", "clusterqueue", "roomy", "--type=merge", "-p", fmt.Sprintf(`{"spec":{"stopPolicy":%q}}`, policy))
}

// TestFrameworksAgreeWithKueue gives the same objects to both. Only LeaderWorkerSet has its operator, without which
// there would be no Pods to queue.
func TestFrameworksAgreeWithKueue(t *testing.T) {
	needOperators(t)
	t.Parallel()
	var underKueue, underSluice map[string]string
	prepare := func(c *cluster) {
		require.NoError(c.t, c.plane.InstallDefinitions(c.t.Context(), "appwrapper", "jobset", "kuberay", "lws", "mpi", "spark", "trainer", "training"))
		c.startOperators("lws")
	}
	require.True(t, t.Run("under", func(t *testing.T) {
		t.Run("Kueue", func(t *testing.T) {
			t.Parallel()
			c := bareCluster(t)
			prepare(c)
			_, err := lab.Kueue{Program: os.Getenv("KUEUE"), Frameworks: config.Default().Integrations.Frameworks}.Start(t.Context(), c.plane)
			require.NoError(t, err)
			underKueue = c.admitAndEvictFrameworks()
		})
		t.Run("Sluice", func(t *testing.T) {
			t.Parallel()
			c := ownCluster(t)
			prepare(c)
			underSluice = c.admitAndEvictFrameworks()
		})
	}))
	require.Len(t, underSluice, len(underKueue))
	for _, name := range slices.Sorted(maps.Keys(underKueue)) {
		assert.Equal(t, underKueue[name], underSluice[name], name)
	}
	t.Log(len(underKueue)/3, "objects")
}

// admitAndEvictFrameworks returns three texts for each object: its Workloads' demands, and its spec after each step.
func (c *cluster) admitAndEvictFrameworks() map[string]string {
	c.eventually(func(collect *assert.CollectT) {
		_, stderr, err := c.Try(roomyQueue, "apply", "-f", "-")
		assert.NoError(collect, err, stderr)
	})
	c.Kubectl("create", "-f", "testdata/frameworks/runtimes.yaml")
	all, err := manifests.Read([]string{"testdata/frameworks"})
	require.NoError(c.t, err)
	client := dynamic.NewForConfigOrDie(c.config)
	var objects []*unstructured.Unstructured
	for _, m := range all {
		if !strings.HasSuffix(m.Object.GetKind(), "Runtime") {
			c.eventually(func(collect *assert.CollectT) {
				created, err := client.Resource(host.ResourceOf(m.Object)).Namespace(c.namespace).Create(c.t.Context(), m.Object, metav1.CreateOptions{})
				require.NoError(collect, err)
				objects = append(objects, created)
			})
		}
	}
	texts := map[string]string{}
	record := func(step string, settled func(*kueue.Workload) bool, isPlaced bool) {
		for _, object := range objects {
			name := object.GetKind() + " " + object.GetName()
			c.eventually(func(collect *assert.CollectT) {
				workloads := c.workloadsOwnedBy(collect, object)
				groups, _, _ := unstructured.NestedInt64(object.Object, "spec", "replicas")
				if object.GetKind() != "LeaderWorkerSet" {
					groups = 1
				}
				require.Len(collect, workloads, int(groups), name)
				for _, w := range workloads {
					require.True(collect, settled(&w), "%s: %+v", name, w.Status)
				}
				current, err := client.Resource(host.ResourceOf(object)).Namespace(c.namespace).Get(c.t.Context(), object.GetName(), metav1.GetOptions{})
				require.NoError(collect, err)
				spec := comparableSpec(collect, current)
				if !strings.HasSuffix(object.GetKind(), "Set") || object.GetKind() == "JobSet" {
					require.Equal(collect, isPlaced, strings.Contains(spec, "kueue.x-k8s.io/podset"), "%s:\n%s", name, spec)
					require.NotEqual(collect, isPlaced, strings.Contains(spec, "suspend: true"), "%s:\n%s", name, spec)
				}
				if texts[name+" "+step] = spec; isPlaced {
					texts[name+" asks"] = demandsOf(workloads)
				}
			})
		}
	}
	record("admitted", hasCondition(kueue.WorkloadAdmitted), true)
	c.drainRoomyQueue(kueue.HoldAndDrain)
	record("evicted", func(w *kueue.Workload) bool { return workload.Is(w, kueue.WorkloadEvicted) && lacksQuota(w) }, false)
	return texts
}

func (c *cluster) workloadsOwnedBy(t require.TestingT, owner metav1.Object) []kueue.Workload {
	list, err := c.kueue.Workloads(c.namespace).List(c.t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	return slices.DeleteFunc(list.Items, func(w kueue.Workload) bool {
		return !slices.ContainsFunc(w.OwnerReferences, func(o metav1.OwnerReference) bool { return o.UID == owner.GetUID() })
	})
}

// nameHash differs between two clusters, since it is of a UID.
var nameHash = regexp.MustCompile(`(?m)-[0-9a-f]{5}$`)

func demandsOf(workloads []kueue.Workload) (text string) {
	for _, w := range workloads {
		text += fmt.Sprintf("%s, of priority %d\n", nameHash.ReplaceAllString(w.Name, ""), *w.Spec.Priority)
		for i, set := range w.Spec.PodSets {
			usage, _ := yaml.Marshal(w.Status.Admission.PodSetAssignments[i].ResourceUsage)
			text += fmt.Sprintf("%d of %s:\n%s", set.Count, set.Name, usage)
		}
	}
	return text
}

// comparableSpec leaves out what is zero, which Kueue's Go types add and drop as they please.
func comparableSpec(t require.TestingT, object *unstructured.Unstructured) string {
	// Kueue gives each role an empty template, to hold the gates of its topology-aware scheduling.
	if object.GetKind() == "SparkApplication" {
		unstructured.RemoveNestedField(object.Object, "spec", "driver", "template")
		unstructured.RemoveNestedField(object.Object, "spec", "executor", "template")
	}
	text, err := yaml.Marshal(withoutZeros(object.Object["spec"]))
	require.NoError(t, err)
	return nameHash.ReplaceAllString(string(text), "")
}

func withoutZeros(value any) any {
	switch value := value.(type) {
	case map[string]any:
		for key := range value {
			if value[key] = withoutZeros(value[key]); value[key] == nil {
				delete(value, key)
			}
		}
		if len(value) == 0 {
			return nil
		}
	case []any:
		for i := range value {
			value[i] = withoutZeros(value[i])
		}
		if len(value) == 0 {
			return nil
		}
	default:
		if value == false || value == "" || value == int64(0) {
			return nil
		}
	}
	return value
}
