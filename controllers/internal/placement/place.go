package placement

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/controllers/internal/reconcile"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/estimator"
	"sluice.dev/sluice/internal/events"
	"sluice.dev/sluice/internal/multikueue"
	"sluice.dev/sluice/internal/placement"
	"sluice.dev/sluice/internal/placement/pipeline"
	"sluice.dev/sluice/internal/workload"
)

// askAgainInterval is for work that waits while estimators are on, whose answers can change while no summary does.
const askAgainInterval = 10 * time.Second

func (c *controller) reconcileWorkload(ctx context.Context, key client.Key) error {
	// In this order, the Placement cannot be that of a later Workload of the same name.
	stored := client.Get[*v1alpha1.Placement](c.Cache, key.Namespace, key.Name)
	w := client.Get[*kueue.Workload](c.Cache, key.Namespace, key.Name)
	hasEnded := w == nil || w.DeletionTimestamp != nil || workload.Is(w, kueue.WorkloadFinished)
	// The Placement of work that has ended stays as a record, unless it would say that the work waits.
	if stored != nil && (w == nil || w.UID != stored.Spec.WorkloadUID || hasEnded && !placement.Complete(stored)) {
		c.forget(key)
		return c.Client.Delete(ctx, stored, metav1.DeletePropagationBackground)
	}
	if hasEnded {
		c.forget(key)
		return nil
	}
	check, isSent := multikueue.CheckOf(c.Cache, w)
	isReserved := isSent && workload.HoldsQuota(w) && !workload.Is(w, kueue.WorkloadEvicted)
	isCurrent := stored != nil && isReserved && stored.Spec.Attempt == multikueue.Evictions(w)
	hasBegun := isCurrent && (len(stored.Spec.Shares) > 0 || workload.Is(w, kueue.WorkloadAdmitted))
	policy, d := placement.PolicyFor(c.Cache, w), newDraft(stored, w, time.Now())
	switch {
	case hasBegun && c.owns(stored):
		// Work that has begun keeps its policy. Until then, each try takes the one that picks it now.
		policy = c.policyOf(stored)
	case !hasBegun && isReserved && c.serves(policy) && awaitsOnly(w, check.Name):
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
		d.retire()
		d.fail(v1alpha1.ReasonNoReservation, "The Workload is placed again when it has quota and its other checks are ready.")
		return c.write(ctx, stored, d)
	}
	c.decide(ctx, key, d, policy, check.Clusters)
	if !d.again.IsZero() {
		c.queue.AddAfter(key, time.Until(d.again))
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
func (c *controller) decide(ctx context.Context, key client.Key, d *draft, policy *v1alpha1.PlacementPolicy, names []string) {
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
	case policy == nil || policy.Spec.Type() != d.Spec.Type:
		message := fmt.Sprintf("A share has to be placed again, and the PlacementPolicy %q is gone or no longer %s.", d.Spec.Policy, d.Spec.Type)
		d.conclude(nil, &pipeline.Refusal{Reason: v1alpha1.ReasonNoClusterFit, Message: message}, false)
	default:
		// It is listed from now on, so that a change while the estimators are asked brings it back.
		c.waiting[key] = d.w
		if c.place(ctx, key, d, d.requestUnder(policy, lostTimeout), names); placement.Complete(d.Placement) {
			delete(c.waiting, key)
		}
	}
	c.promise(key, d)
}

// place is called with the lock held, and lets go of it while it waits for estimators.
func (c *controller) place(ctx context.Context, key client.Key, d *draft, request *pipeline.Request, names []string) {
	estimates, asked := map[string]int32{}, sets.New[string]()
	clusters, wait := c.clusters(names)
	if wait > 0 && d.replace == 0 {
		d.lookAgain(d.now.Add(wait))
		return
	}
	// A cluster can become ready while the others are asked.
	for members := c.toAsk(request, clusters, asked); members != nil; members = c.toAsk(request, clusters, asked) {
		c.lock.Unlock()
		maps.Copy(estimates, c.estimators.Ask(ctx, members, d.question()))
		c.lock.Lock()
		clusters, _ = c.clusters(names)
	}
	for _, cluster := range clusters {
		if replicas, answered := estimates[cluster.Name]; answered {
			cluster.Estimate = &replicas
		}
	}
	// What an earlier try has promised, and failed to write, must not stand in the way of this one.
	c.promise(key, d)
	assignment, refusal := c.pipeline.Place(request, clusters)
	if d.conclude(assignment, refusal, c.Placement.EnableEmptyWorkloadPropagation); refusal != nil && len(asked) > 0 {
		d.lookAgain(d.now.Add(askAgainInterval))
	}
}

// toAsk returns the members whose estimators bear on a request and are not among asked, and adds them to it.
func (c *controller) toAsk(request *pipeline.Request, clusters []*pipeline.Cluster, asked sets.Set[string]) (members []estimator.Member) {
	if c.estimators == nil || !pipeline.NeedsRoom(request.Policy) && len(request.Policy.SpreadConstraints) == 0 {
		return nil
	}
	for _, cluster := range c.pipeline.Feasible(request, clusters) {
		if isOff := cluster.Spec.SyncMode == v1alpha1.SyncPull && c.Placement.DisableEstimatorInPullMode; !isOff && !asked.Has(cluster.Name) {
			asked.Insert(cluster.Name)
			members = append(members, estimator.Member{Name: cluster.Name, Address: cluster.Spec.EstimatorAddress})
		}
	}
	return members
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
	if _, freed := c.promises.set(key, nil); freed {
		c.wake()
	}
}

// write stores the spec or else the condition. The first brings the Workload back for the second.
func (c *controller) write(ctx context.Context, stored *v1alpha1.Placement, d *draft) (err error) {
	switch {
	case stored == nil && d.scheduled == nil:
		return nil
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
