package decision_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/scheduler/plugin"
)

// unchanging are the fields whose values are replaced, and never changed in place. Everything else that a State can
// reach, a fork must have a copy of: see copier, nodefit's forker and ledger's copier.
var unchanging = sets.New(
	"State.settings", "State.namespaces[]", "State.limitRanges[][]", "entry.demand", "entry.reason", "entry.setAside", "entry.lodging", "crowd.reason",
	"reservation.usage", "account.borrowingLimit", "account.lendingLimit", "clusterQueue.selector", "veto.Verdict", "hunt.short",
	"nodeJudge.nominations[]", "borrowed.plugin", "loan.live",

	"Plugin.Reads", "Cluster.pods[]", "Node.pods[]", "Node.csi", "hold.set", "hold.needs", "hold.reads", "source.resolution",
	"Refusal.Reasons", "Refusal.Err", "Refusal.podSets", "Refusal.reads", "Refusal.victims",

	"account.Limits", "account.names", "account.lastOccupied", "share.missingOf[]", "space.reservations[]", "space.claimants[][]",
)

// reach notes the memory that a value leads to, under the field that leads there. API objects never change.
func reach(v reflect.Value, field string, found map[unsafe.Pointer]string) {
	isNew := func() bool {
		if _, seen := found[v.UnsafePointer()]; seen || v.IsNil() {
			return false
		}
		found[v.UnsafePointer()] = field
		return true
	}
	isOurs := func(t reflect.Type) bool {
		return t.Kind() != reflect.Struct || strings.HasPrefix(t.PkgPath(), "sluice.dev/")
	}
	if unchanging.Has(field) {
		return
	}
	switch v.Kind() {
	case reflect.Interface:
		reach(v.Elem(), field, found)
	case reflect.Pointer:
		if isOurs(v.Type().Elem()) && isNew() {
			reach(v.Elem(), field, found)
		}
	case reflect.Struct:
		for i := 0; i < v.NumField() && isOurs(v.Type()); i++ {
			reach(v.Field(i), v.Type().Name()+"."+v.Type().Field(i).Name, found)
		}
	case reflect.Slice:
		if v.Cap() > 0 && isNew() {
			for i := range v.Len() {
				reach(v.Index(i), field+"[]", found)
			}
		}
	case reflect.Map:
		if isNew() {
			for key, value := range v.Seq2() {
				reach(key, field+"{}", found)
				reach(value, field+"[]", found)
			}
		}
	}
}

func (w *world) checkForkSharesNothing(t testing.TB) {
	original, forked, shared := map[unsafe.Pointer]string{}, map[unsafe.Pointer]string{}, sets.New[string]()
	reach(reflect.ValueOf(w.fork()), "", forked)
	reach(reflect.ValueOf(w.state), "", original)
	for address, field := range forked {
		if _, isShared := original[address]; isShared {
			shared.Insert(field)
		}
	}
	require.Empty(t, sets.List(shared), "a fork shares these with its State")
}

// TestScenarios checks the same after each block.
func TestForkSharesNothingThatChanges(t *testing.T) {
	for seed := range uint64(25) {
		r := newReality(t, seed)
		r.putQueue(0)
		r.deliver(len(r.undelivered))
		r.checkForkSharesNothing(t)
	}
}

// backlog is one queue in which 100 Workloads run and the others wait, each for ten minutes.
func backlog(b *testing.B, waiting int) (s *scenario, last *kueue.Workload) {
	s = &scenario{TB: b, world: newWorld(config.Default())}
	s.change([]string{"flavor", "f"}, "")
	s.change([]string{"queue", "q", "f:cpu=100"}, "")
	spec := s.parseWorkload("q", []string{"1xcpu=1"}, "")
	spec.MaximumExecutionTimeSeconds = new(int32(600))
	for i := range 100 + waiting {
		last = &kueue.Workload{Spec: spec}
		last.Namespace, last.Name = namespace, fmt.Sprint("w", i)
		s.put(last)
	}
	s.obliging = true
	s.settle()
	return s, last
}

// BenchmarkFork is all that the loop does for a question.
func BenchmarkFork(b *testing.B) {
	for _, waiting := range []int{1000, 10_000} {
		b.Run(fmt.Sprint("waiting=", waiting), func(b *testing.B) {
			s, _ := backlog(b, waiting)
			for b.Loop() {
				s.fork()
			}
		})
	}
	b.Run("nodes=5000", func(b *testing.B) {
		s := busyCluster(b, 5000, "")
		for b.Loop() {
			s.fork()
		}
	})
}

// BenchmarkExplain asks about the last in line, so that the estimate plays all the others through.
func BenchmarkExplain(b *testing.B) {
	for _, waiting := range []int{1000, 10_000} {
		b.Run(fmt.Sprint("waiting=", waiting), func(b *testing.B) {
			s, last := backlog(b, waiting)
			for b.Loop() {
				require.NotNil(b, s.fork().Explain(s.inquiry(), last).Estimate.Start)
			}
		})
	}
}

// A plugin from outside is asked on the owner's goroutine, sees the fork there, and reserves nothing.
func TestForkBorrowsPlugins(t *testing.T) {
	s := &scenario{TB: t, world: newWorld(config.Default())}
	for _, change := range []string{"flavor f", "queue q f:cpu=9", "allow default 2"} {
		s.change(strings.Fields(change), "")
	}
	s.settle()
	s.change(strings.Fields("submit first q 2xcpu=1"), "")
	s.change(strings.Fields("submit second q 1xcpu=1"), "")
	onOwner := 0
	status := s.state.Fork(func(call func()) {
		before := len(s.allowance.asked)
		call()
		onOwner += len(s.allowance.asked) - before
	}).Try(s.inquiry(), []plugin.Object{s.undelivered[0].Object, s.undelivered[1].Object})

	require.Equal(t, "It is admitted by ClusterQueue q.", status.Submissions[0].Outlook.Message)
	require.Equal(t, "allowance of default: 1 more needed (flavor f).", status.Submissions[1].Outlook.Message)
	require.Len(t, s.allowance.asked, onOwner)
	require.NotContains(t, s.allowance.takeAsked(), "+")
	for w := range plugin.List[*kueue.Workload](s.allowance.View, "") {
		t.Errorf("the plugin still sees %s", w.Name)
	}
}
