package dispatch

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueueconfig "sigs.k8s.io/kueue/apis/config/v1beta2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/events"
)

// The incremental dispatcher tries this many more clusters in each round, as Kueue's does.
const (
	clustersPerRound = 3
	roundLength      = 5 * time.Minute
)

// race offers the whole Workload to the nominated clusters, and chooses the one that admitted it first.
func (r *round) race() {
	shares := r.nominees()
	var names []string
	for _, share := range shares {
		names = append(names, share.Cluster)
	}
	r.deliver(shares)
	var winner *delivery
	for _, d := range r.kept {
		// The API takes only a name that is among the stored nominees.
		if r.isAdmittedThere(d) && slices.Contains(r.w.Status.NominatedClusterNames, d.Spec.Copy.Cluster) && (winner == nil || d.Status.AdmittedAt.Before(winner.Status.AdmittedAt)) {
			winner = d
		}
	}
	if winner != nil && len(r.draining) == 0 {
		r.choose(winner.Spec.Copy.Cluster)
		return
	}
	if !r.isNominatedByOthers() && !slices.Equal(names, r.w.Status.NominatedClusterNames) {
		r.edited().Status.NominatedClusterNames = names
	}
	r.setCheck(kueue.CheckStatePending, r.waitMessage(shares))
}

func (f facts) isNominatedByOthers() bool {
	name := *f.settings.DispatcherName
	return !f.awaitsPlacement() && name != kueueconfig.MultiKueueDispatcherModeAllAtOnce && name != kueueconfig.MultiKueueDispatcherModeIncremental
}

func (f facts) awaitsPlacement() bool { return f.governed || f.placement != nil || f.check.NeedsPolicy }

// nominees are the clusters to try. One that stops answering stays among them, and so keeps the copy's place in line.
func (r *round) nominees() (shares []v1alpha1.Share) {
	switch {
	case r.otherCheck() != "":
		return nil
	case r.placement != nil:
		return r.placement.Spec.Shares
	case r.awaitsPlacement():
		return nil
	}
	room := len(r.check.Clusters)
	if r.isNominatedByOthers() {
		room = 0
	} else if *r.settings.DispatcherName == kueueconfig.MultiKueueDispatcherModeIncremental {
		room = r.roundsBegun() * clustersPerRound
	}
	isNominated := func(name string) bool { return slices.Contains(r.w.Status.NominatedClusterNames, name) }
	for _, name := range r.check.Clusters {
		if isNominated(name) && r.member(name).isReady() {
			room--
		}
	}
	for _, name := range r.check.Clusters {
		if !isNominated(name) {
			if room <= 0 || !r.member(name).isReady() {
				continue
			}
			room--
		}
		shares = append(shares, v1alpha1.Share{Cluster: name})
	}
	return shares
}

// roundsBegun counts from the reservation, or from the last of the other checks, so that a restart changes nothing.
func (r *round) roundsBegun() int {
	start := ptr.Deref(meta.FindStatusCondition(r.w.Status.Conditions, kueue.WorkloadQuotaReserved), metav1.Condition{}).LastTransitionTime.Time
	for _, state := range r.w.Status.AdmissionChecks {
		if state.Name != r.check.Name {
			start = later(start, state.LastTransitionTime.Time)
		}
	}
	rounds := 1
	for rounds*clustersPerRound < len(r.check.Clusters) && r.isPast(start.Add(time.Duration(rounds)*roundLength)) {
		rounds++
	}
	return rounds
}

func later(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

func (r *round) choose(cluster string) {
	w := r.edited()
	w.Status.ClusterName, w.Status.NominatedClusterNames = &cluster, nil
	r.setReady(cluster)
}

func (r *round) setReady(cluster string) {
	r.setCheck(kueue.CheckStateReady, fmt.Sprintf("The workload got reservation on %q", cluster))
}

// stay runs the Workload on the cluster that was chosen, for as long as that has it.
func (r *round) stay(cluster string) {
	isChosen := func(d *delivery) bool { return d.Spec.Copy.Cluster == cluster && !isShare(d) }
	if !slices.ContainsFunc(r.kept, isChosen) && slices.ContainsFunc(r.kept, hasStarted) {
		// The manager was restored to an earlier run.
		r.edited().Status.ClusterName = nil
		return
	}
	r.keepOnly(isChosen)
	switch {
	case len(r.kept) > 0 && r.retryIfBroken(r.kept[0]):
	case len(r.kept) == 0 && r.isLost(cluster):
		r.retry(lostMessage, false)
	case !r.member(cluster).isReady():
	case len(r.kept) == 0 || !hasStarted(r.kept[0]) && !r.isAdmittedThere(r.kept[0]):
		r.retry("Reserving remote no longer exists or is not admitted", false)
	default:
		r.setReady(cluster)
		if d := r.kept[0]; !hasStarted(d) && r.mayStart() {
			r.start(d, v1alpha1.Share{})
		}
	}
}

// lostMessage is Kueue's.
const lostMessage = "Reserving remote lost"

// retryIfBroken reports whether a copy will not run to its end.
func (r *round) retryIfBroken(d *delivery) bool {
	switch cluster := d.Spec.Copy.Cluster; {
	case d.Status.Phase == v1alpha1.DeliveryFinished:
		return false
	case d.Status.Phase == v1alpha1.DeliveryStopped:
		r.retry(fmt.Sprintf("Stopped on the member %q: %s", cluster, d.Status.Message), false)
	case d.Status.Phase == v1alpha1.DeliveryRefused:
		r.retry(fmt.Sprintf("Refused by the member %q: %s", cluster, d.Status.Message), true)
	case r.isLost(cluster):
		r.retry(lostMessage, false)
	default:
		return false
	}
	return true
}

// adopt takes the copies that run as they are. The Workload does not say where it runs, so it was restored or made again.
func (r *round) adopt() {
	r.keepOnly(hasStarted)
	if first := slices.MinFunc(r.kept, runningFirst); !isShare(first) {
		if cluster := first.Spec.Copy.Cluster; slices.Contains(r.w.Status.NominatedClusterNames, cluster) {
			r.choose(cluster)
		} else {
			r.edited().Status.NominatedClusterNames = []string{cluster}
		}
		return
	}
	// A share that is gone may have been replaced by others that are found.
	r.keepOnly(func(d *delivery) bool {
		return isShare(d) && !hasFailedToRun(d) && (d.Status.Phase == v1alpha1.DeliveryFinished || !r.isLost(d.Spec.Copy.Cluster))
	})
	for _, d := range slices.Clone(r.kept) {
		if d.Spec.Action != v1alpha1.DeliveryObserve {
			r.order(d, v1alpha1.DeliveryObserve, true)
		}
	}
	if r.areAll(r.kept) {
		r.setCheck(kueue.CheckStateReady, "The workload runs on "+clustersOf(r.kept))
	} else {
		r.miss()
	}
}

func runningFirst(a, b *delivery) int {
	rank := func(d *delivery) int {
		return slices.Index([]v1alpha1.DeliveryPhase{"", v1alpha1.DeliveryRunning}, d.Status.Phase)
	}
	return cmp.Or(cmp.Compare(rank(b), rank(a)), byName(a, b))
}

// miss is for an admitted Workload whose copies are not all known. Unless the check shows that it never
// started, it may be running on a member that has yet to report.
func (r *round) miss() {
	switch state := r.state(); {
	case r.check.Name == "":
		r.plan.event = events.Event{Warning: true, Reason: eventReason, Message: "The job is managed by MultiKueue, and its ClusterQueue has no such check: nothing here will start it"}
	case state.State == kueue.CheckStateReady && !slices.ContainsFunc(r.kept, hasStarted):
		r.retry("Reserving remote no longer exists or is not admitted", false)
	case r.hasWaitedForReports():
		r.retry(lostMessage, false)
	case state.State == kueue.CheckStatePending:
		r.setCheck(kueue.CheckStatePending, "The workload was started earlier; waiting for a member to report it")
	}
}

// hasWaitedForReports reports whether each member has had its time to tell what runs there.
func (r *round) hasWaitedForReports() bool {
	return r.isPast(later(r.began, r.state().LastTransitionTime.Time).Add(r.settings.WorkerLostTimeout.Duration))
}
