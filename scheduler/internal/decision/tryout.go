package decision

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/scheduler/plugin"
)

// Try stores objects one by one, as they would be stored, and says what comes of it. The Workloads among them must be
// new. The answer's submissions have only their outlooks.
func (f *Fork) Try(inquiry Inquiry, objects []plugin.Object) (status v1alpha1.TrialStatus) {
	f.begin(inquiry)
	// What would happen anyway is not the objects' doing.
	control := f.fork()
	control.settle()

	before := sets.New[types.UID]()
	for _, e := range f.entries(func(e *entry) bool { return e.hold != nil && !isLeaving(e) }) {
		before.Insert(e.object.UID)
	}
	var submitted, evicted []*kueue.Workload
	f.decided = nil
	for _, object := range objects {
		if w, isWorkload := object.(*kueue.Workload); isWorkload {
			f.store(w)
			submitted = append(submitted, w)
		} else {
			f.state.Put(object)
			evicted = append(evicted, f.drain()...)
		}
		f.decide()
	}
	settled := f.fork()
	settled.settle()

	isNew := sets.New[types.UID]()
	for _, w := range submitted {
		isNew.Insert(w.UID)
		status.Submissions = append(status.Submissions, v1alpha1.Submission{Outlook: f.outlook(w, settled)})
	}
	var admitted []*kueue.Workload
	for _, write := range slices.Concat(f.decided, settled.decided) {
		switch w := write.Workload; {
		case isNew.Has(w.UID):
		case write.Kind == Preemption:
			evicted = append(evicted, w)
		case settled.holds(w) && !control.holds(w) && !before.Has(w.UID):
			admitted = append(admitted, settled.current(w))
		}
	}
	evicted = slices.DeleteFunc(evicted, func(w *kueue.Workload) bool { return !control.holds(w) || control.evictionOf(w) != nil })
	status.Admitted, status.Evicted = f.list(distinct(admitted), nil), f.list(distinct(evicted), whyEvicted)
	return status
}
