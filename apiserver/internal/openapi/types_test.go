package openapi

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/managedfields"
	kueuev1beta1 "sigs.k8s.io/kueue/apis/kueue/v1beta1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/randfill"
	"sigs.k8s.io/structured-merge-diff/v6/typed"

	"sluice.dev/sluice/apiserver/internal/crd"
)

func newTypes(t *testing.T) (*plainTypes, *runtime.Scheme, map[string]*crd.Definition) {
	scheme := runtime.NewScheme()
	require.NoError(t, kueue.AddToScheme(scheme))
	require.NoError(t, kueuev1beta1.AddToScheme(scheme))
	definitions, err := crd.Kueue()
	require.NoError(t, err)
	specs, err := New(scheme, definitions)
	require.NoError(t, err)
	return specs.Types.(*plainTypes), scheme, definitions
}

func compare(types managedfields.TypeConverter, old, now runtime.Object) (string, error) {
	before, oldErr := types.ObjectToTyped(old, typed.AllowDuplicates)
	after, err := types.ObjectToTyped(now, typed.AllowDuplicates)
	if err = errors.Join(oldErr, err); err != nil {
		return "", err
	}
	comparison, err := before.Compare(after)
	return fmt.Sprint(comparison), err
}

// Each writer comes to own what a comparison finds, so equal comparisons give equal managed fields.
func TestPlainTypesCompareAsTheStockOnes(t *testing.T) {
	plain, scheme, definitions := newTypes(t)
	compared := 0
	for name := range definitions {
		kind := kueue.GroupVersion.WithKind(name)
		random := func(seed int64) runtime.Object {
			object, err := scheme.New(kind)
			require.NoError(t, err)
			randfill.NewWithSeed(seed).NilChance(0.3).NumElements(1, 2).Funcs(
				func(s *string, c randfill.Continue) { *s = []string{"a", "b"}[c.Intn(2)] },
				func(q *resource.Quantity, c randfill.Continue) {
					*q = *resource.NewQuantity(c.Int63n(3), resource.DecimalSI)
				},
				func(n *intstr.IntOrString, _ randfill.Continue) { *n = intstr.FromInt32(80) },
				func(*[]metav1.ManagedFieldsEntry, randfill.Continue) {},
			).Fill(object)
			object.GetObjectKind().SetGroupVersionKind(kind)
			return object
		}
		for seed := range int64(20) {
			old, now := random(seed), random(seed+100)
			want, refusal := compare(plain.TypeConverter, old, now)
			got, err := compare(plain, old, now)
			require.Equal(t, refusal == nil, err == nil, "%s, seed %d: %v", name, seed, errors.Join(refusal, err))
			require.Equal(t, want, got, "%s, seed %d", name, seed)
			if err == nil {
				compared++
			}
		}
	}
	require.Greater(t, compared, 10*len(definitions), "most pairs must be comparable")
}

func TestAppliedDocumentsAreHeldToTheSchema(t *testing.T) {
	plain, _, _ := newTypes(t)
	applied := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"queue": "a"}}}
	applied.SetGroupVersionKind(kueue.GroupVersion.WithKind("Workload"))
	_, err := plain.ObjectToTyped(applied)
	require.ErrorContains(t, err, ".spec.queue: field not declared in schema")
}
