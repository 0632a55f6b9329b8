package decision_test

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	kueueconfig "sigs.k8s.io/kueue/apis/config/v1beta2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/internal/nodefit"
	"sluice.dev/sluice/internal/workload"
	"sluice.dev/sluice/scheduler/internal/decision"
	"sluice.dev/sluice/scheduler/plugin"
)

const namespace = "default"

// objects is a store's content at one revision.
type objects map[client.Key]client.Object

func get[T client.Object](all objects, namespace, name string) T {
	object, _ := all[client.KeyFor[T](namespace, name)].(T)
	return object
}

// list is sorted by name.
func list[T client.Object](all objects) (found []T) {
	for _, object := range all {
		if typed, ok := object.(T); ok {
			found = append(found, typed)
		}
	}
	slices.SortFunc(found, func(a, b T) int {
		return cmp.Or(cmp.Compare(a.GetName(), b.GetName()), cmp.Compare(a.GetUID(), b.GetUID()))
	})
	return found
}

// world is a State with a store around it. The test decides when each change reaches the State.
type world struct {
	settings *config.Settings
	state    *decision.State
	now      time.Time
	revision int
	// stored is the truth, and seen is what the State has been told of it. undelivered leads from seen to stored.
	stored, seen objects
	undelivered  []client.Write
	// plugins are added to each new State.
	plugins []plugin.Registration
}

func newWorld(settings *config.Settings) *world {
	w := &world{settings: settings, now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), stored: objects{}, seen: objects{}}
	forNodes, _ := nodefit.Plugins(func(string) string { return "" })
	for _, p := range forNodes {
		w.plugins = append(w.plugins, plugin.Registration{Name: p.Name, New: func(plugin.Handle) (plugin.Plugin, error) { return p, nil }})
	}
	w.restart()
	w.put(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})
	return w
}

// put creates an object or replaces its spec.
func (w *world) put(object client.Object) {
	if old := w.stored[client.KeyOf(object)]; old != nil {
		object.SetUID(old.GetUID())
		object.SetGeneration(old.GetGeneration() + 1)
	} else {
		w.now = w.now.Add(time.Microsecond)
		object.SetUID(types.UID(strconv.Itoa(w.revision)))
		object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{workload.QueuedAtAnnotation: w.now.Format(workload.QueuedAtLayout)}))
	}
	w.write(object)
}

func (w *world) write(object client.Object) {
	w.revision++
	object.SetResourceVersion(strconv.Itoa(w.revision))
	w.stored[client.KeyOf(object)] = object
	w.undelivered = append(w.undelivered, client.Write{Object: object})
}

func (w *world) delete(object client.Object) {
	delete(w.stored, client.KeyOf(object))
	w.undelivered = append(w.undelivered, client.Write{Object: object, Deleted: true})
}

// commit is the compare-and-swap of a status write.
func (w *world) commit(write *decision.Write) bool {
	current := get[*kueue.Workload](w.stored, write.Workload.Namespace, write.Workload.Name)
	if current == nil || current.ResourceVersion != write.Workload.ResourceVersion {
		return false
	}
	if equality.Semantic.DeepEqual(current.Status, write.Workload.Status) {
		panic("a write that changes nothing would never come back to settle itself")
	}
	w.write(write.Workload.DeepCopy())
	return true
}

func (w *world) finish(wl *kueue.Workload) { w.setTrue(wl, kueue.WorkloadFinished) }

func (w *world) setTrue(wl *kueue.Workload, condition string) {
	wl = wl.DeepCopy()
	workload.SetCondition(wl, w.now, metav1.Condition{Type: condition, Status: metav1.ConditionTrue})
	w.write(wl)
}

// release gives the quota back as an owner does, which leaves the record of an eviction.
func (w *world) release(wl *kueue.Workload) {
	wl = wl.DeepCopy()
	wl.Status.Admission = nil
	wl.Status.Conditions = slices.DeleteFunc(wl.Status.Conditions, func(c metav1.Condition) bool {
		return c.Type != kueue.WorkloadEvicted && c.Type != kueue.WorkloadPreempted
	})
	w.write(wl)
}

// leaving is the Workloads that were evicted and still hold quota.
func (w *world) leaving() []*kueue.Workload {
	return slices.DeleteFunc(list[*kueue.Workload](w.stored), func(wl *kueue.Workload) bool {
		return !workload.HoldsQuota(wl) || !workload.Is(wl, kueue.WorkloadEvicted)
	})
}

func fairSettings() *config.Settings {
	settings := config.Default()
	settings.FairSharing = &kueueconfig.FairSharing{
		PreemptionStrategies: []kueueconfig.PreemptionStrategy{kueueconfig.LessThanOrEqualToFinalShare, kueueconfig.LessThanInitialShare},
	}
	return settings
}

func (w *world) deliver(count int) {
	for _, write := range w.undelivered[:count] {
		if write.Deleted {
			delete(w.seen, client.KeyOf(write.Object))
		} else {
			w.seen[client.KeyOf(write.Object)] = write.Object
		}
		w.tell(write)
	}
	w.undelivered = w.undelivered[count:]
}

func (w *world) tell(write client.Write) {
	switch pod, isPod := write.Object.(*corev1.Pod); {
	case isPod && write.Deleted:
		w.state.DeletePod(types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name})
	case isPod:
		w.state.PutPod(decision.SlimPod(pod))
	case write.Deleted:
		w.state.Delete(write.Object)
	default:
		w.state.Put(write.Object)
	}
}

// restart loads a new State in an order that differs each time, as the real cache's does.
func (w *world) restart() {
	w.state, w.seen, w.undelivered = decision.NewState(w.settings), maps.Clone(w.stored), nil
	for _, registration := range w.plugins {
		if _, err := w.state.AddPlugin(registration, func(step func()) { step() }); err != nil {
			panic(err)
		}
	}
	all := slices.DeleteFunc(list[client.Object](w.stored), func(object client.Object) bool {
		_, isPod := object.(*corev1.Pod)
		return isPod
	})
	for _, i := range rand.New(rand.NewPCG(uint64(w.revision), 0)).Perm(len(all)) {
		w.tell(client.Write{Object: all[i]})
	}
	// The host's Pods are read only after that.
	for _, pod := range list[*corev1.Pod](w.stored) {
		w.tell(client.Write{Object: pod})
	}
}
