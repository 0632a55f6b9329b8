package placement

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/controllers/internal/reconcile"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/events"
	"sluice.dev/sluice/internal/multikueue"
	"sluice.dev/sluice/internal/placement"
	"sluice.dev/sluice/internal/placement/pipeline"
	"sluice.dev/sluice/internal/workload"
)

func (c *controller) reconcileWorkload(ctx context.Context, key client.Key) error {
	// In this order, the Placement cannot be that of a later Workload of the same name.
	stored := client.Get[*v1alpha1.Placement](c.Cache, key.Namespace, key.Name)
	w := client.Get[*kueue.Workload](c.Cache, key.Namespace, key.Name)
	isOver := w == nil || w.DeletionTimestamp != nil || workload.Is(w, kueue.WorkloadFinished)
	// The Placement of work that has ended stays as a record, unless it would say that the work waits.
	if stored != nil && (w == nil || w.UID != stored.Spec.WorkloadUID || isOver && !placement.Complete(stored)) {
		c.forget(key)
		return c.Client.Delete(ctx, stored, metav1.DeletePropagationBackground)
	}
	if isOver {
		c.forget(key)
		return nil
	}
	check, isSent := multikueue.CheckOf(c.Cache, w)
	isReserved := isSent && workload.HoldsQuota(w) && !workload.Is(w, kueue.WorkloadEvicted)
	isCurrent := stored != nil && isReserved && stored.Spec.Attempt == workload.Evictions(w)
	hasBegun := isCurrent && (len(stored.Spec.Shares) > 0 || workload.Is(w, kueue.WorkloadAdmitted))
	policy, d := placement.PolicyFor(c.Cache, w), newDraft(stored, w, time.Now())
	switch d.portable = c.portable; {
	case hasBegun && c.owns(stored):
		// Work that has begun keeps its policy. Until then, each try takes the one that picks it now.
		policy = c.policyOf(stored)
	case !hasBegun && isReserved && c.serves(policy) && awaitsOnly(w, check.Name):
		d.retire(c.isSilent)
		d.begin(policy)
	case stored == nil || !c.owns(stored):
		c.forget(key)
		return nil
	case isReserved && !c.serves(policy):
		// A dispatcher or another scheduler takes over.
		c.forget(key)
		return c.Client.Delete(ctx, stored, metav1.DeletePropagationBackground)
	default:
		c.forget(key)
		d.retire(c.isSilent)
		d.fail(v1alpha1.ReasonNoReservation, "The Workload is placed again when it has quota and its other checks are ready.")
		return c.write(ctx, stored, d)
	}
	isDecided := c.decide(ctx, key, d, policy, check.Clusters)
	if !d.again.IsZero() {
		c.queue.AddAfter(key, time.Until(d.again))
	}
	if !isDecided {
		return nil
	}
	return c.write(ctx, stored, d)
}

// awaitsOnly is false of work that runs already, as a Job does that was recovered after a loss of data.
func awaitsOnly(w *kueue.Workload, check kueue.AdmissionCheckReference) bool {
	return !workload.Is(w, kueue.WorkloadAdmitted) && w.Status.ClusterName == nil &&
		!slices.ContainsFunc(w.Status.AdmissionChecks, func(state kueue.AdmissionCheckState) bool {
			return state.Name == check && state.State != kueue.CheckStatePending || state.Name != check && state.State != kueue.CheckStateReady
		})
}

func (c *controller) policyOf(p *v1alpha1.Placement) *v1alpha1.PlacementPolicy {
	return client.Get[*v1alpha1.PlacementPolicy](c.Cache, "", p.Spec.Policy)
}

func (c *controller) serves(policy *v1alpha1.PlacementPolicy) bool {
	return policy != nil && policy.Spec.SchedulerName == c.Placement.SchedulerName
}

// owns is false of another scheduler's Placement, and of one that was written by hand.
func (c *controller) owns(p *v1alpha1.Placement) bool {
	policy := c.policyOf(p)
	return c.serves(policy) || policy == nil && p.Spec.Policy != ""
}

// decide brings the shares of a current draft up to date. The policy is nil if it has been deleted since.
// It returns false if the draft has to wait for a report or an estimate, and must not be written.
func (c *controller) decide(ctx context.Context, key client.Key, d *draft, policy *v1alpha1.PlacementPolicy, names []string) bool {
	lostTimeout := c.Settings.MultiKueue.WorkerLostTimeout.Duration
	c.lock.Lock()
	defer c.lock.Unlock()
	delete(c.waiting, key)
	if !d.isHandedOver() {
		d.dropLost(func(cluster string) time.Time { return c.member(cluster).silentSince }, lostTimeout)
	}
	switch {
	case d.isHandedOver() && len(d.Spec.Shares) == 0:
	case !d.needsClusters():
		d.succeed()
	case d.obstacle(policy) != "":
		d.conclude(nil, &pipeline.Refusal{Reason: v1alpha1.ReasonNoClusterFit, Message: d.obstacle(policy)}, false)
	default:
		if c.waiting[key] = d.w; !c.place(ctx, key, d, d.requestUnder(policy, lostTimeout), names) {
			return false
		}
		if placement.Complete(d.Placement) {
			delete(c.waiting, key)
		}
	}
	delete(c.inquiries, key)
	c.promise(key, d)
	return true
}

// place is called with the lock held.
func (c *controller) place(ctx context.Context, key client.Key, d *draft, request *pipeline.Request, names []string) (isDecided bool) {
	clusters, wait := c.clusters(names)
	if wait > 0 {
		d.lookAgain(d.now.Add(wait))
		return false
	}
	if !c.estimate(ctx, key, d, request, clusters) {
		return false
	}
	// What an earlier try has promised, and failed to write, must not stand in the way of this one.
	c.promise(key, d)
	assignment, refusal := c.pipeline.Place(request, clusters)
	if d.conclude(assignment, refusal, c.Placement.EnableEmptyWorkloadPropagation); refusal != nil && c.inquiries[key] != nil {
		d.lookAgain(d.now.Add(askAgainInterval))
	}
	return true
}

// promise makes the Workload's promises those of its draft. The caller holds the lock.
func (c *controller) promise(key client.Key, d *draft) {
	startedOn, freed := c.promises.set(key, d.promises(c.reportsQuota))
	for _, cluster := range startedOn {
		if s := c.member(cluster).survey; s != nil {
			time.AfterFunc(showTime, s.due.Raise)
		}
	}
	if freed {
		c.wake()
	}
}

func (c *controller) reportsQuota(cluster string) bool {
	summary := c.member(cluster).report.ResourceSummary
	return summary != nil && summary.Source == v1alpha1.SummaryOfQuota
}

// forget is for a Workload that takes no room on a member, as far as this scheduler knows.
func (c *controller) forget(key client.Key) {
	c.lock.Lock()
	defer c.lock.Unlock()
	delete(c.waiting, key)
	delete(c.inquiries, key)
	if _, freed := c.promises.set(key, nil); freed {
		c.wake()
	}
}

// write stores the spec or else the condition. The first brings the Workload back for the second.
func (c *controller) write(ctx context.Context, stored *v1alpha1.Placement, d *draft) (err error) {
	switch {
	case stored == nil:
		if err = c.Client.Create(ctx, d.Placement); apierrors.IsAlreadyExists(err) {
			return nil
		}
	case !equality.Semantic.DeepEqual(stored.Spec, d.Spec):
		err = c.Client.Update(ctx, d.Placement)
	case d.scheduled == nil:
		return nil
	default:
		return c.writeCondition(ctx, stored, d)
	}
	if err != nil {
		return err
	}
	for _, eviction := range d.evicted {
		c.record(d.w, true, eviction.Reason, fmt.Sprintf("Took the share from %s: %s", eviction.FromCluster, eviction.Message))
	}
	return nil
}

func (c *controller) writeCondition(ctx context.Context, stored *v1alpha1.Placement, d *draft) error {
	d.scheduled.ObservedGeneration = stored.Generation
	if d.Status.Conditions = reconcile.WithCondition(stored.Status.Conditions, *d.scheduled); equality.Semantic.DeepEqual(stored.Status, d.Status) {
		return nil
	}
	if err := c.Client.UpdateStatus(ctx, d.Placement); err != nil {
		return err
	}
	switch before := meta.FindStatusCondition(stored.Status.Conditions, v1alpha1.PlacementScheduled); {
	case d.scheduled.Status == metav1.ConditionTrue:
		c.record(d.w, false, "Placed", d.scheduled.Message)
	case d.scheduled.Reason != v1alpha1.ReasonNoReservation && (before == nil || before.Reason != d.scheduled.Reason):
		c.record(d.w, true, d.scheduled.Reason, d.scheduled.Message)
	}
	return nil
}

func (c *controller) record(w *kueue.Workload, isWarning bool, reason, message string) {
	c.Events.Record(w, events.Event{Warning: isWarning, Source: "placement-controller", Reason: reason, Message: message})
}
