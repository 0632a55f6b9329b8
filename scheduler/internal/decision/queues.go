package decision

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/workload"
)

type clusterQueue struct {
	name     kueue.ClusterQueueReference
	object   *kueue.ClusterQueue
	selector labels.Selector
	policy   policy
	cohort   *cohort
	locals   sets.Set[*localQueue]
	// held is the truth about its usage, from which node is rebuilt.
	held    tally
	holders sets.Set[*entry]
	line    line
	// skippedPreemptions is for the metrics, and counts within the last cycle.
	skippedPreemptions int

	// These are as of the last rebuild. Without an object, or in a cycle, node and tree are nil.
	node *node
	tree *tree
	// active has the status, reason and message of the Active condition.
	active metav1.Condition
	// fitsNodes says that one of its flavors uses node fit.
	fitsNodes bool
}

type localQueue struct {
	name     types.NamespacedName
	object   *kueue.LocalQueue
	cluster  *clusterQueue
	waiting  sets.Set[*entry]
	held     tally
	consumed consumption
}

func (q *clusterQueue) isActive() bool { return q.active.Status == metav1.ConditionTrue }

func compareQueues(a, b *clusterQueue) int { return cmp.Compare(a.name, b.name) }

func compareLocals(a, b *localQueue) int {
	return cmp.Or(cmp.Compare(a.name.Namespace, b.name.Namespace), cmp.Compare(a.name.Name, b.name.Name))
}

// reach is the queues in which its Workloads can find victims.
func (q *clusterQueue) reach() []*clusterQueue {
	if q.policy.reclaim == kueue.PreemptionPolicyNever {
		return []*clusterQueue{q}
	}
	return q.tree.queues
}

func isStopped(policy *kueue.StopPolicy) bool { return ptr.Deref(policy, kueue.None) != kueue.None }

// sameSpec reports whether two versions differ only in status or in metadata that decides nothing.
func sameSpec[T any, P interface {
	*T
	metav1.Object
}](a, b P) bool {
	return a != nil && b != nil && a.GetUID() == b.GetUID() && a.GetGeneration() == b.GetGeneration() &&
		a.GetDeletionTimestamp().Equal(b.GetDeletionTimestamp())
}

func (s *State) clusterQueue(name kueue.ClusterQueueReference) *clusterQueue {
	if s.clusterQueues[name] == nil {
		s.clusterQueues[name] = &clusterQueue{name: name, locals: sets.New[*localQueue](), held: newTally(), holders: sets.New[*entry](), line: newLine()}
	}
	return s.clusterQueues[name]
}

func (s *State) localQueue(name types.NamespacedName) *localQueue {
	if s.localQueues[name] == nil {
		s.localQueues[name] = &localQueue{name: name, waiting: sets.New[*entry](), held: newTally()}
	}
	return s.localQueues[name]
}

// touchClusterQueue notes that the queue's report has changed, and forgets a name that nothing needs any more.
func (s *State) touchClusterQueue(q *clusterQueue) {
	s.changed.ClusterQueues.Insert(string(q.name))
	if q.object == nil && len(q.locals) == 0 && q.held.reserving == 0 {
		delete(s.clusterQueues, q.name)
	}
}

// touchLocalQueue is touchClusterQueue for a LocalQueue and the queue that it feeds.
func (s *State) touchLocalQueue(q *localQueue) {
	s.changed.LocalQueues.Insert(q.name)
	if q.cluster != nil {
		s.touchClusterQueue(q.cluster)
	}
	if q.object == nil && len(q.waiting) == 0 && q.held.reserving == 0 {
		delete(s.localQueues, q.name)
	}
}

func (s *State) setClusterQueue(name kueue.ClusterQueueReference, object *kueue.ClusterQueue) {
	q := s.clusterQueue(name)
	unchanged := sameSpec(q.object, object)
	if q.object = object; unchanged {
		return
	}
	if q.cohort != nil {
		q.cohort.queues.Delete(q)
		s.editedCohorts.Insert(q.cohort)
		q.cohort = nil
	}
	if object != nil {
		q.setPolicy(policyOf(&object.Spec, s.settings))
		var err error
		if q.selector, err = metav1.LabelSelectorAsSelector(object.Spec.NamespaceSelector); err != nil {
			q.selector = labels.Nothing()
		}
		if object.Spec.CohortName != "" {
			q.cohort = s.cohort(object.Spec.CohortName)
			q.cohort.queues.Insert(q)
		}
	}
	s.editedQueues.Insert(q)
	s.touchClusterQueue(q)
}

func (s *State) setLocalQueue(name types.NamespacedName, object *kueue.LocalQueue) {
	q := s.localQueue(name)
	unchanged, isNew := sameSpec(q.object, object), q.object == nil || object == nil || q.object.UID != object.UID
	if q.object = object; unchanged {
		return
	}
	if isNew {
		q.consumed = s.storedConsumption(object)
	}
	s.rescore(q)
	if old := q.cluster; old != nil {
		old.locals.Delete(q)
		q.cluster = nil
		s.touchClusterQueue(old)
	}
	if object != nil {
		q.cluster = s.clusterQueue(object.Spec.ClusterQueue)
		q.cluster.locals.Insert(q)
	}
	s.placeAll(q)
}

func (s *State) setFlavor(name kueue.ResourceFlavorReference, object *kueue.ResourceFlavor) {
	old := s.flavors[name]
	unchanged := sameSpec(old, object) && s.usesNodeFit(old) == s.usesNodeFit(object)
	if s.usesNodeFit(old) != s.usesNodeFit(object) {
		s.nodes.countFlavor(s.usesNodeFit(object))
	}
	if s.flavors[name] = object; object == nil {
		delete(s.flavors, name)
	}
	if unchanged {
		return
	}
	for _, q := range s.clusterQueues {
		if q.object != nil && slices.Contains(workload.FlavorsOf(q.object), name) {
			s.editedQueues.Insert(q)
		}
	}
}

// check is what matters of an AdmissionCheck.
type check struct {
	active     bool
	controller string
}

func (s *State) setCheck(name kueue.AdmissionCheckReference, object *kueue.AdmissionCheck) {
	before, existed := s.checks[name]
	if delete(s.checks, name); object != nil {
		s.checks[name] = check{active: meta.IsStatusConditionTrue(object.Status.Conditions, kueue.AdmissionCheckActive), controller: object.Spec.ControllerName}
	}
	if after, exists := s.checks[name]; after == before && exists == existed {
		return
	}
	for _, q := range s.clusterQueues {
		if q.object != nil && slices.ContainsFunc(workload.ChecksOf(q.object), func(rule kueue.AdmissionCheckStrategyRule) bool { return rule.Name == name }) {
			s.editedQueues.Insert(q)
		}
	}
}

func (s *State) setNamespace(name string, object *corev1.Namespace) {
	old, existed := s.namespaces[name]
	switch {
	case object == nil:
		delete(s.namespaces, name)
	case existed && maps.Equal(old, object.Labels):
		return
	default:
		s.namespaces[name] = object.Labels
	}
	locals := slices.DeleteFunc(slices.Collect(maps.Values(s.localQueues)), func(q *localQueue) bool { return q.name.Namespace != name })
	slices.SortFunc(locals, compareLocals)
	for _, q := range locals {
		s.placeAll(q)
	}
}
