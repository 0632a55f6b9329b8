package registry

import (
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

func TestEqualSpecsAreDecodedOnce(t *testing.T) {
	codec := newStorageCodec(nil, func() runtime.Object { return new(kueue.Workload) })
	decode := func(text string, into runtime.Object) *kueue.Workload {
		var want kueue.Workload
		require.NoError(t, json.Unmarshal([]byte(text), &want))
		want.Kind = ""
		got, _, err := codec.Decode([]byte(text), nil, into)
		require.NoError(t, err)
		require.Equal(t, &want, got)
		return got.(*kueue.Workload)
	}
	const first, second = `{"kind":"Workload","metadata":{"name":"a"},"spec":{"podSets":[{"count":2}]},"status":{"clusterName":"c"}}`, `{"metadata":{"name":"b"},"spec":{"podSets":[{"count":2}]}}`
	shared := &decode(first, nil).Spec.PodSets[0]
	require.Same(t, shared, &decode(second, nil).Spec.PodSets[0])
	require.NotSame(t, shared, &decode(second, new(kueue.Workload)).Spec.PodSets[0], "an update needs a copy of its own")
	decode(`{"metadata":{"name":"c"},"spec":{"podSets":[{"count":3}]}}`, nil)
	decode(`{"metadata":{"name":"d"}}`, nil)

	_, _, err := codec.Decode([]byte(`{"spec":{"podSets":1}}`), nil, nil)
	require.ErrorContains(t, err, "podSets")
}
