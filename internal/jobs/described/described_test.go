package described

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"

	"sluice.dev/sluice/internal/jobs"
)

// Pod sets, admission and eviction are compared with Kueue's in e2e/attached. This is about what operators report.

const pod = "{spec: {containers: [{name: c}]}}"

func specOf(kind string) string {
	const cluster = "{headGroupSpec: {template: " + pod + "}}"
	return map[string]string{
		"JobSet":           "{replicatedJobs: [{name: a, replicas: 2, template: {spec: {parallelism: 3, template: " + pod + "}}}]}",
		"PyTorchJob":       "{pytorchReplicaSpecs: {Worker: {template: " + pod + "}}}",
		"RayJob":           "{shutdownAfterJobFinishes: true, rayClusterSpec: " + cluster + "}",
		"RayCluster":       cluster,
		"RayService":       "{rayClusterConfig: " + cluster + "}",
		"SparkApplication": "{driver: {}, executor: {instances: 2}}",
	}[kind]
}

func parse(t *testing.T, kind, spec, status string) (jobs.Queuer, *unstructured.Unstructured) {
	all := Builtin()
	adapter := all[slices.IndexFunc(all, func(a jobs.Adapter) bool { return a.Kind().Kind == kind })].(jobs.Queuer)
	text, err := yaml.YAMLToJSON(fmt.Appendf(nil, "{kind: %s, metadata: {name: n}, spec: %s, status: %s}", kind, spec, status))
	require.NoError(t, err)
	o := new(unstructured.Unstructured)
	require.NoError(t, o.UnmarshalJSON(text))
	return adapter, o
}

func TestAnyDescriptionCopesWithAnEmptyObject(t *testing.T) {
	for _, a := range Builtin() {
		adapter, o := parse(t, a.Kind().Kind, "null", "null")
		state := adapter.Job([]jobs.Object{o}, nil).State()
		assert.False(t, state.Active || state.Outcome != nil, a.Kind().Kind)
		assert.NotEmpty(t, adapter.Validate(o, nil), a.Kind().Kind)
	}
}

func TestStates(t *testing.T) {
	condition := func(name string) string {
		return "conditions: [{type: Created, status: 'True'}, {type: " + name + ", status: 'True', message: said}, {type: Other, status: 'False'}]"
	}
	for _, c := range [][3]string{
		{"JobSet", "replicatedJobsStatus: [{name: a, active: 2, ready: 1, succeeded: 0}]", "active"},
		{"JobSet", "replicatedJobsStatus: [{name: a, active: 1, ready: 1, succeeded: 1}]", "active, ready, 3 done"},
		{"JobSet", condition("Completed"), "succeeded: said"},
		{"JobSet", "conditions: [{type: Failed, status: 'False'}]", ""},
		{"PyTorchJob", "replicaStatuses: {Master: {}, Worker: {active: 1}}, " + condition("Running"), "active, ready"},
		{"PyTorchJob", "replicaStatuses: {Worker: {failed: 1}}, " + condition("Failed"), "failed: said"},
		{"MPIJob", condition("Succeeded"), "succeeded: said"},
		{"TrainJob", "jobsStatus: [{name: a, active: 0, ready: 0, succeeded: 1}, {name: b, active: 1, ready: 1, succeeded: 0}]", "active, ready"},
		{"TrainJob", condition("Complete"), "succeeded: said"},
		{"RayJob", "jobDeploymentStatus: Initializing", "active"},
		{"RayJob", "jobDeploymentStatus: Suspended", ""},
		{"RayJob", "jobDeploymentStatus: Running, jobStatus: SUCCEEDED, rayClusterStatus: {state: ready}", "active, ready"},
		{"RayJob", "jobDeploymentStatus: Complete, jobStatus: SUCCEEDED, message: said", "active, succeeded: said"},
		{"RayJob", "jobDeploymentStatus: Failed, message: said", "active, failed: said"},
		{"RayCluster", "state: ready", "active, ready"},
		{"RayService", condition("Ready"), "active, ready"},
		{"AppWrapper", "phase: Failed, " + condition("ResourcesDeployed"), ""},
		{"AppWrapper", "phase: Failed", "failed: AppWrapper failed"},
		{"AppWrapper", condition("QuotaReserved"), "active"},
		{"SparkApplication", "applicationState: {state: RUNNING}, executorState: {a: RUNNING, b: PENDING}", "active"},
		{"SparkApplication", "applicationState: {state: RUNNING}, executorState: {a: RUNNING, b: COMPLETED}", "active, ready"},
		{"SparkApplication", "applicationState: {state: SUBMISSION_FAILED}", ""},
		{"SparkApplication", "applicationState: {state: FAILED, errorMessage: said}", "failed: said"},
		{"RayJob", "jobDeploymentStatus: ValidationFailed, message: said", "active, failed: said"},
	} {
		adapter, o := parse(t, c[0], "{}", "{"+c[1]+"}")
		if spec := specOf(c[0]); spec != "" {
			adapter, o = parse(t, c[0], spec, "{"+c[1]+"}")
		}
		state := adapter.Job([]jobs.Object{o}, &kueue.Workload{Status: kueue.WorkloadStatus{Admission: new(kueue.Admission)}}).State()
		var words []string
		say := func(is bool, word string) {
			if is {
				words = append(words, word)
			}
		}
		say(state.Active, "active")
		say(state.Ready, "ready")
		for _, pods := range state.Reclaimable {
			say(true, fmt.Sprint(pods.Count, " done"))
		}
		if outcome := state.Outcome; outcome != nil {
			say(outcome.Succeeded, "succeeded: "+outcome.Message)
			say(!outcome.Succeeded, "failed: "+outcome.Message)
		}
		assert.Equal(t, c[2], strings.Join(words, ", "), "%s %s", c[0], c[1])
	}
}

func TestRefusals(t *testing.T) {
	const head = "headGroupSpec: {template: " + pod + "}"
	group := func(fields string) string {
		return "{" + head + ", workerGroupSpecs: [{template: " + pod + ", " + fields + "}]}"
	}
	for _, c := range [][3]string{
		{"RayCluster", "{enableInTreeAutoscaling: true, " + head + "}", "spec.enableInTreeAutoscaling: Forbidden"},
		{"RayCluster", group("groupName: head"), `two of its pod sets have the name "head"`},
		{"RayCluster", group("groupName: a_b"), `"a_b" cannot name a pod set`},
		{"RayCluster", group("groupName: a, replicas: 2147483647, numOfHosts: 2"), "4294967294 is not a number of pods"},
		{"RayCluster", "{headGroupSpec: {template: {spec: {overhead: {cpu: '1e999999999'}}}}}", "the pod set head"},
		{"RayJob", "{rayClusterSpec: {" + head + "}}", "spec.shutdownAfterJobFinishes: Forbidden"},
		{"TFJob", "{tfReplicaSpecs: {Worker: {template: " + pod + "}, ps: {template: " + pod + "}}}", "the roles of a queued TFJob"},
		{"SparkApplication", "{mode: client, driver: {}, executor: {}}", "spec.mode: Forbidden"},
		{"SparkApplication", "{driver: {memory: lots}, executor: {}}", `the driver: "lots" is no amount of memory`},
		{"SparkApplication", "{sparkConf: {spark.executor.instances: '9'}, driver: {}, executor: {}}", "spec.executor.instances, which"},
		{"AppWrapper", "{components: [{podSets: [{path: 'template.a[1]'}], template: {a: [{}]}}]}", "component 0: template.a[1] is no pod template"},
	} {
		adapter, o := parse(t, c[0], c[1], "{}")
		adapter.Prepare(o, nil)
		assert.ErrorContains(t, adapter.Validate(o, nil).ToAggregate(), c[2])
	}
	for _, kind := range []string{"JobSet", "PyTorchJob", "RayJob", "RayCluster", "RayService", "SparkApplication"} {
		adapter, o := parse(t, kind, specOf(kind), "{}")
		adapter.Prepare(o, nil)
		assert.Empty(t, adapter.Validate(o, nil), kind)
		assert.False(t, adapter.Kind().Exempt != nil && adapter.Kind().Exempt(o), kind)
	}
	adapter, o := parse(t, "RayJob", "{clusterSelector: {a: b}}", "{}")
	assert.True(t, adapter.Kind().Exempt(o))
}

func TestSparkKeepsItsSharedSelector(t *testing.T) {
	adapter, o := parse(t, "SparkApplication", "{suspend: true, nodeSelector: {a: b}, driver: {}, executor: {}}", "{}")
	edits, err := adapter.Job([]jobs.Object{o}, new(kueue.Workload)).Start(jobs.Placements{"driver": {}, "executor": {}})
	require.NoError(t, err)
	started := contentOf(edits[0].New)
	assert.Nil(t, sharedSelector.In(started))
	assert.Equal(t, object{"a": "b"}, path("spec.executor.nodeSelector").In(started))
}

func TestFollowShowsACopyThatAgreesWithTheWhole(t *testing.T) {
	adapter, o := parse(t, "JobSet", specOf("JobSet"), "{}")
	_, running := parse(t, "JobSet", "{}", "{replicatedJobsStatus: [{active: 1}]}")
	_, completed := parse(t, "JobSet", "{}", "{conditions: [{type: Completed, status: 'True'}]}")
	follow := adapter.(jobs.Portable).Follow
	progress := jobs.Progress{Copies: []jobs.Object{completed, running}, Duplicated: true}
	active := follow(o, progress)
	assert.Equal(t, running.Object["status"], contentOf(active)["status"])
	assert.Nil(t, contentOf(follow(active, jobs.Progress{}))["status"], "no copy is left")
	progress.Outcome = &jobs.Outcome{Succeeded: true}
	assert.Equal(t, completed.Object["status"], contentOf(follow(active, progress))["status"])
}

func TestRayServiceFindsThePodsOfAClusterThatIsNotServingYet(t *testing.T) {
	adapter, o := parse(t, "RayService", specOf("RayService"), "{pendingServiceStatus: {rayClusterName: new}}")
	o.SetUID("none")
	assert.Equal(t, "ray.io/cluster in (none,new)", adapter.Job([]jobs.Object{o}, nil).State().PodSelector)
}

func TestEditsOfAnAdmittedJob(t *testing.T) {
	cluster := func(fields string) string {
		return "{rayClusterConfig: {headGroupSpec: {template: {spec: {" + fields + "}}}}}"
	}
	adapter, running := parse(t, "RayService", cluster("containers: [{name: c}], nodeSelector: {pool: a}"), "{}")
	jobs.Record{Originals: []jobs.Original{{Name: "head"}}}.WriteTo(running)
	for fields, want := range map[string]string{
		"containers: [{name: c}]":                          "",
		"containers: [{name: c}], nodeSelector: {pool: b}": "node selectors",
		"containers: [{name: c, image: new}]":              "a second cluster",
	} {
		_, edited := parse(t, "RayService", cluster(fields), "{}")
		adapter.Prepare(edited, running)
		if err := adapter.Validate(edited, running).ToAggregate(); want != "" {
			assert.ErrorContains(t, err, want)
		} else {
			assert.Equal(t, running.Object["spec"], edited.Object["spec"], "the same file again")
		}
	}
}
