package v1alpha1

import (
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/apitesting/fuzzer"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/randfill"
)

func TestCopiesAreEqualAndShareNothing(t *testing.T) {
	filled := func(object runtime.Object) runtime.Object {
		raw := func(r *runtime.RawExtension, c randfill.Continue) { c.Fill(&r.Raw) }
		randfill.NewWithSeed(1).NilChance(0).NumElements(1, 2).Funcs(raw).Fill(object)
		return object
	}
	for _, newObject := range []func() runtime.Object{
		func() runtime.Object { return new(Explanation) },
		func() runtime.Object { return new(Trial) },
		func() runtime.Object { return new(DeliveryList) },
		func() runtime.Object { return new(MemberClusterList) },
		func() runtime.Object { return new(PlacementList) },
		func() runtime.Object { return new(PlacementPolicyList) },
	} {
		original := filled(newObject())
		clone := original.DeepCopyObject()
		require.Equal(t, original, clone)
		fuzzer.ValueFuzz(clone)
		require.Equal(t, filled(newObject()), original)
	}
}
