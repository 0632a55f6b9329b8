package registry

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/registry/rest"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

func TestOnlyTheMergeOfAnApplyGoesWithoutTheSpec(t *testing.T) {
	for name, isApply := range map[string]bool{"apply": true, "other patch": false} {
		t.Run(name, func(t *testing.T) {
			ctx, stored := t.Context(), &kueue.Workload{Spec: kueue.WorkloadSpec{PodSets: []kueue.PodSet{{Count: 3}}}}
			if isApply {
				ctx = WithApply(ctx)
			}
			merge := func(_ context.Context, _, old runtime.Object) (runtime.Object, error) {
				require.Equal(t, isApply, old.(*kueue.Workload).Spec.PodSets == nil)
				return old.DeepCopyObject(), nil
			}
			admit := func(ctx context.Context, object, old runtime.Object) (runtime.Object, error) {
				attributes := admission.NewAttributesRecord(object, old, schema.GroupVersionKind{}, "", "", schema.GroupVersionResource{}, "status", admission.Update, nil, false, nil)
				require.NoError(t, SpecRestorer{}.Admit(ctx, attributes, nil))
				require.Equal(t, stored, old)
				require.Equal(t, stored, object)
				object.(*kueue.Workload).Spec.PodSets[0].Count = 1
				return object, nil
			}
			_, err := specLeftOut{rest.DefaultUpdatedObjectInfo(nil, merge, admit)}.UpdatedObject(ctx, stored)
			require.NoError(t, err)
			require.EqualValues(t, 3, stored.Spec.PodSets[0].Count, "a mutating plugin reached the stored spec")
		})
	}
}
