package decision_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueueconfig "sigs.k8s.io/kueue/apis/config/v1beta2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/internal/queuestatus"
	"sluice.dev/sluice/scheduler/internal/decision"
)

var seeds = flag.Uint64("seeds", 200, "how many random histories to check")

// TestInvariants plays random histories in which changes arrive late, victims are slow to stop, and writes
// are refused, lost, or stored long after they timed out. It checks the first four invariants of
// docs/architecture.md: 1 and 2 after every step, and 3 and 4, which speak of rest, on bringing the system
// to rest. One seed in three does that after every step, and the others let work pile up in between.
func TestInvariants(t *testing.T) {
	var preemptions atomic.Int64
	t.Cleanup(func() { t.Log(preemptions.Load(), "preemptions") })
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			h := newHistory(t, seed)
			defer func() { preemptions.Add(h.preemptions) }()
			for step := 1; step <= 120; step++ {
				h.act()
				h.advance()
				if seed%3 == 0 || step%30 == 0 {
					h.comeToRest(pick(h, stalled, obliging, obliging))
					h.checkNothingFits()
				}
			}
			// A restart tries every Workload, and so finds causes that changed while they were parked.
			h.restart()
			h.comeToRest(obliging)
			h.now = h.now.Add(time.Hour)
			h.comeToRest(obliging)
			h.checkNothingFits()
			if !h.preempts && h.settings.AdmissionFairSharing == nil {
				// With blockAdmission, admissions went on after the others had been tried.
				h.restart()
				h.comeToRest(obliging)
				h.restart()
				require.Zero(t, h.decide(1000), "a restart at rest rewrites nothing")
			}
		})
	}
}

func newHistory(t *testing.T, seed uint64) *history {
	h := &history{T: t, Rand: rand.New(rand.NewPCG(seed, 0)), held: map[*kueue.Workload]map[cell]int64{}, reports: map[string]queuestatus.Report[kueue.ClusterQueueStatus]{}}
	settings := pick(h, config.Default(), fairSettings())
	if fair := settings.FairSharing; fair != nil {
		both := fair.PreemptionStrategies
		fair.PreemptionStrategies = pick(h, both, both, both[:1], both[1:])
	}
	if h.IntN(5) == 0 {
		settings.AdmissionFairSharing = &kueueconfig.AdmissionFairSharing{
			UsageHalfLifeTime: metav1.Duration{Duration: time.Hour}, UsageSamplingInterval: metav1.Duration{Duration: 5 * time.Minute},
		}
	}
	if h.IntN(8) == 0 {
		settings.WaitForPodsReady = &kueueconfig.WaitForPodsReady{
			BlockAdmission: new(true), RequeuingStrategy: &kueueconfig.RequeuingStrategy{Timestamp: new(kueueconfig.EvictionTimestamp)},
		}
	}
	h.world, h.preempts = newWorld(settings), h.IntN(6) > 0
	for i := range 2 {
		h.putFlavor(i)
	}
	for i := range 4 {
		h.putQueue(i)
	}
	return h
}

type history struct {
	*testing.T
	*rand.Rand
	*world
	preempts    bool
	preemptions int64
	// onNodes gives each flavor one node, and allowance, unless nil, limits the pods.
	onNodes   bool
	allowance *allowance
	// inFlight have not returned. undecided have timed out, and may still be stored.
	inFlight, undecided []*decision.Write
	// held saves recounting a version of a Workload.
	held map[*kueue.Workload]map[cell]int64
	// reports is each queue's last, to check that a change is announced.
	reports map[string]queuestatus.Report[kueue.ClusterQueueStatus]
}

func pick[T any](h *history, options ...T) T { return options[h.IntN(len(options))] }

func (h *history) amount(n int) *resource.Quantity {
	return resource.NewQuantity(int64(h.IntN(n)), resource.DecimalSI)
}

func (h *history) quotas(most int, limited bool) []kueue.ResourceGroup {
	group := kueue.ResourceGroup{CoveredResources: []corev1.ResourceName{"cpu", "gpu"}}
	for _, name := range pick(h, []kueue.ResourceFlavorReference{"f0"}, []kueue.ResourceFlavorReference{"f0", "f1"}, []kueue.ResourceFlavorReference{"f1", "f0"}) {
		flavor := kueue.FlavorQuotas{Name: name}
		for _, name := range group.CoveredResources {
			quota := kueue.ResourceQuota{Name: name, NominalQuota: *h.amount(most)}
			if limited && h.IntN(3) == 0 {
				quota.BorrowingLimit = h.amount(5)
			}
			if limited && h.IntN(3) == 0 {
				quota.LendingLimit = h.amount(int(quota.NominalQuota.Value()) + 1)
			}
			flavor.Resources = append(flavor.Resources, quota)
		}
		group.Flavors = append(group.Flavors, flavor)
	}
	return []kueue.ResourceGroup{group}
}

func (h *history) putFlavor(i int) {
	name := fmt.Sprint("f", i)
	h.put(&kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: kueue.ResourceFlavorSpec{NodeLabels: map[string]string{"pool": name}}})
}

func (h *history) putQueue(i int) {
	name, cohort := fmt.Sprint("q", i), pick[kueue.CohortReference](h, "", "c0", "c0", "c1", "c2")
	spec := kueue.ClusterQueueSpec{
		CohortName: cohort, ResourceGroups: h.quotas(9, cohort != ""), NamespaceSelector: &metav1.LabelSelector{},
		QueueingStrategy:  pick(h, kueue.BestEffortFIFO, kueue.BestEffortFIFO, kueue.StrictFIFO),
		FlavorFungibility: &kueue.FlavorFungibility{WhenCanBorrow: pick(h, kueue.MayStopSearch, kueue.TryNextFlavor)},
	}
	spec.FairSharing = h.weight()
	spec.AdmissionScope = &kueue.AdmissionScope{AdmissionMode: pick(h, kueue.UsageBasedAdmissionFairSharing, kueue.NoAdmissionFairSharing)}
	if h.preempts {
		h.addPreemption(&spec)
	}
	if h.IntN(10) == 0 {
		spec.StopPolicy = new(kueue.Hold)
	}
	h.put(&kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec})
	for _, local := range []string{name, name + "-other"} {
		h.put(&kueue.LocalQueue{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: local},
			Spec:       kueue.LocalQueueSpec{ClusterQueue: kueue.ClusterQueueReference(name), FairSharing: h.weight()},
		})
	}
}

func (h *history) weight() *kueue.FairSharing {
	return &kueue.FairSharing{Weight: new(resource.MustParse(pick(h, "1", "1", "3", "500m", "0")))}
}

func (h *history) addPreemption(spec *kueue.ClusterQueueSpec) {
	const never, lower = kueue.PreemptionPolicyNever, kueue.PreemptionPolicyLowerPriority
	spec.Preemption = &kueue.ClusterQueuePreemption{
		WithinClusterQueue:  pick(h, never, lower, kueue.PreemptionPolicyLowerOrNewerEqualPriority),
		ReclaimWithinCohort: pick(h, never, lower, kueue.PreemptionPolicyAny, kueue.PreemptionPolicyAny),
	}
	if spec.Preemption.ReclaimWithinCohort != never && h.IntN(3) == 0 {
		spec.Preemption.BorrowWithinCohort = &kueue.BorrowWithinCohort{Policy: kueue.BorrowWithinCohortPolicyLowerPriority, MaxPriorityThreshold: new(h.Int32N(3))}
	}
	flavors := spec.FlavorFungibility
	if flavors.WhenCanPreempt = pick(h, kueue.MayStopSearch, kueue.TryNextFlavor); flavors.WhenCanPreempt == kueue.TryNextFlavor && flavors.WhenCanBorrow == kueue.TryNextFlavor {
		flavors.Preference = new(pick(h, kueue.BorrowingOverPreemption, kueue.PreemptionOverBorrowing))
	}
}

func (h *history) newWorkload() *kueue.Workload {
	w := &kueue.Workload{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprint("w", h.IntN(60))},
		Spec:       kueue.WorkloadSpec{QueueName: kueue.LocalQueueName(fmt.Sprint("q", h.IntN(4), pick(h, "", "-other"))), Priority: new(h.Int32N(3))},
	}
	for i := range pick(h, 1, 1, 1, 2) {
		set := kueue.PodSet{Name: kueue.PodSetReference(fmt.Sprint("s", i)), Count: 1 + h.Int32N(3)}
		set.Template.Spec.Containers = []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": *h.amount(3), "gpu": *h.amount(2)}}}}
		if i == 0 && h.IntN(5) == 0 {
			set.MinCount = new(int32(1))
		}
		if h.IntN(5) == 0 {
			set.Template.Spec.NodeSelector = map[string]string{"pool": pick(h, "f0", "f1")}
		}
		w.Spec.PodSets = append(w.Spec.PodSets, set)
	}
	return w
}

// starting is the Workloads that blockAdmission waits for.
func (h *history) starting() []*kueue.Workload {
	if h.settings.WaitForPodsReady == nil {
		return nil
	}
	return slices.DeleteFunc(list[*kueue.Workload](h.stored), func(w *kueue.Workload) bool { return !isStarting(w) })
}

// act is one thing that a user or the machine does.
func (h *history) act() {
	fresh := h.newWorkload()
	existing := get[*kueue.Workload](h.stored, namespace, fresh.Name)
	switch choice := h.IntN(100); {
	case choice < 4:
		h.putQueue(h.IntN(4))
	case choice < 9:
		parent := pick[kueue.CohortReference](h, "", "root", "root", "c0", "c1")
		h.put(&kueue.Cohort{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("c", h.IntN(3))}, Spec: kueue.CohortSpec{ParentName: parent, ResourceGroups: h.quotas(4, parent != ""), FairSharing: h.weight()}})
	case choice < 13:
		h.putFlavor(h.IntN(2))
	case choice < 15:
		h.deleteConfiguration()
	case choice < 17:
		h.restart()
		h.inFlight, h.undecided = nil, nil
	case choice < 22:
		h.now = h.now.Add(pick(h, time.Second, time.Second, 6*time.Minute))
	case choice < 35 && len(h.leaving()) > 0:
		h.release(pick(h, h.leaving()...))
	case choice < 45 && len(h.starting()) > 0:
		h.setTrue(pick(h, h.starting()...), kueue.WorkloadPodsReady)
	case existing == nil:
		h.put(fresh)
	case choice < 50:
		h.delete(existing)
	case choice < 75 && !hasCondition(existing, "Finished"):
		h.finish(existing)
	case choice < 85 && existing.Status.Admission != nil:
		h.release(existing)
	case choice < 90 && isWaiting(existing):
		h.adopt(existing.DeepCopy())
	default:
		existing = existing.DeepCopy()
		existing.Spec.Priority = fresh.Spec.Priority
		h.put(existing)
	}
}

func (h *history) deleteConfiguration() {
	var all []client.Object
	for _, object := range list[client.Object](h.stored) {
		switch object.(type) {
		case *kueue.ClusterQueue, *kueue.LocalQueue, *kueue.Cohort:
			all = append(all, object)
		case *kueue.ResourceFlavor:
			// Without its flavor, nobody can tell on which node a Workload is.
			if !h.onNodes {
				all = append(all, object)
			}
		}
	}
	if len(all) > 0 {
		h.delete(pick(h, all...))
	}
}

// adopt writes a reservation that the scheduler did not decide, whatever the quota.
func (h *history) adopt(w *kueue.Workload) {
	w.Status.Admission = &kueue.Admission{ClusterQueue: kueue.ClusterQueueReference(queueOf(w))}
	for _, set := range w.Spec.PodSets {
		w.Status.Admission.PodSetAssignments = append(w.Status.Admission.PodSetAssignments, kueue.PodSetAssignment{
			Name: set.Name, Count: new(set.Count), Flavors: map[corev1.ResourceName]kueue.ResourceFlavorReference{"cpu": "f1"},
			ResourceUsage: corev1.ResourceList{"cpu": *resource.NewQuantity(perPod(set, "cpu")*int64(set.Count), resource.DecimalSI)},
		})
	}
	h.write(w)
}

// holders is who holds quota for all that the scheduler can know: by a stored admission, or by one that may yet be.
func (h *history) holders() (holders []*kueue.Workload, used charges) {
	used = charges{}
	writes := slices.Concat(h.inFlight, h.undecided)
	for _, w := range list[*kueue.Workload](h.seen) {
		for _, write := range writes {
			if write.Kind == decision.Admission && write.Workload.Name == w.Name && write.Workload.ResourceVersion == w.ResourceVersion {
				w = write.Workload
			}
		}
		if w.Status.Admission != nil && !hasCondition(w, "Finished") {
			holders = append(holders, w)
			if h.held[w] == nil {
				h.held[w] = heldBy(w)
			}
			used.add(queueOf(w), h.held[w])
		}
	}
	return holders, used
}

// decide asks for writes, checks invariants 1 and 2, and returns how many there were.
func (h *history) decide(explanations int) int {
	writes := append(h.state.Decide(h.now), h.state.Explain(h.now, explanations)...)
	r := newRecount(h.seen)
	for _, write := range writes {
		if w := write.Workload; write.Kind == decision.Admission && !slices.Contains(h.undecided, write) {
			queue := string(w.Status.Admission.ClusterQueue)
			holders, used := h.holders()
			require.False(h, h.settings.WaitForPodsReady != nil && slices.ContainsFunc(holders, isStarting), "%s is admitted while pods are not ready", w.Name)
			require.True(h, isWaiting(get[*kueue.Workload](h.seen, namespace, w.Name)), "%s was not waiting", w.Name)
			require.True(h, r.isActive(get[*kueue.ClusterQueue](h.seen, "", queue)), "%s is admitted to an inactive queue", w.Name)
			require.True(h, r.allows(used, queue, heldBy(w)), "invariant 1: %s passes a limit", w.Name)
			h.checkPluginsAllow(w, holders)
		}
		if write.Kind == decision.Preemption && !slices.Contains(h.undecided, write) {
			h.preemptions++
			h.checkPreemptorWouldFit(write.Preemptor, writes)
			require.True(h, r.mayPreempt(write.Preemptor, get[*kueue.Workload](h.seen, namespace, write.Workload.Name)), "%s may not preempt %s", write.Preemptor.Name, write.Workload.Name)
		}
		h.inFlight = append(h.inFlight, write)
	}
	h.checkUsage(r)
	return len(writes)
}

func (h *history) checkUsage(r recount) {
	holders, used := h.holders()
	changed := h.state.TakeChanged().ClusterQueues
	for _, q := range r.queues {
		report := h.state.ClusterQueue(q.Name)
		if !changed.Has(q.Name) && !reflect.DeepEqual(report, h.reports[q.Name]) {
			h.Fatalf("the report on %s changed unannounced", q.Name)
		}
		h.reports[q.Name] = report
		status := report.Status
		inQueue := slices.DeleteFunc(slices.Clone(holders), func(w *kueue.Workload) bool { return queueOf(w) != q.Name })
		require.EqualValues(h, len(inQueue), status.ReservingWorkloads, "invariant 2: reservations in %s", q.Name)
		for _, flavor := range status.FlavorsReservation {
			for _, usage := range flavor.Resources {
				at := cell{string(flavor.Name), string(usage.Name)}
				if got, want := usage.Total.Value(), used[q.Name][at]; got != want {
					h.Fatalf("invariant 2: %v in %s is %d, not %d", at, q.Name, got, want)
				}
			}
		}
		if local := h.state.LocalQueue(types.NamespacedName{Namespace: namespace, Name: q.Name}); local.UID != "" {
			inLocal := slices.DeleteFunc(inQueue, func(w *kueue.Workload) bool { return string(w.Spec.QueueName) != q.Name })
			require.EqualValues(h, len(inLocal), local.Status.ReservingWorkloads, "invariant 2: reservations in LocalQueue %s", q.Name)
		}
	}
}

// resolveSome ends some writes, in any order and in every way.
func (h *history) resolveSome() {
	for len(h.inFlight) > 0 && h.IntN(4) > 0 {
		i := h.IntN(len(h.inFlight))
		write := h.inFlight[i]
		h.inFlight = slices.Delete(h.inFlight, i, i+1)
		switch h.IntN(8) {
		case 0:
			h.state.Failed(write, decision.Failure{Refused: true}, h.now)
			continue
		case 1:
			h.state.Failed(write, decision.Failure{}, h.now)
		case 2:
			h.commit(write)
			h.state.Failed(write, decision.Failure{}, h.now)
		default:
			h.commit(write)
		}
		// Until its result has been delivered, even a stored write is only a possibility to the scheduler.
		h.undecided = append(h.undecided, write)
	}
	if len(h.undecided) > 0 && h.IntN(3) == 0 {
		h.commit(pick(h, h.undecided...))
	}
}
