package workload

import (
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/json"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/randfill"
)

func TestDecodesAsPlainJSONDoes(t *testing.T) {
	d := newDecoder()
	for seed := range int64(100) {
		var written, want, got kueue.Workload
		randfill.NewWithSeed(seed).NilChance(0.3).NumElements(0, 2).Funcs(
			func(q *resource.Quantity, c randfill.Continue) {
				*q = *resource.NewQuantity(c.Int63n(9), resource.DecimalSI)
			},
			func(n *intstr.IntOrString, _ randfill.Continue) { *n = intstr.FromInt32(80) },
			func(f *metav1.FieldsV1, _ randfill.Continue) { f.SetRawBytes([]byte(`{"f:spec":{}}`)) },
			func(*metav1.TypeMeta, randfill.Continue) {},
		).Fill(&written)
		data, err := json.Marshal(&written)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(data, &want))
		require.NoError(t, d.decode(data, &got))
		require.Equal(t, want, got, "seed %d", seed)
	}
}

func TestEqualPodSetsTakeMemoryOnce(t *testing.T) {
	var first, second kueue.Workload
	d := newDecoder()
	require.NoError(t, d.decode([]byte(`{"spec":{"queueName":"a","podSets":[{"count":2}]}}`), &first))
	require.NoError(t, d.decode([]byte(`{"spec":{"queueName":"b","podSets":[{"count":2}]}}`), &second))
	require.Same(t, &first.Spec.PodSets[0], &second.Spec.PodSets[0])
	require.ErrorContains(t, d.decode([]byte(`{"spec":{"podSets":[{"count":"two"}]}}`), &second), "count")
}
