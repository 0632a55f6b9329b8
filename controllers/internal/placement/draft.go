package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/estimator"
	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/multikueue"
	"sluice.dev/sluice/internal/placement"
	"sluice.dev/sluice/internal/placement/pipeline"
	"sluice.dev/sluice/internal/workload"
)

const (
	// A cluster that has lost a share is barred from its Workload for workerLostTimeout, but within these bounds.
	minBarTime, maxBarTime = 5 * time.Second, time.Minute
	// refusalDelay paces the attempts on a cluster that refuses at once, should ClusterEviction be off.
	refusalDelay = time.Second
)

// draft is a Placement on its way to its next version. Its methods do no I/O, and read no clock.
type draft struct {
	*v1alpha1.Placement
	w   *kueue.Workload
	now time.Time
	// portable are the kinds of job that can be sent to a member.
	portable []jobs.Portable

	// scheduled is the condition to write, or nil to leave it.
	scheduled *metav1.Condition
	// evicted is what this version records anew.
	evicted []v1alpha1.ClusterEviction
	// replace counts the copies of Duplicated work that this version has dropped.
	replace int
	// again is when to look again although nothing changes, or zero.
	again time.Time
}

// newDraft takes a stored Placement that may be nil.
func newDraft(stored *v1alpha1.Placement, w *kueue.Workload, now time.Time) *draft {
	blank := &v1alpha1.Placement{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: w.Name}, Spec: v1alpha1.PlacementSpec{WorkloadUID: w.UID}}
	return &draft{Placement: cmp.Or(stored.DeepCopy(), blank), w: w, now: now}
}

func (d *draft) lookAgain(at time.Time) {
	if d.again.IsZero() || at.Before(d.again) {
		d.again = at
	}
}

func (d *draft) succeed() {
	d.scheduled = &metav1.Condition{Type: v1alpha1.PlacementScheduled, Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonSuccess, Message: placement.Describe(d.Spec)}
}

func (d *draft) fail(reason, message string) {
	d.scheduled = &metav1.Condition{Type: v1alpha1.PlacementScheduled, Status: metav1.ConditionFalse, Reason: reason, Message: workload.Truncate(message)}
}

// retire ends the shares of a reservation that is over, and records the clusters that may have been the cause.
func (d *draft) retire(isSilent func(cluster string) bool) {
	for _, share := range d.Spec.Shares {
		if status := placement.StatusOf(d.Placement, share); status.State == v1alpha1.ShareRefused {
			d.evict(share.Cluster, v1alpha1.EvictionShareRefused, status.Message)
		} else if !hasEnded(status) && isSilent(share.Cluster) {
			d.evict(share.Cluster, v1alpha1.EvictionClusterLost, "It was not answering when the Workload lost its quota")
		}
	}
	d.dropAll()
}

func hasEnded(status v1alpha1.ShareStatus) bool {
	return status.State == v1alpha1.ShareSucceeded || status.State == v1alpha1.ShareFailed
}

func (d *draft) dropAll() {
	if held := pipeline.HeldBy(d.Spec.Shares); len(held) > 0 {
		maps.DeleteFunc(held, func(_ string, replicas int32) bool { return replicas == 0 })
		d.Spec.Shares, d.Spec.PreviousClusters = nil, slices.Sorted(maps.Keys(held))
	}
}

// begin makes the draft one for the Workload's present reservation. It must have been retired.
func (d *draft) begin(policy *v1alpha1.PlacementPolicy) {
	d.Spec.Attempt, d.Spec.Policy, d.Spec.Type = workload.Evictions(d.w), policy.Name, policy.Spec.Type()
	d.Spec.Replicas = d.request().Replicas()
}

// dropLost removes the shares that their clusters have refused, and those on clusters that have been silent too long.
func (d *draft) dropLost(silentSince func(cluster string) time.Time, lostTimeout time.Duration) {
	d.Spec.Shares = slices.DeleteFunc(d.Spec.Shares, func(share v1alpha1.Share) bool {
		var reason, message string
		var due time.Time
		switch status, since := placement.StatusOf(d.Placement, share), silentSince(share.Cluster); {
		case status.State == v1alpha1.ShareRefused:
			reason, message, due = v1alpha1.EvictionShareRefused, status.Message, status.LastTransitionTime.Add(refusalDelay)
		case hasEnded(status) || since.IsZero():
			return false
		default:
			reason, message, due = v1alpha1.EvictionClusterLost, fmt.Sprintf("Nothing was heard of it for %s", lostTimeout), since.Add(lostTimeout)
		}
		if d.now.Before(due) {
			d.lookAgain(due)
			return false
		}
		if d.evict(share.Cluster, reason, message); d.Spec.Type == v1alpha1.PlacementDuplicated {
			d.replace++
		}
		return true
	})
}

func (d *draft) evict(cluster, reason, message string) {
	eviction := v1alpha1.ClusterEviction{FromCluster: cluster, Reason: reason, Message: message, CreationTimestamp: metav1.NewTime(d.now)}
	earlier := func(e v1alpha1.ClusterEviction) bool { return e.FromCluster == cluster }
	d.Spec.Evictions, d.evicted = append(slices.DeleteFunc(d.Spec.Evictions, earlier), eviction), append(slices.DeleteFunc(d.evicted, earlier), eviction)
}

func (d *draft) needsClusters() bool { return d.replace > 0 || !placement.Complete(d.Placement) }

// request has what the Workload alone decides.
func (d *draft) request() *pipeline.Request {
	r := &pipeline.Request{UID: d.w.UID, Kinds: []schema.GroupVersionKind{kueue.GroupVersion.WithKind("Workload")}}
	if owner := metav1.GetControllerOfNoCopy(d.w); owner != nil {
		for _, adapter := range d.portable {
			if kind := adapter.Kind(); kind.GroupKind() == schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind() {
				r.Kinds = append(r.Kinds, kind.GroupVersionKind)
			}
		}
	}
	for _, set := range d.question().PodSets {
		r.Sets = append(r.Sets, pipeline.PodSet{Count: set.Count, Requests: pipeline.RequestsOf(set.Requests)})
	}
	return r
}

func (d *draft) question() estimator.Question {
	question := estimator.Question{Namespace: d.w.Namespace}
	for i := range d.w.Spec.PodSets {
		spec := &d.w.Spec.PodSets[i].Template.Spec
		// The LimitRanges and RuntimeClasses that count are the member's, which are not known here.
		cost, _ := workload.PodCost(spec, nil, nil)
		question.PodSets = append(question.PodSets, estimator.PodSet{Count: multikueue.Count(d.w, i), Requests: cost, Spec: estimator.Footprint(spec)})
	}
	return question
}

// obstacle says why the draft's missing shares cannot be placed under a policy, which may be nil. It is empty if they can.
func (d *draft) obstacle(policy *v1alpha1.PlacementPolicy) string {
	if policy == nil || policy.Spec.Type() != d.Spec.Type {
		return fmt.Sprintf("A share has to be placed again, and the PlacementPolicy %q is gone or no longer %s.", d.Spec.Policy, d.Spec.Type)
	}
	if pods := d.request().Replicas(); pods != d.Spec.Replicas {
		return fmt.Sprintf("The Placement's spec.replicas is %d, and the Workload has %d pods.", d.Spec.Replicas, pods)
	}
	return ""
}

// requestUnder is for what the draft lacks.
func (d *draft) requestUnder(policy *v1alpha1.PlacementPolicy, lostTimeout time.Duration) *pipeline.Request {
	r := d.request()
	r.Policy, r.Held, r.Replace, r.Previous = policy.Spec, pipeline.HeldBy(d.Spec.Shares), d.replace, d.Spec.PreviousClusters
	for _, eviction := range d.Spec.Evictions {
		if end := eviction.CreationTimestamp.Add(min(max(lostTimeout, minBarTime), maxBarTime)); d.now.Before(end) {
			r.Evicting = append(r.Evicting, eviction.FromCluster)
			d.lookAgain(end)
		}
	}
	return r
}

// conclude takes the pipeline's answer.
func (d *draft) conclude(assignment pipeline.Assignment, refusal *pipeline.Refusal, keepEmpty bool) {
	switch {
	case refusal == nil:
		// A failover makes no empty copies: those would only go to the clusters that have joined since.
		d.Spec.Shares = pipeline.Extend(d.Spec, assignment, keepEmpty && len(d.Spec.Shares) == 0)
		d.succeed()
	case placement.Complete(d.Placement) && workload.Is(d.w, kueue.WorkloadAdmitted):
		// A copy of Duplicated work has no replacement, and the others run on.
		d.succeed()
	default:
		if d.Spec.Type == v1alpha1.PlacementDuplicated {
			// The others have not started, and must not: they are fewer than the policy asks for.
			d.dropAll()
		}
		d.fail(refusal.Reason, refusal.Message)
	}
}

// promises lists the shares that have not ended. Quota shows a share once it is admitted, and nodes once it runs.
func (d *draft) promises(reportsQuota func(cluster string) bool) (all []promise) {
	if len(d.Spec.Shares) == 0 {
		return nil
	}
	r, usages := d.request(), map[int32]pipeline.Amounts{}
	for _, share := range d.Spec.Shares {
		if usages[share.Replicas] == nil {
			usages[share.Replicas] = r.Usage(share.Replicas)
		}
		p := promise{share: share.ID, cluster: share.Cluster, usage: usages[share.Replicas]}
		switch state := placement.StatusOf(d.Placement, share).State; {
		case state == v1alpha1.ShareSucceeded || state == v1alpha1.ShareFailed:
			continue
		case state == v1alpha1.ShareRunning, state == v1alpha1.ShareAdmitted && reportsQuota(share.Cluster), d.isHandedOver():
			p.showsAt = d.now.Add(showTime)
		}
		all = append(all, p)
	}
	return all
}

// isHandedOver is true of work that runs on one cluster. If that is lost, the whole Workload is evicted and queued again.
func (d *draft) isHandedOver() bool {
	return d.Spec.Type == v1alpha1.PlacementSingle && (d.w.Status.ClusterName != nil || workload.Is(d.w, kueue.WorkloadAdmitted))
}
