package v1

import (
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/apitesting/fuzzer"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/randfill"
)

func TestCopiesAreEqualAndShareNothing(t *testing.T) {
	filled := func(list runtime.Object) runtime.Object {
		randfill.NewWithSeed(1).NilChance(0).NumElements(1, 2).Fill(list)
		return list
	}
	for _, newList := range []func() runtime.Object{
		func() runtime.Object { return new(ClusterResourceQuotaList) },
		func() runtime.Object { return new(AppliedClusterResourceQuotaList) },
	} {
		original := filled(newList())
		clone := original.DeepCopyObject()
		require.Equal(t, original, clone)
		fuzzer.ValueFuzz(clone)
		require.Equal(t, filled(newList()), original)
	}
}
