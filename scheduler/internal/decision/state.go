// Package decision is the scheduler without its I/O. Stored objects and the time go in, and status
// writes come out. It has no client, clock or goroutine, and the same input gives the same output.
//
// The caller feeds a State every change in revision order with Put and Delete, calls Decide and Explain
// for the writes to make, and reports those that fail to Failed. It need not report success: the stored
// object comes back through Put.
package decision

import (
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/config"
)

// State is all that the scheduler knows. It never changes the objects that it is given.
// It is not safe for concurrent use.
type State struct {
	settings *config.Settings
	// started is false until the first decision, while the stored objects are being loaded.
	started bool

	namespaces map[string]labels.Set
	flavors    map[kueue.ResourceFlavorReference]*kueue.ResourceFlavor
	checks     map[kueue.AdmissionCheckReference]check
	// limitRanges is by namespace and name.
	limitRanges    map[string]map[string][]corev1.LimitRangeItem
	runtimeClasses map[string]*nodev1.RuntimeClass
	// These three also hold names that are referred to and have no object.
	cohorts       map[kueue.CohortReference]*cohort
	clusterQueues map[kueue.ClusterQueueReference]*clusterQueue
	localQueues   map[types.NamespacedName]*localQueue
	// workloads has those that wait or hold quota. A finished one is forgotten.
	workloads map[types.NamespacedName]*entry
	// unready counts the reservations whose pods are not ready.
	unready int
	// nextSample is when the LocalQueues' consumption is next brought up to date.
	nextSample time.Time

	// judges are asked in this order. shelves has the objects of the kinds that some plugin reads.
	judges  []judge
	shelves map[reflect.Type]*shelf
	// nodes is the last of the judges, or nil if there is no plugin for nodes.
	nodes *nodeJudge

	// Work follows change: each of these lists what one step has to look at.

	// editedCohorts and editedQueues need their trees rebuilt.
	editedCohorts sets.Set[*cohort]
	editedQueues  sets.Set[*clusterQueue]
	// stirred queues need their trees scheduled.
	stirred map[*clusterQueue]wake
	// gated queues have a head that fits, and waits for other Workloads' pods to be ready.
	gated sets.Set[*clusterQueue]
	// vetoed queues may have Workloads that wait for a judge. hasNews says that one may have changed its mind.
	vetoed  sets.Set[*clusterQueue]
	hasNews bool
	// yielding Workloads have a preemptor with a claim against them. Those in unlinked may have one.
	yielding, unlinked sets.Set[*entry]
	// unexplained Workloads may need their condition rewritten, oldest first.
	unexplained []*entry
	retries     []retry
	changed     Changed
}

// NewState returns a state without objects.
func NewState(settings *config.Settings) *State {
	return &State{
		settings:       settings,
		checks:         map[kueue.AdmissionCheckReference]check{},
		limitRanges:    map[string]map[string][]corev1.LimitRangeItem{},
		runtimeClasses: map[string]*nodev1.RuntimeClass{},
		shelves:        map[reflect.Type]*shelf{},
		vetoed:         sets.New[*clusterQueue](),
		gated:          sets.New[*clusterQueue](),
		yielding:       sets.New[*entry](),
		unlinked:       sets.New[*entry](),
		namespaces:     map[string]labels.Set{},
		flavors:        map[kueue.ResourceFlavorReference]*kueue.ResourceFlavor{},
		cohorts:        map[kueue.CohortReference]*cohort{},
		clusterQueues:  map[kueue.ClusterQueueReference]*clusterQueue{},
		localQueues:    map[types.NamespacedName]*localQueue{},
		workloads:      map[types.NamespacedName]*entry{},
		editedCohorts:  sets.New[*cohort](),
		editedQueues:   sets.New[*clusterQueue](),
		stirred:        map[*clusterQueue]wake{},
		changed:        newChanged(),
	}
}

// Put records an object as stored. It ignores kinds that do not bear on admission.
func (s *State) Put(object runtime.Object) { s.set(object, true) }

// Delete records that an object is gone.
func (s *State) Delete(object runtime.Object) { s.set(object, false) }

func (s *State) set(object runtime.Object, exists bool) {
	s.shelve(object, exists)
	switch o := object.(type) {
	case *kueue.Workload:
		s.setWorkload(types.NamespacedName{Namespace: o.Namespace, Name: o.Name}, orNil(o, exists))
	case *kueue.LocalQueue:
		s.setLocalQueue(types.NamespacedName{Namespace: o.Namespace, Name: o.Name}, orNil(o, exists))
	case *kueue.ClusterQueue:
		s.setClusterQueue(kueue.ClusterQueueReference(o.Name), orNil(o, exists))
	case *kueue.Cohort:
		s.setCohort(kueue.CohortReference(o.Name), orNil(o, exists))
	case *kueue.ResourceFlavor:
		s.setFlavor(kueue.ResourceFlavorReference(o.Name), orNil(o, exists))
	case *kueue.AdmissionCheck:
		s.setCheck(kueue.AdmissionCheckReference(o.Name), orNil(o, exists))
	case *corev1.LimitRange:
		s.setLimitRange(o.Namespace, o.Name, orNil(o, exists))
	case *nodev1.RuntimeClass:
		s.setRuntimeClass(o.Name, orNil(o, exists))
	case *corev1.Namespace:
		s.setNamespace(o.Name, orNil(o, exists))
	case *corev1.Node, *corev1.PersistentVolume, *corev1.PersistentVolumeClaim,
		*storagev1.CSIDriver, *storagev1.CSINode, *storagev1.StorageClass, *storagev1.VolumeAttachment:
		s.nodes.set(o.(metav1.Object), exists)
	}
}

func orNil[T any](object *T, exists bool) *T {
	if exists {
		return object
	}
	return nil
}

// wake is what a change means for the parked Workloads of a tree.
type wake int

const (
	wakeNone wake = iota
	// wakeLater has them tried once the others have come to rest, as Kueue does after a finish.
	wakeLater
	// wakeNow has them join the next round, as Kueue does after a release.
	wakeNow
)

func (s *State) stir(queue *clusterQueue, w wake) { s.stirred[queue] = max(s.stirred[queue], w) }
