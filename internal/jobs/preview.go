package jobs

import (
	"errors"
	"fmt"
	"slices"

	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/labels"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/internal/workload"
)

// Preview has what it takes to tell the Workload of an object that is not stored.
type Preview struct {
	Settings *config.Settings
	// Queues are those of the object's namespace.
	Queues     []*kueue.LocalQueue
	Classes    []*kueue.WorkloadPriorityClass
	PodClasses []*schedulingv1.PriorityClass
}

// Workload returns the one that the webhooks and the reconciler would make of a new object, which it edits.
func (p Preview) Workload(adapter Queuer, object Object) (*kueue.Workload, error) {
	annotate(object, RecordAnnotation, "")
	annotate(object, workload.QueuedAtAnnotation, "")
	if object.GetLabels()[QueueLabel] == "" && slices.ContainsFunc(p.Queues, func(q *kueue.LocalQueue) bool { return q.Name == defaultQueue }) {
		object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{QueueLabel: defaultQueue}))
	}
	if !asksForQueue(adapter.Kind(), object, p.Settings) {
		return nil, fmt.Errorf("it would not be queued: give it the label %s", QueueLabel)
	}
	adapter.Prepare(object, nil)
	if errs := (review{adapter: adapter, object: object}).validate(); len(errs) > 0 {
		return nil, errs.ToAggregate()
	}
	s := situationOf(facts{adapter: adapter, objects: []Object{object}, settings: p.Settings, catalog: p})
	if s.prebuilt() != "" {
		return nil, errors.New("it has a prebuilt Workload: try that instead")
	}
	spec, err := s.request()
	if err = errors.Join(err, s.setPriority(&spec)); err != nil {
		return nil, err
	}
	return s.newWorkload(spec), nil
}

// flavor is asked for only once a job is admitted.
func (Preview) flavor(string) *kueue.ResourceFlavor { return nil }

func (p Preview) workloadPriorityClass(name string) *kueue.WorkloadPriorityClass {
	if i := slices.IndexFunc(p.Classes, func(class *kueue.WorkloadPriorityClass) bool { return class.Name == name }); i >= 0 {
		return p.Classes[i]
	}
	return nil
}

func (p Preview) priorityClasses() []*schedulingv1.PriorityClass { return slices.Clone(p.PodClasses) }
