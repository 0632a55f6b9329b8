package ledger

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"sluice.dev/sluice/internal/tenant/evaluator"
	"sluice.dev/sluice/internal/workload"
)

var seeds = flag.Int("seeds", 40, "How many random histories to run.")

// The world below is a host with plain numbers, whose watch lags and whose writes can fail after their review.
// Its recount shares no code with the ledger.
type (
	pod struct {
		namespace, name, uid, version string
		cpu                           int64
		urgent                        bool
		gang                          string
	}
	job struct {
		namespace string
		cpu       int64
	}
	tenant struct {
		cpu        int64
		urgentOnly bool
		namespaces []string
	}
	write struct {
		pod pod
		// base is the version that an update replaces.
		base   string
		charge *Charge
	}
	world struct {
		t      *testing.T
		random *rand.Rand
		ledger *Ledger
		serial int

		pods     map[Key]pod
		jobs     map[string]job
		tenants  map[string]tenant
		underWay []write
		failed   []*Charge
		unseen   []func()
		// covered is false while a write may have had no review, or one under other quotas than today's.
		covered bool
		// waiting has the quotas that refused the probe, and have not been eased since.
		waiting map[Quota]bool
	}
)

func cpus(n int64) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(n, resource.DecimalSI)}
}

func (p pod) key() Key { return Key{Resource: evaluator.Pods(), Namespace: p.namespace, Name: p.name} }

func (p pod) object() Object {
	cost := &evaluator.Cost{Usage: cpus(p.cpu), Gang: workload.Gang(p.gang), ClassScope: corev1.ResourceQuotaScopePriorityClass}
	if p.urgent {
		cost.Classes = []string{"urgent"}
	}
	return Object{Key: p.key(), UID: types.UID(p.uid), Version: p.version, Cost: cost}
}

func (j job) workload(name string) Workload {
	return Workload{Namespace: j.namespace, UID: types.UID(name), Gangs: []workload.Gang{workload.Gang(name)}}
}

func (j job) demand() evaluator.Demand {
	return evaluator.Demand{{Resource: evaluator.Pods(), Cost: evaluator.Cost{Usage: cpus(j.cpu)}}}
}

func (w *world) pick(prefix string, n int) string { return prefix + strconv.Itoa(w.random.IntN(n)) }

func (w *world) next() string {
	w.serial++
	return strconv.Itoa(w.serial)
}

func (w *world) recount(q tenant, namespace string) (cpu int64) {
	ofGang := map[string]int64{}
	for _, p := range w.pods {
		if p.namespace == namespace && (p.urgent || !q.urgentOnly) {
			cpu, ofGang[p.gang] = cpu+p.cpu, ofGang[p.gang]+p.cpu
		}
	}
	for name, j := range w.jobs {
		if j.namespace == namespace && !q.urgentOnly {
			cpu += max(0, j.cpu-ofGang[name])
		}
	}
	return cpu
}

func (w *world) used() map[string]int64 {
	used := map[string]int64{}
	for name := range w.tenants {
		used[name] = new(w.ledger.Usage(Quota{Name: name}).Total).Cpu().Value()
	}
	return used
}

// decide checks that a decision takes no quota past its limit, or further past it.
func (w *world) decide(decision func()) {
	before, podsBefore := w.used(), w.usedByPods()
	decision()
	pods := w.usedByPods()
	for name, after := range w.used() {
		require.LessOrEqual(w.t, after, max(before[name], w.tenants[name].cpu), name)
		require.LessOrEqual(w.t, pods[name], max(podsBefore[name], w.tenants[name].cpu), "%s, without its reservations", name)
	}
}

func (w *world) usedByPods() map[string]int64 {
	used := w.used()
	for name := range used {
		used[name] -= w.ledger.accounts[Quota{Name: name}].missing.Cpu().Value()
	}
	return used
}

// request creates a Pod, often under a name that is taken, or resizes one.
func (w *world) request() {
	p := pod{namespace: w.pick("ns", 3), name: w.pick("pod", 5), uid: w.next(), cpu: w.random.Int64N(4), urgent: w.random.IntN(3) == 0}
	if w.random.IntN(2) == 0 {
		p.gang = p.namespace + w.pick("job", 2)
	}
	review := &Write{DryRun: w.random.IntN(10) == 0}
	if old, exists := w.pods[p.key()]; exists && w.random.IntN(3) > 0 {
		review.OldCost, old.cpu = old.object().Cost, p.cpu
		p = old
	}
	review.Object = p.object()
	w.decide(func() {
		if charge, err := w.ledger.Admit(review); err == nil && !review.DryRun {
			w.underWay = append(w.underWay, write{pod: p, base: p.version, charge: charge})
		} else {
			require.Nil(w.t, charge)
		}
	})
}

func (w *world) finishWrite(i int) {
	done := w.underWay[i]
	w.underWay = slices.Delete(w.underWay, i, i+1)
	if w.pods[done.pod.key()].version == done.base && w.random.IntN(5) > 0 {
		w.store(done.pod)
	}
	if done.charge != nil {
		w.failed = append(w.failed, done.charge)
	}
}

func (w *world) store(p pod) {
	p.version = w.next()
	w.pods[p.key()] = p
	w.unseen = append(w.unseen, func() { w.ledger.Observe(p.object()) })
}

// relabel moves a Pod into a gang or out of it, as any user can without a review.
func (w *world) relabel() {
	if p, exists := w.pods[pod{namespace: w.pick("ns", 3), name: w.pick("pod", 5)}.key()]; exists {
		p.gang = p.namespace + w.pick("job", 3)
		w.store(p)
		w.covered = false
	}
}

func (w *world) endPod() {
	p, exists := w.pods[pod{namespace: w.pick("ns", 3), name: w.pick("pod", 5)}.key()]
	if !exists {
		return
	}
	if p.cpu = 0; w.random.IntN(3) == 0 {
		w.store(p)
		return
	}
	delete(w.pods, p.key())
	w.unseen = append(w.unseen, func() { w.ledger.Forget(p.key(), types.UID(p.uid)) })
}

func (w *world) toggleJob() {
	j := job{namespace: w.pick("ns", 3), cpu: 1 + w.random.Int64N(6)}
	name := j.namespace + w.pick("job", 2)
	if _, admitted := w.jobs[name]; admitted {
		delete(w.jobs, name)
		w.ledger.Unreserve(j.workload(name))
		return
	}
	w.decide(func() {
		if len(w.ledger.Obstacles(j.workload(name), j.demand(), nil)) == 0 {
			w.jobs[name] = j
			w.ledger.Reserve(j.workload(name), j.demand())
		}
	})
}

func (w *world) setTenant(name string, q tenant) {
	limits := Limits{Hard: cpus(q.cpu)}
	if q.urgentOnly {
		limits.Scopes = evaluator.ScopesOf(&corev1.ResourceQuotaSpec{Scopes: []corev1.ResourceQuotaScope{corev1.ResourceQuotaScopePriorityClass}})
	}
	w.ledger.SetQuota(Quota{Name: name}, limits)
	for _, namespace := range q.namespaces {
		w.ledger.Join(Quota{Name: name}, namespace)
	}
}

func (w *world) editTenant() {
	name, namespace := w.pick("quota", 3), w.pick("ns", 3)
	q := w.tenants[name]
	switch w.covered = false; {
	case w.random.IntN(8) == 0:
		delete(w.tenants, name)
		w.ledger.DeleteQuota(Quota{Name: name})
		return
	case w.random.IntN(3) == 0:
		q.cpu, q.urgentOnly = w.random.Int64N(25), w.random.IntN(4) == 0
	case slices.Contains(q.namespaces, namespace):
		q.namespaces = slices.DeleteFunc(q.namespaces, func(other string) bool { return other == namespace })
		w.ledger.Leave(Quota{Name: name}, namespace)
	default:
		q.namespaces = append(q.namespaces, namespace)
	}
	w.tenants[name] = q
	w.setTenant(name, q)
}

// restart keeps only the charges.
func (w *world) restart() {
	old := w.ledger
	w.ledger, w.unseen, w.waiting = New(), nil, nil
	for name, q := range w.tenants {
		w.setTenant(name, q)
	}
	for name, j := range w.jobs {
		w.ledger.Reserve(j.workload(name), j.demand())
	}
	for _, charge := range w.failed {
		if old.Holds(charge) {
			w.ledger.Restore(charge)
		}
	}
	for _, write := range w.underWay {
		if old.Holds(write.charge) {
			w.ledger.Restore(write.charge)
		}
	}
	w.relist()
}

func (w *world) relist() {
	var objects []Object
	for _, p := range w.pods {
		objects = append(objects, p.object())
	}
	w.unseen = nil
	w.ledger.Count(evaluator.Pods(), objects)
}

func (w *world) lapse() {
	for _, charge := range w.failed {
		var live metav1.Object
		if p, exists := w.pods[charge.Key]; exists {
			live = &metav1.ObjectMeta{UID: types.UID(p.uid), ResourceVersion: p.version}
		}
		if charge.HasFailed(live) {
			w.ledger.Release(charge)
		}
	}
}

func (w *world) see(n int) {
	for _, event := range w.unseen[:n] {
		event()
	}
	w.unseen = w.unseen[n:]
}

func (w *world) rest() {
	for len(w.underWay) > 0 {
		w.finishWrite(0)
	}
	w.see(len(w.unseen))
	w.lapse()
	require.Empty(w.t, w.ledger.charges)
	w.failed, w.covered = nil, true
}

func (w *world) step() (atRest bool) {
	switch n := w.random.IntN(100); {
	case n < 30:
		w.request()
	case n < 55 && len(w.underWay) > 0:
		w.finishWrite(w.random.IntN(len(w.underWay)))
	case n < 68:
		w.see(w.random.IntN(len(w.unseen) + 1))
	case n < 76:
		w.endPod()
	case n < 80:
		w.relabel()
	case n < 86:
		w.toggleJob()
	case n < 90:
		w.editTenant()
	case n < 93:
		w.lapse()
	case n < 94:
		w.relist()
	case n < 96:
		w.restart()
	default:
		w.rest()
		return true
	}
	return false
}

func (w *world) check(atRest bool) {
	for name, q := range w.tenants {
		usage, sum := w.ledger.Usage(Quota{Name: name}), int64(0)
		require.ElementsMatch(w.t, q.namespaces, slices.Collect(maps.Keys(usage.ByNamespace)))
		for namespace, used := range usage.ByNamespace {
			cpu := used.Cpu().Value()
			if sum += cpu; atRest {
				require.Equal(w.t, w.recount(q, namespace), cpu, "%s in %s", name, namespace)
			} else if w.covered {
				require.GreaterOrEqual(w.t, cpu, w.recount(q, namespace), "%s in %s has missed something", name, namespace)
			}
		}
		require.Equal(w.t, sum, usage.Total.Cpu().Value(), "the total of %s is the sum of its namespaces", name)
	}
}

// checkWakes follows a Workload that waits, and is tried again only when a quota that refused it is eased.
func (w *world) checkWakes() {
	for _, quota := range w.ledger.TakeNews().Eased {
		delete(w.waiting, quota)
	}
	probe, refusing := job{namespace: "ns0", cpu: 5}, map[Quota]bool{}
	for _, obstacle := range w.ledger.Obstacles(probe.workload("probe"), probe.demand(), nil) {
		refusing[obstacle.Quota] = true
	}
	for quota := range w.waiting {
		require.True(w.t, refusing[quota], "%s has room, and has not said so", quota)
	}
	w.waiting = refusing
}

// TestRandomHistories also covers the total that once differed from the sum of its namespaces in OpenShift.
func TestRandomHistories(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			w := &world{t: t, random: rand.New(rand.NewPCG(seed, 0)), ledger: New(), pods: map[Key]pod{}, jobs: map[string]job{}, tenants: map[string]tenant{
				"quota0": {cpu: 20, namespaces: []string{"ns0", "ns1", "ns2"}}, "quota1": {cpu: 8, namespaces: []string{"ns0"}},
			}}
			w.restart()
			for range 500 {
				w.check(w.step())
				w.checkWakes()
			}
			w.rest()
			before := w.used()
			for name := range w.tenants {
				w.ledger.Recount(Quota{Name: name})
			}
			require.Equal(t, before, w.used())

			for name := range w.tenants {
				w.ledger.DeleteQuota(Quota{Name: name})
			}
			for name, j := range w.jobs {
				w.ledger.Unreserve(j.workload(name))
			}
			w.ledger.StopCounting(evaluator.Pods())
			require.Empty(t, w.ledger.spaces, "nothing is left behind")
		})
	}
}
