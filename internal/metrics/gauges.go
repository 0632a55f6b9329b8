package metrics

import (
	"math"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/queuestatus"
)

const (
	pendingHelp     = "Workloads that wait: active ones for their turn, and inadmissible ones for something to change."
	reservingHelp   = "Workloads that hold quota."
	admittedHelp    = "Admitted Workloads that have not finished."
	finishedHelp    = "Finished Workloads that still exist."
	statusHelp      = "1 for the state that the queue is in, and 0 for the others."
	reservationHelp = "Quota held, by admitted Workloads and by those that wait for checks."
	usageHelp       = "Quota held by admitted Workloads."
	shareHelp       = "Largest fraction borrowed of any resource, in thousandths, divided by the weight."
)

// gauges turns a census into series.
type gauges struct {
	queuestatus.Census
	selection
	series collected
}

// setter adds one series of a gauge.
type setter func(value float64, labelValues ...string)

func gaugesOf(census queuestatus.Census, finished map[types.NamespacedName]int, selection selection) collected {
	g := &gauges{Census: census, selection: selection}
	g.addClusterQueues(finished)
	if g.clusterQueueResources {
		g.addClusterQueueResources()
	}
	g.addLocalQueues(finished)
	g.addCohorts()
	return g.series
}

func (g *gauges) gauge(name, help string, labels ...string) setter {
	description := prometheus.NewDesc("kueue_"+name, help, labels, role())
	return func(value float64, labelValues ...string) {
		g.series = append(g.series, prometheus.MustNewConstMetric(description, prometheus.GaugeValue, value, labelValues...))
	}
}

func (g *gauges) addClusterQueues(finishedIn map[types.NamespacedName]int) {
	pending := g.gauge("pending_workloads", pendingHelp, "cluster_queue", "status")
	reserving := g.gauge("reserving_active_workloads", reservingHelp, "cluster_queue")
	admitted := g.gauge("admitted_active_workloads", admittedHelp, "cluster_queue")
	finished := g.gauge("finished_workloads", finishedHelp, "cluster_queue")
	status := g.gauge("cluster_queue_status", statusHelp, "cluster_queue", "status")
	skips := g.gauge("admission_cycle_preemption_skips", "Preemptions put off in the queue's last cycle, for another queue's head.", "cluster_queue")

	finishedUnder := map[string]int{}
	for name, q := range g.LocalQueues {
		finishedUnder[string(q.Object.Spec.ClusterQueue)] += finishedIn[name]
	}
	for name, q := range g.ClusterQueues {
		active, inadmissible := splitPending(q.Active, q.Status.PendingWorkloads, q.Inadmissible)
		pending(active, name, "active")
		pending(inadmissible, name, "inadmissible")
		reserving(float64(q.Status.ReservingWorkloads), name)
		admitted(float64(q.Status.AdmittedWorkloads), name)
		finished(float64(finishedUnder[name]), name)
		skips(float64(q.SkippedPreemptions), name)
		terminating, works := q.Object.DeletionTimestamp != nil, q.Active.Status == metav1.ConditionTrue
		status(oneIf(terminating), name, "terminating")
		status(oneIf(!terminating && works), name, "active")
		status(oneIf(!terminating && !works), name, "pending")
	}
}

func (g *gauges) addClusterQueueResources() {
	labels := []string{"cohort", "cluster_queue", "flavor", "resource"}
	nominal := g.gauge("cluster_queue_nominal_quota", "The queue's own quota.", labels...)
	borrowing := g.gauge("cluster_queue_borrowing_limit", "The most that the queue may borrow, or +Inf.", labels...)
	lending := g.gauge("cluster_queue_lending_limit", "The most that the queue lends, or +Inf.", labels...)
	reservation := g.gauge("cluster_queue_resource_reservation", reservationHelp, labels...)
	usage := g.gauge("cluster_queue_resource_usage", usageHelp, labels...)
	share := g.gauge("cluster_queue_weighted_share", shareHelp+" NaN for a borrower of weight 0.", "cohort", "cluster_queue")

	for name, q := range g.ClusterQueues {
		cohort := string(q.Object.Spec.CohortName)
		for _, group := range q.Object.Spec.ResourceGroups {
			for _, flavor := range group.Flavors {
				for _, quota := range flavor.Resources {
					at := []string{cohort, name, string(flavor.Name), string(quota.Name)}
					nominal(number(quota.NominalQuota), at...)
					borrowing(limit(quota.BorrowingLimit), at...)
					lending(limit(quota.LendingLimit), at...)
				}
			}
		}
		report := func(set setter, flavors []kueue.FlavorUsage) {
			for _, flavor := range flavors {
				for _, r := range flavor.Resources {
					set(number(r.Total), cohort, name, string(flavor.Name), string(r.Name))
				}
			}
		}
		report(reservation, q.Status.FlavorsReservation)
		report(usage, q.Status.FlavorsUsage)
		if g.shares {
			if math.IsInf(q.Share, 1) {
				q.Share = math.NaN()
			}
			share(q.Share, cohort, name)
		}
	}
}

func (g *gauges) addLocalQueues(finishedIn map[types.NamespacedName]int) {
	pending := g.gauge("local_queue_pending_workloads", pendingHelp, "namespace", "name", "status")
	reserving := g.gauge("local_queue_reserving_active_workloads", reservingHelp, "namespace", "name")
	admitted := g.gauge("local_queue_admitted_active_workloads", admittedHelp, "namespace", "name")
	finished := g.gauge("local_queue_finished_workloads", finishedHelp, "namespace", "name")
	status := g.gauge("local_queue_status", statusHelp, "namespace", "name", "active")
	reservation := g.gauge("local_queue_resource_reservation", reservationHelp, "namespace", "name", "flavor", "resource")
	usage := g.gauge("local_queue_resource_usage", usageHelp, "namespace", "name", "flavor", "resource")

	for key, q := range g.LocalQueues {
		if !g.has(q.Object) {
			continue
		}
		namespace, name := key.Namespace, key.Name
		active, inadmissible := splitPending(q.Active, q.Status.PendingWorkloads, q.Inadmissible)
		pending(active, namespace, name, "active")
		pending(inadmissible, namespace, name, "inadmissible")
		reserving(float64(q.Status.ReservingWorkloads), namespace, name)
		admitted(float64(q.Status.AdmittedWorkloads), namespace, name)
		finished(float64(finishedIn[key]), namespace, name)
		for _, state := range []metav1.ConditionStatus{metav1.ConditionTrue, metav1.ConditionFalse, metav1.ConditionUnknown} {
			status(oneIf(q.Active.Status == state), namespace, name, string(state))
		}
		report := func(set setter, flavors []kueue.LocalQueueFlavorUsage) {
			for _, flavor := range flavors {
				for _, r := range flavor.Resources {
					set(number(r.Total), namespace, name, string(flavor.Name), string(r.Name))
				}
			}
		}
		report(reservation, q.Status.FlavorsReservation)
		report(usage, q.Status.FlavorsUsage)
	}
}

// addCohorts leaves out amounts of 0, as Kueue does.
func (g *gauges) addCohorts() {
	quota := g.gauge("cohort_subtree_quota", "The cohort's own quota, and what its children lend to it.", "cohort", "flavor", "resource")
	reservation := g.gauge("cohort_subtree_resource_reservations", reservationHelp, "cohort", "flavor", "resource")
	admitted := g.gauge("cohort_subtree_admitted_active_workloads", admittedHelp, "cohort")
	share := g.gauge("cohort_weighted_share", shareHelp+" +Inf for a borrower of weight 0.", "cohort")

	type place struct {
		cohort   string
		flavor   kueue.ResourceFlavorReference
		resource corev1.ResourceName
	}
	reserved, admittedUnder := map[place]resource.Quantity{}, map[string]int32{}
	for _, q := range g.ClusterQueues {
		for _, cohort := range ancestry(string(q.Object.Spec.CohortName), func(name string) string { return g.Cohorts[name].Parent }) {
			admittedUnder[cohort] += q.Status.AdmittedWorkloads
			for _, flavor := range q.Status.FlavorsReservation {
				for _, r := range flavor.Resources {
					at := place{cohort, flavor.Name, r.Name}
					sum := reserved[at]
					sum.Add(r.Total)
					reserved[at] = sum
				}
			}
		}
	}
	for at, sum := range reserved {
		if !sum.IsZero() {
			reservation(number(sum), at.cohort, string(at.flavor), string(at.resource))
		}
	}
	for name, c := range g.Cohorts {
		admitted(float64(admittedUnder[name]), name)
		for _, q := range c.Quota {
			if !q.Quantity.IsZero() {
				quota(number(q.Quantity), name, string(q.Flavor), string(q.Resource))
			}
		}
		if g.shares {
			share(c.Share, name)
		}
	}
}

// splitPending calls all of an inactive queue's Workloads inadmissible.
func splitPending(queueIsActive metav1.Condition, pending, parked int32) (active, inadmissible float64) {
	if queueIsActive.Status != metav1.ConditionTrue {
		parked = pending
	}
	return float64(pending - parked), float64(parked)
}

// number is in base units: cores and bytes. The quick conversion would make 0.30000000000000004 of some fractions.
func number(q resource.Quantity) float64 { return q.AsFloat64Slow() }

func limit(q *resource.Quantity) float64 {
	if q == nil {
		return math.Inf(1)
	}
	return number(*q)
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
