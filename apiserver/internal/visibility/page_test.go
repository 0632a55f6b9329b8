package visibility

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

func TestPositions(t *testing.T) {
	// Two namespaces have a LocalQueue of the same name.
	var line []*kueue.Workload
	for _, namespace := range []string{"a", "b", "a", "b", "a"} {
		line = append(line, &kueue.Workload{ObjectMeta: metav1.ObjectMeta{Namespace: namespace}, Spec: kueue.WorkloadSpec{QueueName: "q"}})
	}
	for want, p := range map[string]page{
		"0:a0 1:b0 2:a1 3:b1 4:a2": {limit: 1000},
		"2:a1 3:b1":                {offset: 2, limit: 2},
		"1:b0 3:b1":                {limit: 1000, only: localQueue{"b", "q"}},
		"2:a1":                     {offset: 1, limit: 1, only: localQueue{"a", "q"}},
		"":                         {offset: math.MaxInt64, limit: 1000},
	} {
		items := p.of(line)
		require.NotNil(t, items, "an empty page is not null")
		var got []string
		for _, item := range items {
			got = append(got, fmt.Sprintf("%d:%s%d", item.PositionInClusterQueue, item.Namespace, item.PositionInLocalQueue))
		}
		require.Equal(t, want, strings.Join(got, " "))
	}
}
