package decision

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/queuestatus"
)

// maxReportedFlavors is what a status may list. A spec may have more.
const maxReportedFlavors = 64

// Changed names queues whose reports may have changed.
type Changed struct {
	ClusterQueues sets.Set[string]
	LocalQueues   sets.Set[types.NamespacedName]
	Cohorts       sets.Set[string]
	// Tried says that some Workload had a turn.
	Tried bool
}

func newChanged() Changed {
	return Changed{ClusterQueues: sets.New[string](), LocalQueues: sets.New[types.NamespacedName](), Cohorts: sets.New[string]()}
}

// TakeChanged returns what has changed since it was last called.
func (s *State) TakeChanged() Changed {
	changed := s.changed
	s.changed = newChanged()
	return changed
}

// ClusterQueue reports on one.
func (s *State) ClusterQueue(name string) (report queuestatus.Report[kueue.ClusterQueueStatus]) {
	s.rebuild()
	q := s.clusterQueues[kueue.ClusterQueueReference(name)]
	if q == nil || q.object == nil {
		return report
	}
	report.UID, report.Active = q.object.UID, q.active
	report.Active.Type, report.Active.ObservedGeneration = kueue.ClusterQueueActive, q.object.Generation
	report.Status = kueue.ClusterQueueStatus{
		ReservingWorkloads: int32(q.held.reserving), AdmittedWorkloads: int32(q.held.admitted),
		FlavorsReservation: flavorUsage(q.object, q.held.reserved), FlavorsUsage: flavorUsage(q.object, q.held.used),
	}
	for local := range q.locals {
		report.Status.PendingWorkloads += local.pending()
	}
	if s.settings.FairSharing != nil {
		report.Status.FairSharing = s.shareOf(q.node).toAPI()
	}
	return report
}

// Cohort reports on one. It has no Active condition.
func (s *State) Cohort(name string) (report queuestatus.Report[kueue.CohortStatus]) {
	s.rebuild()
	c := s.cohorts[kueue.CohortReference(name)]
	if c == nil || c.object == nil {
		return report
	}
	if report.UID = c.object.UID; s.settings.FairSharing != nil {
		report.Status.FairSharing = s.shareOf(c.node).toAPI()
	}
	return report
}

func (s *State) shareOf(n *node) share {
	if n == nil || s.settings.FairSharing == nil {
		return share{}
	}
	return n.share()
}

// LocalQueue reports on one.
func (s *State) LocalQueue(name types.NamespacedName) (report queuestatus.Report[kueue.LocalQueueStatus]) {
	s.rebuild()
	q := s.localQueues[name]
	if q == nil || q.object == nil {
		return report
	}
	const noClusterQueueMessage = "Can't submit new workloads to clusterQueue"
	active := metav1.Condition{Type: kueue.LocalQueueActive, Status: metav1.ConditionFalse, ObservedGeneration: q.object.Generation}
	switch {
	case isStopped(q.object.Spec.StopPolicy):
		active.Reason, active.Message = "Stopped", "LocalQueue is stopped"
	case q.cluster.object == nil:
		active.Reason, active.Message = "ClusterQueueDoesNotExist", noClusterQueueMessage
	case !q.cluster.isActive():
		active.Reason, active.Message = "ClusterQueueIsInactive", noClusterQueueMessage
	default:
		active.Status, active.Reason, active.Message = metav1.ConditionTrue, "Ready", "Can submit new workloads to localQueue"
	}
	report.UID, report.Active = q.object.UID, active
	report.Status = kueue.LocalQueueStatus{
		PendingWorkloads: q.pending(), ReservingWorkloads: int32(q.held.reserving), AdmittedWorkloads: int32(q.held.admitted),
		FairSharing: q.consumed.toAPI(),
	}
	if cluster := q.cluster.object; cluster != nil {
		report.Status.FlavorsReservation, report.Status.FlavorsUsage = localUsage(cluster, q.held.reserved), localUsage(cluster, q.held.used)
	}
	return report
}

// pending leaves out the Workloads of a stopped queue, as Kueue does.
func (q *localQueue) pending() int32 {
	if isStopped(q.object.Spec.StopPolicy) {
		return 0
	}
	return int32(len(q.waiting))
}

func flavorUsage(queue *kueue.ClusterQueue, used usage) (flavors []kueue.FlavorUsage) {
	for _, group := range queue.Spec.ResourceGroups {
		for _, flavor := range group.Flavors {
			report := kueue.FlavorUsage{Name: flavor.Name}
			for _, quota := range flavor.Resources {
				total := used[slot{flavor.Name, quota.Name}]
				resource := kueue.ResourceUsage{Name: quota.Name, Total: total.Quantity(quota.Name)}
				if queue.Spec.CohortName != "" {
					resource.Borrowed = total.Over(*amountOf(quota.Name, &quota.NominalQuota)).Quantity(quota.Name)
				}
				report.Resources = append(report.Resources, resource)
			}
			slices.SortFunc(report.Resources, func(a, b kueue.ResourceUsage) int { return cmp.Compare(a.Name, b.Name) })
			flavors = append(flavors, report)
		}
	}
	if len(flavors) > maxReportedFlavors {
		flavors = slices.DeleteFunc(flavors, func(f kueue.FlavorUsage) bool {
			return !slices.ContainsFunc(f.Resources, func(r kueue.ResourceUsage) bool { return !r.Total.IsZero() })
		})
	}
	return flavors[:min(len(flavors), maxReportedFlavors)]
}

func localUsage(queue *kueue.ClusterQueue, used usage) (flavors []kueue.LocalQueueFlavorUsage) {
	for _, flavor := range flavorUsage(queue, used) {
		report := kueue.LocalQueueFlavorUsage{Name: flavor.Name}
		for _, r := range flavor.Resources {
			report.Resources = append(report.Resources, kueue.LocalQueueResourceUsage{Name: r.Name, Total: r.Total})
		}
		flavors = append(flavors, report)
	}
	return flavors
}
