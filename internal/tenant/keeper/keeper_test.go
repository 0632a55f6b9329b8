package keeper

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	quotav1 "sluice.dev/sluice/apis/quota/v1"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/tenant"
)

func TestRefusalsAreInKubernetesWords(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.limit("requests.cpu: 4, pods: 10")
		f.create(f.pod("a/one", "3500m"))
		err := f.review(f.pod("b/two", "1"))
		require.True(t, apierrors.IsForbidden(err))
		require.EqualError(t, err, `pods "two" is forbidden: exceeded quota: team, requested: requests.cpu=1, used: requests.cpu=3500m, limited: requests.cpu=4`)
		require.EqualError(t, f.review(f.creation("pods", "b/bare", "spec: {containers: [{name: c}]}")),
			`pods "bare" is forbidden: failed quota: team: must specify requests.cpu for: c`)

		dry := f.pod("b/two", "500m")
		dry.DryRun = true
		require.NoError(t, f.review(dry))
		f.requireUsed("pods=1 requests.cpu=3500m")
	})
}

func TestConcurrentCreatesAreExact(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.limit("pods: 60")
		var allowed atomic.Int32
		var clients sync.WaitGroup
		for i := range 100 {
			request := f.pod(fmt.Sprintf("%c/pod-%d", 'a'+i%2, i), "1")
			// Overlapping quotas have the host ask twice.
			for range 2 {
				clients.Go(func() {
					if err := f.review(request); err == nil {
						allowed.Add(1)
					} else {
						assert.True(t, apierrors.IsForbidden(err), err)
					}
				})
			}
		}
		clients.Wait()
		require.EqualValues(t, 2*60, allowed.Load())
		f.requireUsed("pods=60")
	})
}

func TestARepeatedCreateCostsNothing(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.limit("requests.storage: 800Mi")
		claim := func() tenant.Request {
			return f.creation("persistentvolumeclaims", "a/data", "spec: {resources: {requests: {storage: 200Mi}}}")
		}
		f.create(claim())
		for range 10 {
			require.NoError(t, f.review(claim()))
			f.requireUsed("requests.storage=200Mi")
		}
		f.pass(time.Minute)
		require.Empty(t, f.journal.values)
	})
}

func TestAnUpdatePaysOnlyForGrowth(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.limit("cpu: 3")
		resize := f.create(f.pod("a/pod", "2"))
		to := func(cpu string) error {
			resize.Object.(*corev1.Pod).Spec.Containers[0].Resources.Requests[corev1.ResourceCPU] = resource.MustParse(cpu)
			return f.review(resize)
		}
		require.ErrorContains(t, to("4"), "requested: cpu=2, used: cpu=2, limited: cpu=3")
		require.NoError(t, to("3"))
		f.requireUsed("cpu=3")
		f.pass(time.Minute)
		f.requireUsed("cpu=2")
		f.limit("cpu: 0")
		require.NoError(t, to("1"), "it may shrink above the limit")
	})
}

func TestChargesSurviveARestartAndThenLapse(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.limit("pods: 2")
		slow := f.pod("a/slow", "1")
		require.NoError(t, f.review(slow))
		require.NoError(t, f.review(f.pod("a/failed", "1")))
		f.pass(10 * time.Second)
		f.restart()
		require.ErrorContains(t, f.review(f.pod("b/third", "1")), "exceeded quota")
		f.store(slow)
		f.pass(24 * time.Second)
		f.requireUsed("pods=2")
		f.pass(26 * time.Second)
		f.requireUsed("pods=1")
		require.Empty(t, f.journal.values)
	})
}

func TestAnOldChargeIsNoSignOfAStalledWatchAtAStart(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.limit("pods: 2")
		late := f.pod("a/late", "1")
		require.NoError(t, f.review(late))
		f.stop()
		f.stop = func() {}
		f.store(late)
		f.pass(time.Hour)
		f.host["pods"].listTime = time.Second
		f.restart()
		_, reported := f.Report(client.Get[*quotav1.ClusterResourceQuota](f.cache, "", "team"))
		require.False(t, reported, "there is neither a count nor a warning")
		f.pass(2 * time.Second)
		f.requireUsed("pods=1")
		require.Empty(t, f.journal.values)
	})
}

func TestAChargeThatCannotBeStoredIsGivenBack(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.limit("pods: 1")
		f.journal.failure = errors.New("disk full")
		require.ErrorContains(t, f.review(f.pod("a/pod", "1")), "disk full")
		f.requireUsed("pods=0")
	})
}

func TestNamespacesTakeTheirUsageAlong(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.limit("pods: 10")
		c := f.addNamespace("c", "other")
		for namespace, pods := range map[string]int{"a": 6, "b": 4, "c": 5} {
			for i := range pods {
				f.create(f.pod(fmt.Sprint(namespace, "/pod-", i), "1"))
			}
		}
		f.addNamespace("c", "team")
		f.requireUsed("pods=15")
		f.remove(c)
		f.addNamespace("a", "other")
		f.requireUsed("pods=4")
		require.Len(t, f.report().ByNamespace, 1)
	})
}

func TestAReviewWaitsForItsNamespace(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.limit("pods: 0")
		request, answer := f.pod("new/pod", "1"), make(chan error)
		go func() { answer <- f.review(request) }()
		f.pass(time.Second)
		f.addNamespace("new", "team")
		require.ErrorContains(t, <-answer, "exceeded quota")
	})
}

func TestAStuckPodStopsCosting(t *testing.T) {
	run(t, func(_ *testing.T, f *fixture) {
		f.limit("cpu: 2, count/pods: 9")
		deletion := f.create(f.pod("a/stuck", "2"))
		deletion.Object.SetDeletionTimestamp(&metav1.Time{Time: time.Now().Add(30 * time.Second)})
		deletion.Object.SetDeletionGracePeriodSeconds(new(int64(30)))
		f.store(deletion)
		f.pass(59 * time.Second)
		f.requireUsed("count/pods=1 cpu=2")
		f.pass(2 * time.Second)
		f.requireUsed("count/pods=1 cpu=0")
		f.store(deletion)
		f.requireUsed("count/pods=1 cpu=0")
	})
}

func TestAQuotaAtRestHasNoTicks(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		ticks := func() (ticking bool) {
			f.pass(time.Second)
			f.locked(func() { ticking = f.ticking })
			return ticking
		}
		f.limit("cpu: 2")
		require.False(t, ticks())
		creation := f.pod("a/p", "1")
		require.NoError(t, f.review(creation))
		require.True(t, ticks(), "the charge may have to lapse")
		f.store(creation)
		require.False(t, ticks())
		require.Empty(t, f.journal.values)
	})
}

func TestOneUnlistedKindStopsNoOther(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.host["secrets"].setUnlistable(true)
		f.limit("pods: 5, secrets: 5")
		for range 6 {
			f.delete(f.create(f.pod("a/pod", "1")))
		}
		f.requireUsed("pods=0")
		require.Len(t, f.report().Warnings, 1)
		require.Contains(t, f.report().Warnings[0], "the usage of secrets is unknown or out of date")
		require.ErrorContains(t, f.review(f.creation("secrets", "a/s", "{}")), "status unknown for quota: team, resources: secrets")

		f.host["secrets"].setUnlistable(false)
		f.pass(time.Minute)
		f.requireUsed("pods=0 secrets=0")
		require.Empty(t, f.report().Warnings)
	})
}

func TestAStalledWatchLosesNothingAndIsReplaced(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.limit("pods: 5")
		pods := f.host["pods"]
		pods.stalled = true
		pods.setUnlistable(true)
		for i := range 4 {
			f.delete(f.create(f.pod(fmt.Sprint("a/brief-", i), "1")))
		}
		f.create(f.pod("a/lasting", "1"))
		f.requireUsed("pods=5")
		f.pass(time.Minute)
		f.requireUsed("pods=1")
		require.Len(t, f.report().Warnings, 1)

		pods.setUnlistable(false)
		f.pass(time.Minute)
		f.requireUsed("pods=1")
		require.Empty(t, f.report().Warnings)
		require.Empty(t, f.journal.values)
	})
}

func TestAnUnservedKindBlocksNothing(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		const widgets = "widgets.example.com"
		f.limit("count/" + widgets + ": 0, example.com/gpu: 1, pods: 1")
		warnings := []string{
			"the limit example.com/gpu has no effect: nothing counts that name",
			"the limit on widgets.example.com has no effect: the server has no such namespaced resource",
		}
		require.Equal(t, warnings, f.report().Warnings)
		atCreation, err := f.Warnings(t.Context(), client.Get[*quotav1.ClusterResourceQuota](f.cache, "", "team").Spec.Quota.Hard)
		require.NoError(t, err)
		require.Equal(t, warnings, atCreation)
		f.create(f.pod("a/pod", "1"))
		require.NoError(t, f.review(f.creation(widgets, "a/w", "{}")))
		f.requireUsed("pods=1")

		f.pass(10 * time.Minute)
		f.host.serve(widgets)
		require.ErrorContains(t, f.review(f.creation(widgets, "a/w", "{}")), "exceeded quota")
	})
}

func TestOnlyNamedKindsAreWatched(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		pods, secrets := f.host["pods"], f.host["secrets"]
		f.put(f.parse(new(corev1.ResourceQuota), "a/hosts", "spec: {hard: {pods: 1, secrets: 1}}"))
		require.Zero(t, pods.lists, "no Workload can be admitted in that namespace")
		f.limit("secrets: 1")
		f.pass(90 * time.Minute)
		require.Equal(t, 2, secrets.lists, "once at first, and once for the resync")
		f.limit("pods: 1")
		require.True(t, secrets.watcher.IsStopped())
		require.Equal(t, 1, pods.lists)
		require.Zero(t, f.host["persistentvolumeclaims"].lists)
	})
}

// BenchmarkDecision is one review, with its charge encoded and then settled, under a quota that has 10,000 Pods.
func BenchmarkDecision(b *testing.B) {
	for _, namespaces := range []int{10, 1000} {
		b.Run(fmt.Sprint("namespaces=", namespaces), func(b *testing.B) {
			f := newFixture(b, func() {})
			for i := range namespaces {
				f.addNamespace(fmt.Sprint("ns", i), "team")
			}
			for i := range 10_000 {
				f.store(f.pod(fmt.Sprint("ns", i%namespaces, "/pod", i), "100m"))
			}
			f.limit("pods: 1M, requests.cpu: 1M")
			request := f.pod("ns0/new", "100m")
			require.NoError(b, f.review(request))
			key := keyOf(request.Resource, request.Object)
			for b.Loop() {
				if err := f.review(request); err != nil {
					b.Fatal(err)
				}
				f.locked(func() { f.ledger.Forget(key, request.Object.GetUID()) })
			}
			f.requireUsed("pods=10k requests.cpu=1k")
		})
	}
}
