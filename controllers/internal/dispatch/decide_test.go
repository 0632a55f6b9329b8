package dispatch

import (
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	kueueconfig "sigs.k8s.io/kueue/apis/config/v1beta2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/multikueue"
	"sluice.dev/sluice/internal/runs"
	"sluice.dev/sluice/internal/workload"
)

var seeds = flag.Int("seeds", 100, "number of random histories")

// TestInvariants has the dispatcher decide on a cache that is behind, and die between any two of its writes, while
// members fill up, evict, are cut off and come back.
func TestInvariants(t *testing.T) {
	kinds := []v1alpha1.PlacementType{"", v1alpha1.PlacementSingle, v1alpha1.PlacementDivided, v1alpha1.PlacementDuplicated}
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			x, random := newWorld(kinds[seed%len(kinds)], "a", "b", "c"), rand.New(rand.NewPCG(uint64(seed), 0))
			history := []stored{x.stored}
			for range 600 {
				switch n := random.IntN(30); {
				case n == 0:
					// Single steps alone would seldom get a Workload all the way to its next start.
					x.settle()
					history = nil
				case n < 20:
					x.stumble(random)
				default:
					// A cache never goes back.
					history = history[random.IntN(len(history)):]
					x.carryOut(decide(x.facts(history[0])), func() bool { return random.IntN(5) > 0 })
				}
				history = append(history, x.stored)
				x.requireNoPodRunsTwice(t)
			}
			for _, s := range x.sites {
				s.full, s.downSince = false, time.Time{}
			}
			require.True(t, x.settle(), "writes stop")
			x.requireNoPodRunsTwice(t)
			for _, r := range x.all((*remote).runs) {
				r.ended = true
			}
			require.True(t, x.settle(), "writes stop")
			assert.True(t, x.w == nil || workload.Is(x.w, kueue.WorkloadFinished), "no work is lost")
			assert.Empty(t, x.deliveries)
			assert.Empty(t, x.all(func(*remote) bool { return true }), "nothing is left behind")
		})
	}
}

func (x *world) stumble(random *rand.Rand) {
	s, running := x.sites[x.clusters[random.IntN(len(x.clusters))]], x.all((*remote).runs)
	switch n := random.IntN(400); {
	case n < 200 && len(x.deliveries) > 0:
		x.carry(x.deliveries[slices.Sorted(maps.Keys(x.deliveries))[random.IntN(len(x.deliveries))]])
	case n < 260:
		x.manage()
	case n < 300:
		x.place()
	case n < 350:
		x.admit(s)
	case n < 355:
		s.full = !s.full
	case n < 365 && s.isReady():
		s.downSince = x.now
	case n < 380:
		s.downSince = time.Time{}
	case n < 384:
		x.pass(time.Duration(random.IntN(20)) * time.Minute)
	case n < 394:
		x.evict()
	case n < 397 && len(running) > 0:
		running[random.IntN(len(running))].evicted = true
	case n < 399 && len(running) > 0:
		running[random.IntN(len(running))].ended = true
	case n == 399 && random.IntN(4) == 0:
		x.w = nil
	}
}

// requireNoPodRunsTwice overlooks only the copies whose member was down for the whole timeout.
func (x *world) requireNoPodRunsTwice(t *testing.T) {
	running := x.all(func(r *remote) bool { return r.runs() && !r.givenUp })
	var parts int32
	for _, r := range running {
		parts += max(r.Share.Parts, 1)
		require.Equal(t, running[0].Evictions, r.Evictions, "two runs overlap")
		require.LessOrEqual(t, parts, max(r.Share.Total, 1), "more runs than there is")
	}
}

func (x *world) running() (names []string) {
	for _, r := range x.all((*remote).runs) {
		names = append(names, r.Cluster+"/"+r.Name)
	}
	return names
}

func (x *world) fill(clusters ...string) {
	for name, s := range x.sites {
		s.full = slices.Contains(clusters, name)
	}
}

func (x *world) said() string {
	state := x.w.Status.AdmissionChecks[0]
	return string(state.State) + ": " + state.Message
}

func TestTheEarliestAdmissionWins(t *testing.T) {
	x := newWorld("", "a", "b", "c")
	x.fill(x.clusters...)
	x.settle()
	x.sites["b"].copies["w"].admittedAt, x.sites["c"].copies["w"].admittedAt = new(metav1.NewTime(x.now.Add(time.Second))), new(metav1.NewTime(x.now))
	x.settle()
	assert.Equal(t, []string{"c/w"}, x.running())
	assert.Len(t, x.deliveries, 1)
}

func TestIncrementalDispatcherAddsThreeClustersEveryFiveMinutes(t *testing.T) {
	x := newWorld("", "a", "b", "c", "d", "e", "f", "g", "h")
	x.settings.DispatcherName, x.sites["b"].downSince = new(kueueconfig.MultiKueueDispatcherModeIncremental), x.now
	x.fill(x.clusters...)
	for _, want := range []string{"acd", "acdefg"} {
		x.settle()
		assert.Equal(t, x.now.Add(roundLength), decide(x.facts(x.stored)).recheck)
		x.pass(roundLength - time.Second)
		x.settle()
		assert.Equal(t, want, strings.Join(x.w.Status.NominatedClusterNames, ""))
		assert.Len(t, x.deliveries, len(want))
		x.pass(time.Second)
	}
	x.fill("a", "c", "d", "e", "f", "g")
	x.settle()
	assert.Equal(t, []string{"h/w"}, x.running())
}

func TestAnotherDispatcherNominates(t *testing.T) {
	x := newWorld("", "a", "b")
	x.settings.DispatcherName = new("example.com/own")
	x.settle()
	assert.Equal(t, "Pending: Waiting for the dispatcher example.com/own to nominate a cluster of the check", x.said())
	assert.Empty(t, x.deliveries)
	x.w.Status.NominatedClusterNames = []string{"not-in-the-config", "b"}
	x.settle()
	assert.Equal(t, []string{"b/w"}, x.running())
}

func TestNothingIsSentBeforeOtherChecksAndFirstContact(t *testing.T) {
	x := newWorld("", "a", "b")
	x.w.Status.AdmissionChecks = append(x.w.Status.AdmissionChecks, kueue.AdmissionCheckState{Name: "budget", State: kueue.CheckStatePending})
	x.settle()
	assert.Equal(t, `Pending: Waiting for the admission check "budget"`, x.said())
	x.w.Status.AdmissionChecks[1].State, x.sites["b"].member = kueue.CheckStateReady, member{known: true, untried: true, downSince: x.now}
	x.settle()
	assert.Empty(t, x.deliveries)
	x.sites["b"].untried = false
	x.settle()
	assert.Equal(t, []string{"a/w"}, x.running())
}

func TestALostMemberIsWaitedForToTheSecond(t *testing.T) {
	x := newWorld("", "a", "b")
	x.fill("b")
	x.settle()
	x.fill()
	x.sites["a"].downSince = x.now
	assert.Equal(t, x.now.Add(15*time.Minute), decide(x.facts(x.stored)).recheck)
	x.pass(15*time.Minute - time.Second)
	x.settle()
	assert.Equal(t, []string{"a/w"}, x.running())
	x.pass(time.Second)
	x.settle()
	assert.Equal(t, []string{"a/w", "b/w"}, x.running())

	t.Log("The record of the leftover is dropped only with its cluster.")
	assert.Len(t, x.deliveries, 2)
	x.sites["a"].known = false
	x.settle()
	assert.Len(t, x.deliveries, 1)
}

func TestSharesStartTogetherOrAreGivenBack(t *testing.T) {
	x := newWorld(v1alpha1.PlacementDivided, "a", "b", "c")
	x.fill("b", "c")
	x.settle()
	assert.Empty(t, x.running())
	assert.Equal(t, "Pending: Waiting for admission on b", x.said())
	x.pass(shareTimeout)
	x.carryOut(decide(x.facts(x.stored)), always)
	assert.Equal(t, `Retry: Not all shares were admitted within 5m0s, Previously: "Pending"`, x.said())
	x.fill()
	x.settle()
	assert.Equal(t, []string{"a/w-share-1", "b/w-share-2"}, x.running())

	t.Log("Only the lost share runs again, and the work ends when it has.")
	x.sites["a"].downSince = x.now
	x.pass(time.Hour)
	x.settle()
	assert.Equal(t, []string{"a/w-share-1", "b/w-share-2", "b/w-share-3"}, x.running())
	x.sites["b"].copies["w-share-2"].ended = true
	x.settle()
	assert.False(t, workload.Is(x.w, kueue.WorkloadFinished))
	x.sites["b"].copies["w-share-3"].ended = true
	x.settle()
	assert.True(t, workload.Is(x.w, kueue.WorkloadFinished))
	assert.EqualValues(t, 1, workload.Evictions(x.w))
}

func TestSharesThatWereFoundAreFollowedWithoutTheirPlacement(t *testing.T) {
	x := newWorld(v1alpha1.PlacementDivided, "a", "b")
	x.settle()
	found := slices.SortedFunc(maps.Values(x.deliveries), byName)
	// This is a job's Workload after recovery: admitted, with nothing else said.
	x.placing, x.placement, x.deliveries, x.w.Status.AdmissionChecks[0].State = "", nil, map[string]*delivery{}, kueue.CheckStatePending
	for _, d := range found {
		assert.NotEqual(t, kueue.CheckStateReady, x.w.Status.AdmissionChecks[0].State)
		x.find(d.Spec.Copy, v1alpha1.DeliveryStatus{})
		x.settle()
	}
	assert.Equal(t, "Ready: The workload runs on a, b", x.said())
	for _, r := range x.all((*remote).runs) {
		assert.False(t, workload.Is(x.w, kueue.WorkloadFinished))
		r.ended = true
		x.settle()
	}
	assert.True(t, workload.Is(x.w, kueue.WorkloadFinished))
}

func TestOneShareThatFailsEndsAll(t *testing.T) {
	x := newWorld(v1alpha1.PlacementDuplicated, "a", "b", "c")
	x.settle()
	x.deliveries[multikueue.DeliveryName("b", "n", "w")].Status = v1alpha1.DeliveryStatus{Phase: v1alpha1.DeliveryFinished, Reason: "Failed", Message: "exit 1"}
	x.settle()
	assert.Equal(t, "exit 1", workload.ConditionIf(x.w, kueue.WorkloadFinished, metav1.ConditionTrue).Message)
	assert.Empty(t, x.running())
}

func TestARefusedStartIsRetriedLater(t *testing.T) {
	x := newWorld("", "a")
	x.settle()
	x.w.Status.AdmissionChecks[0].RetryCount = new(int32(2))
	x.deliveries[multikueue.DeliveryName("a", "n", "w")].Status = v1alpha1.DeliveryStatus{Phase: v1alpha1.DeliveryRefused, Message: "exceeded quota"}
	x.carryOut(decide(x.facts(x.stored)), always)
	assert.Equal(t, `Retry: Refused by the member "a": exceeded quota, Previously: "Ready"`, x.said())
	assert.Equal(t, new(int32(20)), x.w.Status.AdmissionChecks[0].RequeueAfterSeconds)
}

func TestACommandIsNotSent(t *testing.T) {
	x := newWorld("", "a")
	x.w = runs.Run{ID: "r"}.Mark(x.w)
	x.settle()
	assert.Contains(t, x.said(), "Rejected: A command of 'sluice run'")
	assert.Empty(t, x.deliveries)
}

func TestACopyThatKueueStartedIsKept(t *testing.T) {
	x := newWorld("", "a", "b")
	x.settle()
	x.evict()
	x.settle()
	name := multikueue.DeliveryName("a", "n", "w")
	x.deliveries[name].Spec = v1alpha1.DeliverySpec{
		Copy: v1alpha1.DeliveredCopy{Cluster: "a", Namespace: "n", Name: "w", Workload: "w"}, Action: v1alpha1.DeliveryObserve, Started: true,
	}
	x.settle()
	assert.Equal(t, v1alpha1.DeliveryObserve, x.deliveries[name].Spec.Action)
	x.evict()
	x.settle()
	require.Len(t, x.running(), 1)
	assert.EqualValues(t, 2, x.all((*remote).runs)[0].Evictions, "an eviction ends it")
}

func TestAFoundCopyIsRemovedOnlyWithAWorkloadThatItWasMatchedWith(t *testing.T) {
	for _, matched := range []bool{false, true} {
		x := newWorld("", "a")
		x.settle()
		d := x.deliveries[multikueue.DeliveryName("a", "n", "w")]
		if d.Spec.Action, d.Spec.Workload = v1alpha1.DeliveryObserve, nil; matched {
			x.settle()
		}
		x.w = nil
		x.settle()
		assert.Equal(t, matched, len(x.running()) == 0)
	}
}

// find is a courier's announcement of a copy.
func (x *world) find(copied v1alpha1.DeliveredCopy, status v1alpha1.DeliveryStatus) {
	name := multikueue.DeliveryName(copied.Cluster, copied.Namespace, copied.Name)
	x.put(name, &delivery{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.DeliverySpec{Copy: copied, Action: v1alpha1.DeliveryObserve, Started: true}, Status: status,
	})
}

// plant is a copy that runs without the manager's knowledge, and its announcement.
func (x *world) plant(cluster string, share v1alpha1.DeliveredShare) *remote {
	copied := v1alpha1.DeliveredCopy{Cluster: cluster, Namespace: "n", Name: nameFor("w", share, 63), Workload: "w", UID: x.w.UID, Share: share}
	x.sites[cluster].copies[copied.Name] = &remote{DeliveredCopy: copied, admittedAt: new(metav1.Time), started: true}
	x.find(copied, v1alpha1.DeliveryStatus{})
	return x.sites[cluster].copies[copied.Name]
}

func TestAnAgentCannotEndOrStopAnotherClustersWork(t *testing.T) {
	failed := v1alpha1.DeliveryStatus{Phase: v1alpha1.DeliveryFinished, Reason: "Failed"}
	for _, placing := range []v1alpha1.PlacementType{"", v1alpha1.PlacementDivided, v1alpha1.PlacementDuplicated} {
		for _, claim := range []v1alpha1.DeliveredCopy{
			{}, {UID: "uid"}, {UID: "uid", Evictions: 9},
			{UID: "uid", Share: v1alpha1.DeliveredShare{ID: 7, Divided: true, Parts: 1, Total: pods}},
			{UID: "uid", Share: v1alpha1.DeliveredShare{ID: 7, Divided: true, Parts: -9, Total: pods}},
			{UID: "uid", Share: v1alpha1.DeliveredShare{ID: 7, Divided: true, Parts: math.MaxInt32, Total: pods}},
			{UID: "uid", Share: v1alpha1.DeliveredShare{ID: 7, Parts: 1, Total: 99}},
		} {
			x := newWorld(placing, "a", "b", "c")
			x.sites["c"].pushed = false
			x.settle()
			before := x.running()
			claim.Cluster, claim.Namespace, claim.Name, claim.Workload = "c", "n", "forged", "w"
			x.find(claim, failed)
			x.settle()
			assert.Equal(t, before, x.running(), "%s %+v", placing, claim)
			assert.Zero(t, workload.Evictions(x.w))
		}
	}
}

func TestARestoreToBeforeAFailoverStopsNoShare(t *testing.T) {
	for _, pushed := range []bool{true, false} {
		x := newWorld(v1alpha1.PlacementDivided, "a", "b", "c")
		x.settle()
		x.sites["c"].pushed = pushed
		delete(x.sites["a"].copies, "w-share-1")
		x.plant("c", v1alpha1.DeliveredShare{ID: 3, Divided: true, Parts: 2, Total: pods})
		x.settle()
		assert.Equal(t, []string{"b/w-share-2", "c/w-share-3"}, x.running())
		assert.Zero(t, workload.Evictions(x.w))
	}
}

// recovered has an admitted Workload of which nothing else is known.
func recovered() *world {
	x := newWorld("", "a", "b")
	x.w.Status.Admission = new(kueue.Admission)
	workload.SetReserved(x.w, x.now)
	workload.SetCondition(x.w, x.now, metav1.Condition{Type: kueue.WorkloadAdmitted, Status: metav1.ConditionTrue})
	x.w.Status.AdmissionChecks[0].State = kueue.CheckStateReady
	return x
}

func TestDuplicatedWorkGoesOnWithTheCopiesThatAreFound(t *testing.T) {
	x := recovered()
	only := x.plant("a", v1alpha1.DeliveredShare{ID: 1, Parts: 1, Total: 2})
	x.pass(time.Hour)
	x.settle()
	assert.Equal(t, "Ready: The workload runs on a", x.said())
	only.ended = true
	x.settle()
	assert.True(t, workload.Is(x.w, kueue.WorkloadFinished))
	assert.Zero(t, workload.Evictions(x.w))
}

func TestAReplacedShareThatSucceedsDoesNotEndTheOthers(t *testing.T) {
	x := recovered()
	half := func(id int32) v1alpha1.DeliveredShare {
		return v1alpha1.DeliveredShare{ID: id, Divided: true, Parts: pods / 2, Total: pods}
	}
	last := x.plant("a", half(1))
	x.plant("b", half(2)).ended, x.plant("a", half(3)).ended = true, true
	x.settle()
	assert.Equal(t, []string{"a/w-share-1"}, x.running())
	last.ended = true
	x.settle()
	assert.True(t, workload.Is(x.w, kueue.WorkloadFinished))
}

func TestNamesFitTheirLimit(t *testing.T) {
	seen := map[string]bool{}
	for _, original := range []string{"short", strings.Repeat("a", 63), strings.Repeat("a", 64), strings.Repeat("a.", 40) + "a", "b" + strings.Repeat("a.", 40) + "a"} {
		for id := range int32(3) {
			name := nameFor(original, v1alpha1.DeliveredShare{ID: id, Divided: id > 0}, 63)
			assert.Empty(t, slices.Concat(validation.IsDNS1123Subdomain(name), validation.IsValidLabelValue(name)), name)
			assert.False(t, seen[name], name)
			seen[name] = true
		}
	}
	assert.Subset(t, slices.Collect(maps.Keys(seen)), []string{"short", "short-share-2", strings.Repeat("a", 63)})
}
