package apis_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/apitesting/fuzzer"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/randfill"

	quotav1 "sluice.dev/sluice/apis/quota/v1"
	"sluice.dev/sluice/apis/v1alpha1"
)

func TestCopiesAreEqualAndShareNothing(t *testing.T) {
	filled := func(example runtime.Object) runtime.Object {
		object := example.DeepCopyObject()
		raw := func(r *runtime.RawExtension, c randfill.Continue) { c.Fill(&r.Raw) }
		randfill.NewWithSeed(1).NilChance(0).NumElements(1, 2).Funcs(raw).Fill(object)
		return object
	}
	for _, example := range []runtime.Object{
		new(v1alpha1.Explanation), new(v1alpha1.Trial), new(v1alpha1.DeliveryList), new(v1alpha1.MemberClusterList), new(v1alpha1.NodeGroupList),
		new(v1alpha1.PlacementList), new(v1alpha1.PlacementPolicyList), new(quotav1.ClusterResourceQuotaList), new(quotav1.AppliedClusterResourceQuotaList),
	} {
		original := filled(example)
		clone := original.DeepCopyObject()
		require.Equal(t, original, clone)
		fuzzer.ValueFuzz(clone)
		require.Equal(t, filled(example), original)
	}
}
