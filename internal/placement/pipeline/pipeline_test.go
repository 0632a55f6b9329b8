package pipeline

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"sluice.dev/sluice/apis/v1alpha1"
)

const (
	duplicated = "replicaScheduling: {replicaSchedulingType: Duplicated}"
	even       = "replicaScheduling: {}"
	dynamic    = "replicaScheduling: {weightPreference: {dynamicWeight: AvailableReplicas}}"
	aggregated = "replicaScheduling: {replicaDivisionPreference: Aggregated}"

	// The FNV-1a hashes of these are 0xe40c292c and 0xe70c2de5.
	evenUID, oddUID types.UID = "a", "b"
)

// static weighs the clusters A, B and so on.
func static(weights ...int) string {
	var rules []string
	for i, weight := range weights {
		rules = append(rules, fmt.Sprintf("{targetCluster: {clusterNames: [%c]}, weight: %d}", 'A'+i, weight))
	}
	return "replicaScheduling: {weightPreference: {staticWeightList: [" + strings.Join(rules, ", ") + "]}}"
}

// parse takes the inside of a YAML map.
func parse[T any](t *testing.T, text string) (value T) {
	require.NoError(t, yaml.UnmarshalStrict([]byte("{"+text+"}"), &value))
	return value
}

func cpus(text string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(text)}
}

// request is for pods of one CPU.
func request(t *testing.T, replicas int32, policy string) *Request {
	return &Request{
		UID: evenUID, Kinds: []schema.GroupVersionKind{batchv1.SchemeGroupVersion.WithKind("Job")},
		Sets: []PodSet{{Count: replicas, Requests: RequestsOf(cpus("1"))}}, Policy: parse[v1alpha1.PlacementPolicySpec](t, policy),
	}
}

// clusters are named A, B and so on, and have that many CPUs free.
func clusters(free ...int) (all []*Cluster) {
	for i, amount := range free {
		all = append(all, &Cluster{
			Name: string(rune('A' + i)), Serves: []v1alpha1.APIEnablement{{GroupVersion: "batch/v1", Kinds: []string{"Job"}}},
			Free: FreeIn(&v1alpha1.ResourceSummary{Allocatable: cpus(fmt.Sprint(amount + 3)), Allocated: cpus("2"), Allocating: cpus("1")}),
		})
	}
	return all
}

func describe(assignment Assignment, refusal *Refusal) string {
	if refusal != nil {
		return refusal.Reason + ": " + refusal.Message
	}
	var cells []string
	for _, name := range slices.Sorted(maps.Keys(assignment)) {
		cells = append(cells, fmt.Sprintf("%s=%d", name, assignment[name]))
	}
	return strings.Join(cells, " ")
}

func TestDivision(t *testing.T) {
	const notEnough = "Unschedulable: Clusters available replicas 36 are not enough to schedule."
	free, held := []int{18, 12, 6}, Assignment{"A": 6, "B": 4, "C": 2}
	for name, test := range map[string]struct {
		policy   string
		replicas int32
		free     []int
		held     Assignment
		uid      types.UID
		want     string
	}{
		"duplicated":             {policy: duplicated, replicas: 5, free: []int{0, 0}, want: "A=5 B=5"},
		"static 1:2":             {policy: static(1, 2), replicas: 9, free: []int{0, 0}, want: "A=3 B=6"},
		"static 1:3":             {policy: static(1, 3), replicas: 9, free: []int{0, 0}, want: "A=2 B=7"},
		"static tie, even hash":  {policy: static(1, 1, 1), replicas: 10, free: free, want: "A=4 B=3 C=3"},
		"static tie, odd hash":   {policy: static(1, 1, 1), replicas: 10, free: free, uid: oddUID, want: "A=3 B=3 C=4"},
		"static, one unmatched":  {policy: static(1, 1), replicas: 4, free: free, want: "A=2 B=2"},
		"static, none matched":   {policy: strings.Replace(static(5), "[A]", "[Z]", 1), replicas: 3, free: free, want: "A=1 B=1 C=1"},
		"static, highest counts": {policy: strings.Replace(static(1, 3), "[A]", "[A, B]", 1), replicas: 4, free: free, want: "A=1 B=3"},
		"static, huge":           {policy: static(math.MaxInt32, math.MaxInt32), replicas: math.MaxInt32, free: free, want: "A=1073741824 B=1073741823"},
		"no weights":             {policy: even, replicas: 1, free: free, want: "A=1 B=0 C=0"},
		"dynamic 12":             {policy: dynamic, replicas: 12, free: free, want: "A=6 B=4 C=2"},
		"dynamic 7":              {policy: dynamic, replicas: 7, free: free, want: "A=4 B=2 C=1"},
		"aggregated 12":          {policy: aggregated, replicas: 12, free: free, want: "A=12 B=0 C=0"},
		"aggregated 20":          {policy: aggregated, replicas: 20, free: free, want: "A=12 B=8 C=0"},
		"aggregated, holder":     {policy: aggregated, replicas: 7, free: free, held: Assignment{"C": 2}, want: "A=0 B=0 C=7"},
		"dynamic 40":             {policy: dynamic, replicas: 40, free: free, want: notEnough},
		"aggregated 40":          {policy: aggregated, replicas: 40, free: free, want: notEnough},
		"dynamic, shrink":        {policy: dynamic, replicas: 5, free: free, held: held, want: "A=2 B=2 C=1"},
		"dynamic, grow":          {policy: dynamic, replicas: 17, free: []int{2, 10, 8}, held: held, want: "A=7 B=6 C=4"},
		"dynamic, unchanged":     {policy: dynamic, replicas: 12, free: []int{0, 0, 99}, held: held, want: "A=6 B=4 C=2"},
		"dynamic, no pods":       {policy: dynamic, replicas: 0, free: []int{0, 0}, want: "A=0 B=0"},
		"one best":               {replicas: 5, free: []int{6, 12, 12}, want: "B=5"},
		"one best, no room":      {replicas: 19, free: free, want: "Unschedulable: 0/3 clusters are available: 3 cluster(s) did not have enough room."},
		"no clusters":            {replicas: 1, want: "NoClusterFit: 0/0 clusters are available."},
	} {
		t.Run(name, func(t *testing.T) {
			r := request(t, test.replicas, test.policy)
			r.Held, r.UID = test.held, cmp.Or(test.uid, evenUID)
			require.Equal(t, test.want, describe(Plugins().Place(r, clusters(test.free...))))
		})
	}
}

// Each plugin keeps the work from A, which is the roomiest, and stops doing so when it is off.
func TestPlugins(t *testing.T) {
	affinity := func(text string) func(*Request, *Cluster) {
		return func(r *Request, _ *Cluster) { r.Policy.ClusterAffinity = new(parse[v1alpha1.ClusterAffinity](t, text)) }
	}
	spread := func(text string) func(*Request, *Cluster) {
		return func(r *Request, a *Cluster) {
			r.Policy.SpreadConstraints, a.Spec = []v1alpha1.SpreadConstraint{parse[v1alpha1.SpreadConstraint](t, text)}, v1alpha1.MemberClusterSpec{}
		}
	}
	const mismatch = "did not match the placement cluster affinity constraint"
	for _, test := range []struct {
		plugin, reason string
		arrange        func(r *Request, a *Cluster)
	}{
		{"APIEnablement", "did not have the API resource", func(_ *Request, a *Cluster) { a.Serves[0].Kinds = []string{"CronJob"} }},
		{"TaintToleration", "had untolerated taint {gpu=big:NoSchedule}", func(r *Request, a *Cluster) {
			a.Spec = parse[v1alpha1.MemberClusterSpec](t, "taints: [{key: spot, effect: NoExecute}, {key: gpu, value: big, effect: NoSchedule}]")
			r.Policy.ClusterTolerations = []corev1.Toleration{{Key: "spot", Operator: corev1.TolerationOpExists}}
		}},
		{"ClusterAffinity", mismatch, affinity("clusterNames: [B]")},
		{"ClusterAffinity", mismatch, affinity("exclude: [A]")},
		{"ClusterAffinity", mismatch, affinity("labelSelector: {matchLabels: {rack: r1}}")},
		{"ClusterAffinity", mismatch, affinity("fieldSelector: {matchExpressions: [{key: zone, operator: In, values: [b2]}]}")},
		{"ClusterAffinity", mismatch, affinity("fieldSelector: {matchExpressions: [{key: region, operator: NotIn, values: [east]}]}")},
		{"SpreadConstraint", "did not have provider property", spread("spreadByField: provider")},
		{"SpreadConstraint", "did not have region property", spread("spreadByField: region")},
		{"SpreadConstraint", "did not have zones property", spread("spreadByField: zone")},
		{"SpreadConstraint", "did not have label rack", spread("spreadByLabel: rack")},
		{"ClusterEviction", "is in the process of eviction", func(r *Request, _ *Cluster) { r.Evicting = []string{"A"} }},
		{"ClusterLocality", "", func(r *Request, _ *Cluster) { r.Previous = []string{"B"} }},
	} {
		t.Run(test.plugin, func(t *testing.T) {
			r, all := request(t, 1, ""), clusters(9, 5)
			all[0].Spec.Region, all[1].Labels = "east", map[string]string{"rack": "r1"}
			all[1].Spec = parse[v1alpha1.MemberClusterSpec](t, "provider: p, region: west, zones: [b1, b2]")
			test.arrange(r, all[0])
			require.Equal(t, "B=1", describe(Plugins().Place(r, all)))
			require.Equal(t, "B=1", describe(Plugins().Only([]string{test.plugin}).Place(r, all)))
			others := slices.DeleteFunc(Plugins(), func(p Plugin) bool { return p.Name == test.plugin })
			require.Equal(t, "A=1", describe(others.Place(r, all)))
			if test.reason != "" {
				require.Equal(t, "NoClusterFit: 0/1 clusters are available: 1 cluster(s) "+test.reason+".", describe(Plugins().Place(r, all[:1])))
			}
		})
	}
}

func TestNoFitCountsEveryCluster(t *testing.T) {
	all := clusters(9, 9, 9, 0)
	all[0].Unavailable, all[1].Unavailable = "cluster(s) were not ready", "cluster(s) were not ready"
	require.Equal(t, "Unschedulable: 0/4 clusters are available: 2 cluster(s) were not ready, 1 cluster(s) did not have enough room, "+
		"1 cluster(s) did not match the placement cluster affinity constraint.", describe(Plugins().Place(request(t, 1, "clusterAffinity: {exclude: [C]}"), all)))
	require.Equal(t, "C=1", describe(Pipeline(nil).Place(request(t, 1, ""), all)), "an unready cluster takes nothing, even with no plugin")
}

func TestSpread(t *testing.T) {
	for name, test := range map[string]struct {
		policy, constraints string
		replicas            int32
		previous            []string
		held                Assignment
		replace             int
		want                string
	}{
		"the best two":           {policy: duplicated, constraints: "{maxGroups: 2}", replicas: 50, want: "A=50 B=50"},
		"too few clusters":       {policy: duplicated, constraints: "{minGroups: 5}", want: "NoClusterFit: The spread constraint on cluster needs 5, and the available clusters make 4."},
		"too few regions":        {policy: even, constraints: "{spreadByField: region, minGroups: 3}", want: "NoClusterFit: The spread constraint on region needs 3, and the available clusters make 2."},
		"score before room":      {policy: dynamic, constraints: "{maxGroups: 2}", replicas: 6, previous: []string{"C", "D"}, want: "C=4 D=2"},
		"a roomier one swaps in": {policy: dynamic, constraints: "{maxGroups: 2}", replicas: 14, previous: []string{"C", "D"}, want: "A=10 C=4"},
		"both are swapped":       {policy: dynamic, constraints: "{maxGroups: 2}", replicas: 18, previous: []string{"C", "D"}, want: "A=10 B=8"},
		"no swap for copies":     {policy: duplicated, constraints: "{maxGroups: 2}", replicas: 18, previous: []string{"C", "D"}, want: "C=18 D=18"},
		"one region":             {policy: even, constraints: "{spreadByField: region, maxGroups: 1}", replicas: 4, previous: []string{"D"}, want: "C=2 D=2"},
		"one of each region":     {policy: duplicated, constraints: "{maxGroups: 2}, {spreadByField: region, minGroups: 2}", replicas: 1, want: "A=1 C=1"},
		"a holder counts":        {policy: even, constraints: "{maxGroups: 2}", replicas: 5, held: Assignment{"gone": 1}, want: "A=4 gone=1"},
		"holders fill the limit": {policy: even, constraints: "{maxGroups: 1}", replicas: 5, held: Assignment{"gone": 1}, want: "NoClusterFit: 0/4 clusters are available: 4 cluster(s) would exceed a spread constraint."},
		"a lost copy":            {policy: duplicated, replicas: 1, held: Assignment{"D": 1}, replace: 1, want: "A=1 D=1"},
		"no copy for a newcomer": {policy: duplicated, replicas: 1, held: Assignment{"D": 1}, want: "D=1"},
	} {
		t.Run(name, func(t *testing.T) {
			r, all := request(t, test.replicas, test.policy+", spreadConstraints: ["+test.constraints+"]"), clusters(10, 8, 4, 2)
			for i, c := range all {
				c.Spec.Region = []string{"east", "west"}[i/2]
			}
			r.Previous, r.Held, r.Replace = test.previous, test.held, test.replace
			require.Equal(t, test.want, describe(Plugins().Place(r, all)))
		})
	}
}

func TestRoom(t *testing.T) {
	for name, test := range map[string]struct {
		summary, request, promised string
		estimate                   *int32
		want                       int32
	}{
		"four nodes with 1.5 free":  {summary: "allocatable: {cpu: 8}, allocated: {cpu: 2}", request: "cpu: 1", want: 6},
		"the same at 2 CPUs":        {summary: "allocatable: {cpu: 8}, allocated: {cpu: 2}", request: "cpu: 2", want: 3},
		"the lowest answer wins":    {summary: "allocatable: {cpu: 8}, allocated: {cpu: 2}", request: "cpu: 1", estimate: new(int32(4)), want: 4},
		"even the general one":      {summary: "allocatable: {cpu: 3}", request: "cpu: 1", estimate: new(int32(4)), want: 3},
		"the scarcest resource":     {summary: "allocatable: {cpu: 8, memory: 5Gi}, allocating: {memory: 1Gi}", request: "cpu: 1, memory: 2Gi", want: 2},
		"pod slots":                 {summary: "allocatable: {cpu: 8, pods: 3}, allocated: {pods: 1}", request: "cpu: 1", want: 2},
		"a missing resource":        {summary: "allocatable: {cpu: 8}", request: "example.com/gpu: 1", want: 0},
		"a request of zero":         {summary: "allocatable: {cpu: 8}", request: "cpu: 1, example.com/gpu: 0", want: 8},
		"overcommitted":             {summary: "allocatable: {cpu: 8}, allocated: {cpu: 9}", request: "cpu: 1", want: 0},
		"beyond counting":           {summary: "allocatable: {memory: 1e30}", request: "memory: 1", want: math.MaxInt32},
		"promises come off":         {summary: "allocatable: {cpu: 8}", request: "cpu: 1", promised: "cpu: 3", want: 5},
		"and off the estimate":      {summary: "allocatable: {cpu: 8}", request: "cpu: 1", promised: "cpu: 3", estimate: new(int32(4)), want: 1},
		"only the estimator":        {request: "cpu: 1", estimate: new(int32(4)), want: 4},
		"nobody, so all of its own": {request: "cpu: 1", want: 7},
	} {
		t.Run(name, func(t *testing.T) {
			c := &Cluster{Estimate: test.estimate}
			if test.summary != "" {
				c.Free = FreeIn(new(parse[v1alpha1.ResourceSummary](t, test.summary)))
			}
			if test.promised != "" {
				c.Promised = RequestsOf(parse[corev1.ResourceList](t, test.promised))
			}
			r := &Request{Sets: []PodSet{{Count: 7, Requests: RequestsOf(parse[corev1.ResourceList](t, test.request))}}}
			require.Equal(t, test.want, needOf(r).roomIn(c))
		})
	}
}

func TestSeveralPodSetsStayTogether(t *testing.T) {
	r := request(t, 4, "")
	r.Sets = append(r.Sets, PodSet{Count: 1, Requests: RequestsOf(cpus("3"))})
	require.Equal(t, "B=5", describe(Plugins().Place(r, clusters(6, 7))))
	require.Contains(t, describe(Plugins().Place(r, clusters(6, 6))), "2 cluster(s) did not have enough room")
	roomy := clusters(70)
	roomy[0].Promised, roomy[0].Estimate = r.Usage(5), new(int32(5))
	require.Equal(t, "A=5", describe(Plugins().Place(r, roomy)), "one promise does not fill a cluster")
	roomy[0].Estimate = new(int32(0))
	require.Contains(t, describe(Plugins().Place(r, roomy)), "did not have enough room")
	r.Policy = request(t, 0, even).Policy
	require.Equal(t, "Unsupported: Only a Workload with one pod set can be divided, and this one has 2.", describe(Plugins().Place(r, clusters(9))))
}

func TestExtend(t *testing.T) {
	type shares = []v1alpha1.Share
	spec := v1alpha1.PlacementSpec{Type: v1alpha1.PlacementDivided, Replicas: 1}
	require.Equal(t, shares{{ID: 1, Cluster: "A", Replicas: 1}}, Extend(spec, Assignment{"A": 1, "B": 0, "C": 0}, false))
	require.Equal(t, shares{{ID: 1, Cluster: "A", Replicas: 1}, {ID: 2, Cluster: "B"}, {ID: 3, Cluster: "C"}}, Extend(spec, Assignment{"A": 1, "B": 0, "C": 0}, true))
	spec.Replicas = 0
	require.Empty(t, Extend(spec, Assignment{"A": 0, "B": 0}, false))
	require.Len(t, Extend(spec, Assignment{"A": 0, "B": 0}, true), 2)

	spec.Replicas, spec.LastShareID, spec.Shares = 6, 3, shares{{ID: 2, Cluster: "B", Replicas: 2, FirstReplica: 1}}
	require.Equal(t, shares{
		spec.Shares[0], {ID: 4, Cluster: "B", Replicas: 1}, {ID: 5, Cluster: "B", Replicas: 1, FirstReplica: 3}, {ID: 6, Cluster: "D", Replicas: 2, FirstReplica: 4},
	}, Extend(spec, Assignment{"B": 4, "D": 2}, false))
}
