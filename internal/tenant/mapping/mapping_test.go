package mapping

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

type pair struct{ quota, namespace string }

// pairs fails on news that it has heard already.
type pairs struct {
	sets.Set[pair]
	t *testing.T
}

func (p pairs) AddMapping(quota, namespace string) {
	require.False(p.t, p.Has(pair{quota, namespace}))
	p.Insert(pair{quota, namespace})
}

func (p pairs) RemoveMapping(quota, namespace string) {
	require.True(p.t, p.Has(pair{quota, namespace}))
	p.Delete(pair{quota, namespace})
}

func TestListenersHearOfEachPairOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	m, teamOfQuota, teamOfNamespace := New(), map[string]string{}, map[string]string{}
	var listeners []pairs
	for step := range 1000 {
		if step%500 == 0 {
			listeners = append(listeners, pairs{sets.New[pair](), t})
			m.Listen(listeners[len(listeners)-1])
		}
		name, team := fmt.Sprint(random.IntN(5)), fmt.Sprint(random.IntN(2))
		switch random.IntN(6) {
		case 0:
			delete(teamOfQuota, name)
			m.DeleteQuota(name)
		case 1:
			delete(teamOfNamespace, name)
			m.DeleteNamespace(name)
		case 2, 3:
			teamOfQuota[name] = team
			m.SetQuota(name, func(namespace metav1.Object) bool { return namespace.GetLabels()["team"] == team })
		default:
			teamOfNamespace[name] = team
			m.SetNamespace(&metav1.ObjectMeta{Name: name, Labels: map[string]string{"team": team}})
		}
		want := sets.New[pair]()
		for quota, team := range teamOfQuota {
			for namespace, other := range teamOfNamespace {
				if team == other {
					want.Insert(pair{quota, namespace})
				}
			}
		}
		for _, listener := range listeners {
			require.Equal(t, want, listener.Set, "step %d", step)
		}
	}
}
