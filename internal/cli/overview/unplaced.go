package overview

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"sluice.dev/sluice/apis/v1alpha1"
)

// Unplaced is the Workloads that have quota and fit on no member cluster, for the same reason.
type Unplaced struct {
	Policy  string `json:"policy"`
	Message string `json:"message"`
	// Workloads are such as team/train.
	Workloads []string `json:"workloads"`
}

// noFit is what is kept of a Placement.
type noFit struct{ policy, message string }

func (r *reading) listPlacements(ctx context.Context) error {
	client, err := groupClient(r.server.Config, v1alpha1.GroupVersion(), func(scheme *runtime.Scheme) error {
		scheme.AddKnownTypes(v1alpha1.GroupVersion(), new(v1alpha1.Placement), new(v1alpha1.PlacementList))
		metav1.AddToGroupVersion(scheme, v1alpha1.GroupVersion())
		return nil
	})
	if err != nil {
		return err
	}
	return unlessHidden(r.follow(ctx, collection{client: client, resource: "placements", namespace: r.options.Namespace, selector: "status.scheduled=False"}))
}

func (o *objects) storePlacement(p *v1alpha1.Placement, exists bool) {
	scheduled := cmp.Or(meta.FindStatusCondition(p.Status.Conditions, v1alpha1.PlacementScheduled), new(metav1.Condition))
	waits := scheduled.Status == metav1.ConditionFalse && scheduled.Reason != v1alpha1.ReasonNoReservation
	set(o.noFits, types.NamespacedName{Namespace: p.Namespace, Name: p.Name}, noFit{p.Spec.Policy, scheduled.Message}, exists && waits)
}

// unplaced puts the largest groups first.
func (o *objects) unplaced() (groups []Unplaced) {
	names := map[noFit][]string{}
	for name, why := range o.noFits {
		names[why] = append(names[why], name.String())
	}
	for why, workloads := range names {
		slices.Sort(workloads)
		groups = append(groups, Unplaced{Policy: why.policy, Message: why.message, Workloads: workloads})
	}
	slices.SortFunc(groups, func(a, b Unplaced) int {
		return cmp.Or(len(b.Workloads)-len(a.Workloads), cmp.Compare(a.Workloads[0], b.Workloads[0]))
	})
	return groups
}

// noteNoFit also shows on work that runs, when one of its shares has been lost.
func (w *Workload) noteNoFit(why noFit) {
	switch w.State {
	case Reserved:
		w.Reason, w.Message = "fits on no cluster", why.message
	case Running:
		w.Reason, w.Message = "a share fits on no cluster", why.message
	}
}
