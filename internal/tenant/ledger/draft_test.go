package ledger

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"sluice.dev/sluice/internal/tenant/evaluator"
	"sluice.dev/sluice/internal/workload"
)

func TestDraftEndsAWorkloadWithItsPodsAndLeavesTheLedgerAlone(t *testing.T) {
	count := func(n string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourcePods: resource.MustParse(n)}
	}
	demand := func(n string) evaluator.Demand {
		return evaluator.Demand{{Resource: evaluator.Pods(), Cost: evaluator.Cost{Usage: count(n)}}}
	}
	observed := func(name string, gang workload.Gang) Object {
		return Object{Key: Key{Resource: evaluator.Pods(), Namespace: "a", Name: name}, UID: "uid", Cost: &evaluator.Cost{Usage: count("1"), Gang: gang}}
	}
	l, quota := New(), Quota{Namespace: "a", Name: "q"}
	running, next := Workload{Namespace: "a", UID: "running", Gangs: []workload.Gang{"gang"}}, Workload{Namespace: "a", UID: "next"}
	l.SetQuota(quota, Limits{Hard: count("4")})
	l.Join(quota, "a")
	l.Count(evaluator.Pods(), []Object{observed("member", "gang"), observed("stranger", "")})
	l.Reserve(running, demand("3"))
	l.SetHostUsed(quota, count("2"))
	l.TakeNews()

	draft := l.Draft()
	require.NotEmpty(t, draft.Obstacles(next, demand("1"), nil))
	draft.End(running)
	require.Equal(t, []Quota{quota}, draft.TakeEased())
	require.Empty(t, draft.Obstacles(next, demand("3"), nil))
	require.NotEmpty(t, draft.Obstacles(next, demand("4"), nil), "the stranger stays")
	draft.EndAll()
	require.Empty(t, draft.Obstacles(next, demand("4"), nil))
	draft.Reserve(next, demand("4"))

	require.Empty(t, l.TakeNews())
	require.Equal(t, "pods=4", format(l.Usage(quota).Total, []corev1.ResourceName{corev1.ResourcePods}))
	require.Empty(t, l.Obstacles(next, demand("3"), []Workload{running}))
}
