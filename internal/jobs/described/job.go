package described

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/jobs/description"
	"sluice.dev/sluice/internal/workload"
)

// job is one object of a described kind.
type job struct {
	adapter adapter
	*unstructured.Unstructured
	workload *kueue.Workload
}

// pods is where a kind keeps its pods. The methods that edit get a job that is a copy.
type pods interface {
	podSets(job) ([]podSet, error)
	// place adds an admission to each set.
	place(job, placer) error
	// restore undoes that.
	restore(job, []jobs.Original) error
}

type podSet struct {
	kueue.PodSet
	// done is how many of its pods are over for good.
	done int32
}

func (j job) copy() job {
	j.Unstructured = j.DeepCopy()
	return j
}

func (j job) State() jobs.State {
	d, scope := j.adapter.compiled(), description.ScopeOf(j.Object)
	state := jobs.State{Active: d.Active.Of(scope), Ready: d.Ready.Of(scope), PriorityClass: path(j.adapter.kind.PriorityClass).Text(j.Object)}
	// A name that is too long for a label cannot be on any pod.
	if selector := d.PodSelector.Of(scope); isSelector(selector) {
		state.PodSelector = selector
	}
	if succeeded := d.Succeeded.Of(scope); succeeded || d.Failed.Of(scope) {
		message, _ := d.Message.Eval(scope, scope.LastMessage())
		state.Outcome = &jobs.Outcome{Succeeded: succeeded, Message: message}
	}
	state.Started = !j.adapter.Held(j.Unstructured) && state.Outcome == nil
	// Under a finalizer, which any user can add, the pods of a deleted job run on. But a foreground deletion waits for
	// the Workload, and by then the operator no longer reports.
	byCollector := slices.ContainsFunc(j.GetFinalizers(), func(f string) bool {
		return f == metav1.FinalizerOrphanDependents || f == metav1.FinalizerDeleteDependents
	})
	state.Deleted = j.GetDeletionTimestamp() != nil && (!state.Active || byCollector)
	if j.workload == nil || j.workload.Status.Admission == nil {
		return state
	}
	// A job whose sets cannot be read keeps what it has.
	sets, _ := j.namedSets()
	for _, set := range sets {
		if set.done > 0 {
			state.Reclaimable = append(state.Reclaimable, kueue.ReclaimablePod{Name: set.Name, Count: set.done})
		}
		// An edit of a runtime does not reach the jobs that have started.
		if admitted := workload.PodSet(j.workload, set.Name); admitted != nil && set.Count > admitted.Count && j.adapter.Referred() == nil {
			state.Outgrown = true
		}
	}
	return state
}

func isSelector(text string) bool {
	_, err := labels.Parse(text)
	return err == nil
}

func (j job) namedSets() ([]podSet, error) {
	sets, err := j.adapter.layout.podSets(j)
	switch {
	case err != nil:
		return nil, err
	case len(sets) == 0:
		return nil, errors.New("it has no pod template")
	case len(sets) > jobs.MaxPodSets:
		return nil, fmt.Errorf("it has %d pod templates, and may have at most %d", len(sets), jobs.MaxPodSets)
	}
	for i, set := range sets {
		if flaws := validation.IsDNS1123Label(string(set.Name)); len(flaws) > 0 {
			return nil, fmt.Errorf("%q cannot name a pod set: %s", set.Name, flaws[0])
		}
		if slices.ContainsFunc(sets[:i], func(earlier podSet) bool { return earlier.Name == set.Name }) {
			return nil, fmt.Errorf("two of its pod sets have the name %q", set.Name)
		}
	}
	return sets, nil
}

func (j job) PodSets() (plain []kueue.PodSet, _ error) {
	sets, err := j.namedSets()
	for _, set := range sets {
		plain = append(plain, set.PodSet)
	}
	return plain, err
}

func (j job) Start(placements jobs.Placements) ([]jobs.Edit, error) {
	if !j.adapter.Held(j.Unstructured) {
		return nil, nil
	}
	started := j.copy()
	edit := []jobs.Edit{{Old: j.Unstructured, New: started.Unstructured}}
	place := func() error { return j.adapter.layout.place(started, placer{placements, j.workload.Name}) }
	release := func() error { return path(j.adapter.kind.Suspend).Set(started.Object, false) }
	switch {
	case !j.adapter.layout.placesFirst:
		return edit, errors.Join(place(), release())
	// The first of the two writes brings the record.
	case jobs.RecordOn(j) == nil:
		return edit, place()
	}
	return edit, release()
}

// Stop takes two writes, since operators let templates change only while nothing runs.
func (j job) Stop(originals []jobs.Original, _ jobs.Cause) []jobs.Edit {
	stopped, scope := j.copy(), description.ScopeOf(j.Object)
	var err error
	switch {
	case !j.adapter.Held(j.Unstructured):
		err = path(j.adapter.kind.Suspend).Set(stopped.Object, true)
	case len(originals) > 0 && !j.adapter.compiled().Active.Of(scope):
		err = j.adapter.layout.restore(stopped, originals)
	}
	// An object that cannot be restored keeps its placement, and must still give its quota back.
	if err != nil || equality.Semantic.DeepEqual(stopped.Object, j.Object) {
		return nil
	}
	return []jobs.Edit{{Old: j.Unstructured, New: stopped.Unstructured}}
}

func (job) Tidy(bool) []jobs.Edit { return nil }
