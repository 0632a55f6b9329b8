package dispatch

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/events"
	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/placement"
	"sluice.dev/sluice/internal/runs"
	"sluice.dev/sluice/internal/workload"
)

const (
	eventReason = "MultiKueue"
	// After a refusal the Workload waits this long, and twice as long with each retry, up to the maximum.
	retrySeconds, maxRetrySeconds = 5, 320
	// shownMembers is how many a waiting message quotes.
	shownMembers = 5
)

// edited returns the Workload whose status the plan will write.
func (r *round) edited() *kueue.Workload {
	if r.plan.workload == nil {
		r.plan.workload = workload.Edit(r.w)
		r.plan.workload.Status.AdmissionChecks = slices.Clone(r.w.Status.AdmissionChecks)
	}
	return r.plan.workload
}

func (f facts) checkIndex() int {
	return slices.IndexFunc(f.w.Status.AdmissionChecks, func(state kueue.AdmissionCheckState) bool { return state.Name == f.check.Name })
}

// state is empty if the Workload has no MultiKueue check.
func (f facts) state() kueue.AdmissionCheckState {
	if i := f.checkIndex(); i >= 0 {
		return f.w.Status.AdmissionChecks[i]
	}
	return kueue.AdmissionCheckState{}
}

// otherCheck names one that is not ready.
func (f facts) otherCheck() kueue.AdmissionCheckReference {
	for _, state := range f.w.Status.AdmissionChecks {
		if state.Name != f.check.Name && state.State != kueue.CheckStateReady {
			return state.Name
		}
	}
	return ""
}

func (r *round) setCheck(state kueue.CheckState, message string) {
	before := r.state()
	if state == kueue.CheckStateRetry || state == kueue.CheckStateRejected {
		message = fmt.Sprintf("%s, Previously: %q", message, before.State)
	}
	if message = workload.Truncate(message); r.check.Name == "" || before.State == state && before.Message == message {
		return
	}
	after := &r.edited().Status.AdmissionChecks[r.checkIndex()]
	after.State, after.Message, after.RequeueAfterSeconds = state, message, nil
	if state != before.State {
		after.LastTransitionTime = metav1.NewTime(r.now)
	}
	if state != before.State && state != kueue.CheckStatePending {
		r.plan.event = events.Event{Warning: state != kueue.CheckStateReady, Reason: eventReason, Message: message}
	}
}

// retry has the Workload evicted, and so sent anew. It is delayed where the same would happen again at once.
func (r *round) retry(message string, delayed bool) {
	if r.check.Name == "" {
		// Its queue has dropped the check since.
		workload.Evict(r.edited(), r.now, workload.Eviction{Reason: kueue.WorkloadEvictedByAdmissionCheck, Message: message})
		return
	}
	if r.setCheck(kueue.CheckStateRetry, message); delayed {
		state := &r.edited().Status.AdmissionChecks[r.checkIndex()]
		state.RequeueAfterSeconds = new(workload.BackoffSeconds(retrySeconds, maxRetrySeconds, ptr.Deref(state.RetryCount, 0)))
	}
}

// obstacle says why the Workload can never be delivered. It is empty if it can.
func (f facts) obstacle() string {
	_, isRun := runs.Of(f.w)
	switch owners := workload.Owners(f.w); {
	case isRun:
		return "A command of 'sluice run' runs where it was typed, and cannot be sent to another cluster"
	case len(owners) > 0 && f.owner.Adapter == nil:
		return fmt.Sprintf("No multikueue adapter found for owner kind %q", schema.FromAPIVersionAndKind(owners[0].APIVersion, owners[0].Kind))
	case len(owners) > 0 && !f.isDelegated():
		return fmt.Sprintf("The owner is not managed by Kueue: its spec.managedBy is %q, and must be %q. It gets that if its queue has the check when it is created",
			f.owner.Adapter.ManagedBy(f.owner.Object), kueue.MultiKueueControllerName)
	case f.placement == nil:
		return ""
	}
	if c := meta.FindStatusCondition(f.placement.Status.Conditions, v1alpha1.PlacementScheduled); c != nil && c.Reason == v1alpha1.ReasonUnsupported {
		return c.Message
	}
	if f.owner.Object != nil && f.placement.Spec.Type == v1alpha1.PlacementDivided {
		if err := f.owner.Adapter.Divisible(f.owner.Object); err != nil {
			return fmt.Sprintf("The PlacementPolicy %q divides it, but %v", f.placement.Spec.Policy, err)
		}
	}
	return ""
}

// waitMessage says what keeps the check pending.
func (r *round) waitMessage(shares []v1alpha1.Share) string {
	switch {
	case r.otherCheck() != "":
		return fmt.Sprintf("Waiting for the admission check %q", r.otherCheck())
	case len(r.draining) > 0:
		return "Waiting for an earlier copy to stop on " + clustersOf(r.draining)
	case r.placement != nil && !placement.Complete(r.placement):
		if c := meta.FindStatusCondition(r.placement.Status.Conditions, v1alpha1.PlacementScheduled); c != nil && c.Status == metav1.ConditionFalse {
			return c.Message
		}
		return "Waiting for its Placement"
	case len(shares) > 0:
		return "Waiting for admission on " + r.standings(shares)
	case r.governed:
		return "Waiting for its Placement"
	case r.check.NeedsPolicy:
		return "No PlacementPolicy selects it, and the check has no MultiKueueConfig"
	case r.isNominatedByOthers():
		return fmt.Sprintf("Waiting for the dispatcher %s to nominate a cluster of the check", *r.settings.DispatcherName)
	}
	return "None of the check's clusters is ready"
}

func (r *round) standings(shares []v1alpha1.Share) string {
	var said []string
	for _, share := range shares {
		switch d := deliveryOf(share, r.kept); {
		case !r.member(share.Cluster).isReady():
			said = append(said, share.Cluster+" (not ready)")
		case d == nil || d.Status.Message == "" && d.Status.Phase != v1alpha1.DeliveryAdmitted:
			said = append(said, share.Cluster)
		case d.Status.Phase != v1alpha1.DeliveryAdmitted:
			said = append(said, fmt.Sprintf("%s (%s)", share.Cluster, d.Status.Message))
		}
	}
	if len(said) > shownMembers {
		said = append(said[:shownMembers], fmt.Sprintf("and %d more", len(said)-shownMembers))
	}
	return cmp.Or(strings.Join(said, ", "), "its members")
}

// rest takes back what was said of a reservation that went without an eviction.
func (r *round) rest() {
	if r.w.Status.ClusterName != nil || len(r.w.Status.NominatedClusterNames) > 0 || r.state().State == kueue.CheckStateReady {
		w := r.edited()
		w.Status.ClusterName, w.Status.NominatedClusterNames = nil, nil
		r.setCheck(kueue.CheckStatePending, "Reset to Pending, as the workload has lost its quota")
	}
}

// isBare reports whether nobody on the manager answers for the Workload.
func (f facts) isBare() bool {
	_, isRun := runs.Of(f.w)
	return len(f.w.OwnerReferences) == 0 && !isRun
}

// release does the owner's part in the eviction of a bare Workload, once its copies have stopped.
func (r *round) release() {
	if r.isBare() && len(r.draining) == 0 && (r.check.Name != "" || len(r.deliveries) > 0) {
		evicted := workload.ConditionIf(r.w, kueue.WorkloadEvicted, metav1.ConditionTrue)
		workload.Release(r.edited(), r.now, evicted.Reason, evicted.Message)
	}
}

// ending returns the report that the work ends with: of the whole copy, of a share that failed, or of any once all
// have succeeded. A copy counts that finished just as the Workload was evicted.
func (r *round) ending() *v1alpha1.DeliveryStatus {
	if r.w == nil || r.isOver() || r.owner.Adapter != nil && r.owner.Object == nil {
		return nil
	}
	var succeeded []*delivery
	othersRun := false
	for _, d := range r.believed {
		switch {
		case r.runOf(d) < r.run && d.Spec.Action != v1alpha1.DeliveryRun, isEmpty(d):
		case d.Status.Phase != v1alpha1.DeliveryFinished:
			othersRun = othersRun || hasStarted(d) && !hasFailedToRun(d)
		case !isShare(d) || d.Status.Reason != kueue.WorkloadFinishedReasonSucceeded:
			return &d.Status
		default:
			succeeded = append(succeeded, d)
		}
	}
	if len(succeeded) == 0 || othersRun || !r.areAll(succeeded) {
		return nil
	}
	return &succeeded[0].Status
}

func (r *round) finish(ending v1alpha1.DeliveryStatus) {
	w := r.edited()
	w.Status.NominatedClusterNames = nil
	workload.SetCondition(w, r.now, metav1.Condition{Type: kueue.WorkloadFinished, Status: metav1.ConditionTrue, Reason: ending.Reason, Message: ending.Message})
}

// followJob shows on a delegated job what its copies do. Its quota is given back once that shows no pods.
func (r *round) followJob(ending *v1alpha1.DeliveryStatus) {
	if !r.isDelegated() {
		return
	}
	progress, reporting := jobs.Progress{Now: r.now}, r.draining
	// Pods in its status would keep a job from starting that has not yet.
	if ending != nil || jobs.RecordOn(r.owner.Object) != nil {
		reporting = slices.Concat(r.draining, r.kept)
	}
	for _, d := range reporting {
		if copied := r.owner.Adapter.New(); r.owns(d) && !isEmpty(d) && d.Status.Job != nil && limits.Unmarshal(d.Status.Job.Raw, copied) == nil {
			progress.Copies, progress.Duplicated = append(progress.Copies, copied), !d.Spec.Copy.Share.Divided
		}
	}
	if ending != nil {
		progress.Outcome = &jobs.Outcome{Succeeded: ending.Reason == kueue.WorkloadFinishedReasonSucceeded, Message: ending.Message}
	}
	if followed := r.owner.Adapter.Follow(r.owner.Object, progress); !equality.Semantic.DeepEqual(followed, r.owner.Object) {
		r.plan.job = followed
	}
}

// followPods gives a bare Workload the PodsReady condition of its copies. A job's comes from its status.
func (r *round) followPods() {
	if !r.isBare() || r.isOver() || r.runsHere() {
		return
	}
	isRunning := func(d *delivery) bool {
		return d.Status.Phase == v1alpha1.DeliveryRunning && !isEmpty(d)
	}
	running := slices.DeleteFunc(slices.Clone(r.kept), func(d *delivery) bool { return !isRunning(d) })
	ready := len(running) > 0 && !slices.ContainsFunc(running, func(d *delivery) bool { return !d.Status.PodsReady })
	c := metav1.Condition{Type: kueue.WorkloadPodsReady, Status: metav1.ConditionFalse, Reason: kueue.WorkloadWaitForStart, Message: "Not all copies have their pods ready"}
	switch {
	case r.plan.workload != nil && workload.Is(r.plan.workload, kueue.WorkloadFinished), ready == workload.Is(r.w, kueue.WorkloadPodsReady):
		return
	case ready:
		c.Status, c.Reason, c.Message = metav1.ConditionTrue, kueue.WorkloadStarted, "All copies have their pods ready"
	case len(running) > 0:
		c.Reason = kueue.WorkloadWaitForRecovery
	}
	workload.SetCondition(r.edited(), r.now, c)
}
