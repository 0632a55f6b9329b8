package dispatch

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/placement"
)

// shareTimeout is how long a share may wait for its member. Without it, two divided jobs could each hold for
// ever what the other needs.
const shareTimeout = 5 * time.Minute

func (f facts) isSpread() bool {
	return f.placement != nil && f.placement.Spec.Type != v1alpha1.PlacementSingle
}

// isShare reports whether a copy is one of several that all run.
func isShare(d *delivery) bool { return d.Spec.Copy.Share.Divided || d.Spec.Copy.Share.Total > 0 }

// isEmpty reports a share without pods, which is delivered and otherwise does not count.
func isEmpty(d *delivery) bool { return isShare(d) && d.Spec.Copy.Share.Parts == 0 }

// coverAll reports whether some shares are all of the work.
func coverAll(shares []*delivery) bool {
	var parts, total int32
	for _, d := range shares {
		parts, total = parts+d.Spec.Copy.Share.Parts, max(total, d.Spec.Copy.Share.Total)
	}
	return total > 0 && parts >= total
}

// areAll is coverAll, but knows that duplicated work can go on with fewer copies than it began with. Without a
// Placement, those are the ones that the check was made ready for.
func (r *round) areAll(shares []*delivery) bool {
	switch {
	case len(shares) == 0:
		return false
	case coverAll(shares):
		return true
	case r.isSpread() && placement.Complete(r.placement):
		return !slices.ContainsFunc(r.placement.Spec.Shares, func(share v1alpha1.Share) bool { return share.Replicas > 0 && deliveryOf(share, shares) == nil })
	}
	return !r.isSpread() && !shares[0].Spec.Copy.Share.Divided && (r.state().State == kueue.CheckStateReady || r.hasWaitedForReports())
}

func clustersOf(shares []*delivery) string {
	var names []string
	for _, d := range shares {
		names = append(names, d.Spec.Copy.Cluster)
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ", ")
}

// deliveryOf returns nil for a share that has none yet.
func deliveryOf(share v1alpha1.Share, among []*delivery) *delivery {
	if i := slices.IndexFunc(among, func(d *delivery) bool { return isOf(share, d) }); i >= 0 {
		return among[i]
	}
	return nil
}

func isOf(share v1alpha1.Share, d *delivery) bool {
	return d.Spec.Copy.Cluster == share.Cluster && d.Spec.Copy.Share.ID == share.ID
}

// spread makes the members agree with the shares of a Placement, and starts none of them before all are admitted.
// The scheduler replaces a share that is refused or lost, and the others run on meanwhile.
func (r *round) spread() {
	shares := r.placement.Spec.Shares
	r.deliver(shares)
	allAdmitted := placement.Complete(r.placement) && len(r.draining) == 0 && !slices.ContainsFunc(shares, func(share v1alpha1.Share) bool {
		d := deliveryOf(share, r.kept)
		return share.Replicas > 0 && (d == nil || !hasStarted(d) && !r.isAdmittedThere(d))
	})
	switch {
	case allAdmitted && r.otherCheck() == "":
		r.setCheck(kueue.CheckStateReady, placement.Describe(r.placement.Spec))
		for _, share := range shares {
			if d := deliveryOf(share, r.kept); d != nil && r.isAdmittedThere(d) && r.mayStart() {
				r.start(d, share)
			}
		}
	case !slices.ContainsFunc(r.kept, hasStarted) && slices.ContainsFunc(r.kept, r.isOverdue):
		r.retry(fmt.Sprintf("Not all shares were admitted within %s", shareTimeout), false)
	case r.state().State == kueue.CheckStatePending:
		r.setCheck(kueue.CheckStatePending, r.waitMessage(shares))
	}
}

func (r *round) isOverdue(d *delivery) bool {
	return r.isPast(later(r.began, d.Spec.ActionTime.Time).Add(shareTimeout))
}

// reportShares tells the scheduler what has come of its Placement.
func (r *round) reportShares() {
	if r.placement == nil || r.isOver() {
		return
	}
	var states []v1alpha1.ShareStatus
	for _, share := range r.placement.Spec.Shares {
		before := placement.StatusOf(r.placement, share)
		after := before
		if d := deliveryOf(share, r.kept); d != nil {
			after.State, after.Message = r.stateOf(d)
		}
		if after.State != before.State || after.LastTransitionTime.IsZero() {
			after.LastTransitionTime = metav1.NewTime(r.now)
		}
		states = append(states, after)
	}
	if !equality.Semantic.DeepEqual(states, r.placement.Status.Shares) {
		r.plan.placement = client.ShallowCopy(r.placement)
		r.plan.placement.Status.Shares = states
	}
}

func (r *round) stateOf(d *delivery) (_ v1alpha1.ShareState, message string) {
	switch said := d.Status; {
	case said.Phase == v1alpha1.DeliveryFinished && said.Reason == kueue.WorkloadFinishedReasonSucceeded:
		return v1alpha1.ShareSucceeded, said.Message
	case said.Phase == v1alpha1.DeliveryFinished:
		return v1alpha1.ShareFailed, cmp.Or(said.Message, said.Reason)
	case hasFailedToRun(d):
		return v1alpha1.ShareRefused, said.Message
	case said.Phase == v1alpha1.DeliveryRunning:
		return v1alpha1.ShareRunning, ""
	case said.Phase == v1alpha1.DeliveryAdmitted:
		return v1alpha1.ShareAdmitted, ""
	case r.isOverdue(d):
		return v1alpha1.ShareRefused, strings.TrimSuffix(fmt.Sprintf("Not admitted within %s: %s", shareTimeout, said.Message), ": ")
	}
	return v1alpha1.SharePending, d.Status.Message
}
