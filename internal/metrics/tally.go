package metrics

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/workload"
)

// tally keeps an account for each queue and cohort that exists.
type tally struct {
	selection selection
	// blank is what a Workload was before its creation.
	blank kueue.Workload

	lock sync.Mutex
	// counting is false for the first batch, which is what was stored before the term began.
	counting      bool
	clusterQueues map[kueue.ClusterQueueReference]*clusterQueue
	localQueues   map[types.NamespacedName]*account
	cohorts       map[kueue.CohortReference]*cohort
	// finished is by the LocalQueue that the Workloads name, which need not exist.
	finished map[types.NamespacedName]int
}

type clusterQueue struct {
	// preemptor is apart from own because Kueue's label for the queue has another name there.
	own, preemptor *account
	cohort         kueue.CohortReference
}

type cohort struct {
	subtree *account
	parent  kueue.CohortReference
	// mentions is how many objects name the cohort, its own among them. It exists for as long as one does.
	mentions int
}

func newTally(selection selection) *tally {
	return &tally{
		selection: selection,
		// Kueue counts Workloads that finish without a reservation under an empty name.
		clusterQueues: map[kueue.ClusterQueueReference]*clusterQueue{"": newClusterQueue("")},
		localQueues:   map[types.NamespacedName]*account{},
		cohorts:       map[kueue.CohortReference]*cohort{},
		finished:      map[types.NamespacedName]int{},
	}
}

func newClusterQueue(name string) *clusterQueue {
	return &clusterQueue{
		own:       newAccount("kueue_", prometheus.Labels{"cluster_queue": name}),
		preemptor: newAccount("kueue_", prometheus.Labels{"preempting_cluster_queue": name}),
	}
}

func (t *tally) apply(changes []client.Change, now time.Time) {
	t.lock.Lock()
	defer t.lock.Unlock()
	for _, change := range changes {
		switch latest := change.Latest().(type) {
		case *kueue.Workload:
			old, _ := change.Old.(*kueue.Workload)
			t.addFinished(old, -1)
			if change.New != nil {
				t.addFinished(latest, 1)
				if t.counting {
					t.count(old, latest, now)
				}
			}
		case *kueue.ClusterQueue:
			t.trackClusterQueue(latest, change)
		case *kueue.LocalQueue:
			t.trackLocalQueue(latest, change)
		case *kueue.Cohort:
			t.trackCohort(latest, change)
		}
	}
	t.counting = true
}

func localQueueOf(w *kueue.Workload) types.NamespacedName {
	return types.NamespacedName{Namespace: w.Namespace, Name: string(w.Spec.QueueName)}
}

func (t *tally) addFinished(w *kueue.Workload, n int) {
	if w == nil || !workload.Is(w, kueue.WorkloadFinished) {
		return
	}
	queue := localQueueOf(w)
	if t.finished[queue] += n; t.finished[queue] <= 0 {
		delete(t.finished, queue)
	}
}

func (t *tally) trackClusterQueue(object *kueue.ClusterQueue, change client.Change) {
	name := kueue.ClusterQueueReference(object.Name)
	if t.clusterQueues[name] == nil {
		t.clusterQueues[name] = newClusterQueue(object.Name)
	}
	if change.New == nil {
		t.move(&t.clusterQueues[name].cohort, "")
		delete(t.clusterQueues, name)
	} else {
		t.move(&t.clusterQueues[name].cohort, object.Spec.CohortName)
	}
}

func (t *tally) trackLocalQueue(object *kueue.LocalQueue, change client.Change) {
	name := types.NamespacedName{Namespace: object.Namespace, Name: object.Name}
	if change.New == nil || !t.selection.has(object) {
		delete(t.localQueues, name)
	} else if t.localQueues[name] == nil {
		t.localQueues[name] = newAccount("kueue_local_queue_", prometheus.Labels{"name": name.Name, "namespace": name.Namespace})
	}
}

func (t *tally) trackCohort(object *kueue.Cohort, change client.Change) {
	name := kueue.CohortReference(object.Name)
	if change.Old == nil {
		t.mention(name, 1)
	}
	if change.New == nil {
		t.move(&t.cohorts[name].parent, "")
		t.mention(name, -1)
	} else {
		t.move(&t.cohorts[name].parent, object.Spec.ParentName)
	}
}

// move points a reference to another cohort, or to none.
func (t *tally) move(reference *kueue.CohortReference, to kueue.CohortReference) {
	t.mention(to, 1)
	t.mention(*reference, -1)
	*reference = to
}

func (t *tally) mention(name kueue.CohortReference, n int) {
	if name == "" {
		return
	}
	if t.cohorts[name] == nil {
		t.cohorts[name] = &cohort{subtree: newAccount("kueue_cohort_subtree_", prometheus.Labels{"cohort": string(name)})}
	}
	if t.cohorts[name].mentions += n; t.cohorts[name].mentions == 0 {
		delete(t.cohorts, name)
	}
}

// ancestry returns a cohort and those above it, each once even in a cycle.
func ancestry[Name ~string](name Name, parentOf func(Name) Name) []Name {
	// Where this is inlined, a tree of the usual depth needs no allocation.
	names := make([]Name, 0, 8)
	for ; name != "" && !slices.Contains(names, name); name = parentOf(name) {
		names = append(names, name)
	}
	return names
}

// snapshot returns all counters and histograms, and the number of finished Workloads of each LocalQueue.
func (t *tally) snapshot() (all collected, finished map[types.NamespacedName]int) {
	t.lock.Lock()
	defer t.lock.Unlock()
	add := func(a *account) { all = slices.AppendSeq(all, maps.Values(a.series)) }
	for _, q := range t.clusterQueues {
		add(q.own)
		add(q.preemptor)
	}
	for _, q := range t.localQueues {
		add(q)
	}
	for _, c := range t.cohorts {
		add(c.subtree)
	}
	return all, maps.Clone(t.finished)
}
