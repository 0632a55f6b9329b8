package dispatch

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	kueueconfig "sigs.k8s.io/kueue/apis/config/v1beta2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/events"
	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/multikueue"
	"sluice.dev/sluice/internal/workload"
)

type delivery = v1alpha1.Delivery

// facts is all that a decision depends on. None of it is changed.
type facts struct {
	// w is nil if it does not exist.
	w     *kueue.Workload
	owner jobs.Owner
	// deliveries are all that name the Workload, whatever the UID, in the order of their names.
	deliveries []*delivery
	// check has no name if the Workload has none of MultiKueue's.
	check multikueue.Check
	// governed means that a policy picks the Workload. placement is nil until there is one for this reservation.
	governed  bool
	placement *v1alpha1.Placement
	member    func(name string) member

	settings *kueueconfig.MultiKueue
	// began is when the term did.
	began, now time.Time
}

// member is how a cluster stands.
type member struct {
	// known is false if nothing says how to reach it.
	known bool
	// pushed is set if the manager connects to it.
	pushed bool
	// untried is set while the first attempt to reach it lasts.
	untried bool
	// downSince is zero if it is ready.
	downSince time.Time
}

func (m member) isReady() bool { return m.downSince.IsZero() }

// plan is writes, all by compare-and-swap, to be made in the order of its fields until one fails.
type plan struct {
	// job has a new status.
	job                    jobs.Object
	update, remove, create []*delivery
	// placement and workload have a new status.
	placement *v1alpha1.Placement
	workload  *kueue.Workload
	// event, if it has a reason, is recorded for the Workload once all is stored.
	event   events.Event
	recheck time.Time
}

// round is one decision in the making.
type round struct {
	facts
	plan plan
	// believed are the Workload's Deliveries whose reports count, and run is the latest that it or they know of.
	believed []*delivery
	run      int32
	// kept are the Workload's Deliveries that are not being withdrawn, as the plan leaves them.
	kept []*delivery
	// draining are being withdrawn, and may still run. Nothing starts while there are any.
	draining  []*delivery
	manifests map[v1alpha1.DeliveredCopy]*runtime.RawExtension
}

// decide returns what to do next for one Workload and its copies.
//
// What keeps work from starting twice: a copy is only told to run after the choice of its cluster is stored, and
// after each earlier copy that ran is gone or lost. What keeps work from being stopped in error: a copy that has
// started is only withdrawn for something that is recorded, never for something that is missing.
func decide(f facts) plan {
	r := &round{facts: f, manifests: map[v1alpha1.DeliveredCopy]*runtime.RawExtension{}}
	r.believe()
	ending := r.ending()
	r.sort(ending != nil)
	switch {
	case f.w == nil:
		return r.plan
	case ending != nil:
		r.finish(*ending)
	case !r.isOver():
		r.advance()
	}
	r.followJob(ending)
	r.followPods()
	r.reportShares()
	return r.plan
}

func (f facts) isOver() bool {
	return f.w.DeletionTimestamp != nil || workload.Is(f.w, kueue.WorkloadFinished)
}

// uid is the job's if there is one, since that outlasts Sluice's data.
func (f facts) uid() types.UID {
	if controller := metav1.GetControllerOfNoCopy(f.w); controller != nil {
		return controller.UID
	}
	return f.w.UID
}

// owns reports whether a Delivery is of this Workload, and not of an earlier one of its name.
// Kueue's copies have no UID. A name alone is not believed of an agent, which could thereby end another cluster's work.
func (f facts) owns(d *delivery) bool {
	copied := d.Spec.Copy
	return f.w != nil && (copied.UID == f.uid() || copied.UID == "" && f.member(copied.Cluster).pushed)
}

// runOf is the number of evictions after which a copy was made. Kueue's do not say, and are current where it sent them.
func (f facts) runOf(d *delivery) int32 {
	if d.Spec.Copy.UID == "" && ptr.Deref(f.w.Status.ClusterName, "") == d.Spec.Copy.Cluster {
		return workload.Evictions(f.w)
	}
	return d.Spec.Copy.Evictions
}

// isUnclaimed reports a copy that was found running, and has not been matched with a Workload since.
func isUnclaimed(d *delivery) bool {
	return d.Spec.Action == v1alpha1.DeliveryObserve && d.Spec.Workload == nil
}

func isWithdrawn(d *delivery) bool { return d.Spec.Action == v1alpha1.DeliveryWithdraw }

// hasStarted also believes the member, in case the manager was restored to before the start.
func hasStarted(d *delivery) bool {
	return d.Spec.Started || d.Status.Phase == v1alpha1.DeliveryRunning || d.Status.Phase == v1alpha1.DeliveryFinished
}

// believe fills in believed and run.
func (r *round) believe() {
	if r.w == nil {
		return
	}
	own := slices.DeleteFunc(slices.Clone(r.deliveries), func(d *delivery) bool { return !r.owns(d) || isWithdrawn(d) })
	r.run = workload.Evictions(r.w)
	for _, d := range own {
		if r.isDoubtful(d, own) {
			continue
		}
		if r.believed = append(r.believed, d); hasStarted(d) {
			r.run = max(r.run, d.Spec.Copy.Evictions)
		}
	}
}

// isDoubtful reports an agent's word that it runs what the manager has given to others, who have not lost it.
// Any agent that was offered a Workload knows its UID, and must not get to end or stop it elsewhere with that.
func (f facts) isDoubtful(claim *delivery, own []*delivery) bool {
	claimed := claim.Spec.Copy
	if !hasStarted(claim) || f.isGiven(claim) || f.member(claimed.Cluster).pushed {
		return false
	}
	parts := int64(max(claimed.Share.Parts, 1))
	for _, d := range own {
		if given := d.Spec.Copy; f.isGiven(d) && !hasFailedToRun(d) && !isEmpty(d) {
			parts += int64(max(given.Share.Parts, 1))
			if parts > int64(given.Share.Total) || given.Share.Total != claimed.Share.Total || given.Share.Divided != claimed.Share.Divided || given.Evictions != claimed.Evictions {
				return true
			}
		}
	}
	return f.check.Name != "" && !slices.Contains(f.check.Clusters, claimed.Cluster)
}

// isGiven reports a copy that the manager itself has chosen, started or taken up.
func (f facts) isGiven(d *delivery) bool {
	return !isUnclaimed(d) && (d.Spec.Started || ptr.Deref(f.w.Status.ClusterName, "") == d.Spec.Copy.Cluster)
}

func hasFailedToRun(d *delivery) bool {
	return d.Status.Phase == v1alpha1.DeliveryStopped || d.Status.Phase == v1alpha1.DeliveryRefused
}

// sort withdraws the leftovers, and fills in kept and draining. The copies of work that is ending stay until that is stored.
func (r *round) sort(ending bool) {
	for _, d := range r.deliveries {
		switch {
		case isWithdrawn(d):
			r.seeOff(d)
		case r.owns(d) && (ending || !r.isLeftover(d, r.run)):
			// One that is not believed is not stopped either: it may be the manager that is behind.
			if slices.Contains(r.believed, d) {
				r.kept = append(r.kept, d)
				r.refresh(d)
			}
		case r.owns(d) || !isUnclaimed(d):
			// The manager wrote this Delivery while it had the Workload. So that is not lost, but deleted.
			r.withdraw(d)
		case d.Status.Phase == v1alpha1.DeliveryFinished || d.Status.Phase == v1alpha1.DeliveryStopped:
			r.withdraw(d)
		}
	}
}

func (f facts) isLeftover(d *delivery, run int32) bool {
	switch {
	case f.isOver() || f.runOf(d) < run:
		return true
	case f.w.Status.Admission != nil:
		return workload.Is(f.w, kueue.WorkloadEvicted)
	}
	// One that was found running waits for the Workload to get its quota again.
	return d.Spec.Action == v1alpha1.DeliveryRun || !hasStarted(d) || d.Status.Phase == v1alpha1.DeliveryStopped
}

// order returns the Delivery with another action, and plans that write.
func (r *round) order(d *delivery, action v1alpha1.DeliveryAction, started bool) *delivery {
	d = r.edit(d)
	d.Spec.Action, d.Spec.ActionTime, d.Spec.Started = action, metav1.NewTime(r.now), started
	return d
}

// edit returns a copy of the Delivery that the plan will write.
func (r *round) edit(d *delivery) *delivery {
	if slices.Contains(r.plan.update, d) {
		return d
	}
	edited := client.ShallowCopy(d)
	if i := slices.Index(r.kept, d); i >= 0 {
		r.kept[i] = edited
	}
	r.plan.update = append(r.plan.update, edited)
	return edited
}

func (r *round) withdraw(d *delivery) {
	awaited := hasStarted(d) && !r.isLost(d.Spec.Copy.Cluster)
	if d = r.order(d, v1alpha1.DeliveryWithdraw, awaited); awaited {
		r.draining = append(r.draining, d)
	}
	d.Spec.Workload, d.Spec.Job = nil, nil
	r.kept = slices.DeleteFunc(r.kept, isWithdrawn)
}

// keepOnly withdraws the others.
func (r *round) keepOnly(wanted func(*delivery) bool) {
	for _, d := range slices.Clone(r.kept) {
		if !wanted(d) {
			r.withdraw(d)
		}
	}
}

// seeOff keeps a Delivery until its member confirms, however long that takes: it is the record that the copy must go.
func (r *round) seeOff(d *delivery) {
	cluster := d.Spec.Copy.Cluster
	switch {
	case d.Status.Phase == v1alpha1.DeliveryWithdrawn && d.Status.ObservedGeneration == d.Generation,
		!r.member(cluster).known && r.isLost(cluster):
		r.plan.remove = append(r.plan.remove, d)
	case !d.Spec.Started:
	case r.isLost(cluster) || r.isPast(d.Spec.ActionTime.Add(max(r.settings.WorkerLostTimeout.Duration, minStopTime))):
		r.edit(d).Spec.Started = false
	default:
		r.draining = append(r.draining, d)
	}
}

// minStopTime is the least that a member which answers is given to stop a copy, before that counts as lost.
const minStopTime = 5 * time.Minute

// isPast has the Workload looked at again at that time, if it is still to come.
func (r *round) isPast(deadline time.Time) bool {
	if !deadline.After(r.now) {
		return true
	}
	if r.plan.recheck.IsZero() || deadline.Before(r.plan.recheck) {
		r.plan.recheck = deadline
	}
	return false
}

func (r *round) isLost(cluster string) bool {
	m := r.member(cluster)
	return !m.isReady() && !m.untried && r.isPast(m.downSince.Add(r.settings.WorkerLostTimeout.Duration))
}

// advance takes a Workload that is not over to its next state.
func (r *round) advance() {
	state := r.state()
	switch {
	case r.w.Status.Admission == nil:
		r.rest()
	case workload.Is(r.w, kueue.WorkloadEvicted):
		r.release()
	case state.State == kueue.CheckStateRetry || state.State == kueue.CheckStateRejected:
	case r.owner.Adapter != nil && r.owner.Object == nil:
	case len(r.kept) == 0 && r.runsHere():
	case r.obstacle() != "":
		r.setCheck(kueue.CheckStateRejected, r.obstacle())
	case slices.ContainsFunc(r.check.Clusters, func(name string) bool { return r.member(name).untried }):
		// The work may be running there.
	case r.w.Status.ClusterName != nil:
		r.stay(*r.w.Status.ClusterName)
	case r.isSpread() && !r.isRecovered():
		r.spread()
	case slices.ContainsFunc(r.kept, hasStarted):
		r.adopt()
	case r.isAdmitted():
		r.miss()
	default:
		r.race()
	}
}

func (f facts) isAdmitted() bool { return workload.Is(f.w, kueue.WorkloadAdmitted) }

func (f facts) isDelegated() bool {
	return f.owner.Object != nil && jobs.IsDelegated(f.owner.Adapter, f.owner.Object)
}

// runsHere reports work that was not sent anywhere, as when its queue got the check after its admission.
func (f facts) runsHere() bool {
	return !f.isDelegated() && (f.check.Name == "" || f.isAdmitted() && f.state().State != kueue.CheckStateReady)
}

// isRecovered reports that the copies, and not the Placement, say where the work is.
func (r *round) isRecovered() bool {
	return r.isAdmitted() && r.state().State != kueue.CheckStateReady && r.check.Name != "" || slices.ContainsFunc(r.kept, func(d *delivery) bool {
		return d.Spec.Action == v1alpha1.DeliveryObserve || hasStarted(d) && !d.Spec.Started
	})
}

// mayStart waits for a job to have its record, from which its Workload can be made again.
func (r *round) mayStart() bool {
	return r.isAdmitted() && len(r.draining) == 0 && (r.owner.Object == nil || jobs.RecordOn(r.owner.Object) != nil)
}

// isAdmittedThere reports a copy that could start now.
func (f facts) isAdmittedThere(d *delivery) bool {
	return d.Spec.Action == v1alpha1.DeliveryReserve && d.Status.Phase == v1alpha1.DeliveryAdmitted && f.member(d.Spec.Copy.Cluster).isReady()
}

func byName(a, b *delivery) int { return cmp.Compare(a.Name, b.Name) }
