package document

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	kueuev1beta1 "sigs.k8s.io/kueue/apis/kueue/v1beta1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/randfill"
)

func TestAgreesWithKubernetes(t *testing.T) {
	scheme := runtime.NewScheme()
	require.NoError(t, kueue.AddToScheme(scheme))
	require.NoError(t, kueuev1beta1.AddToScheme(scheme))
	var converter Converter
	for kind, goType := range scheme.AllKnownTypes() {
		if _, isObject := reflect.TypeAssert[metav1.Object](reflect.New(goType)); !isObject {
			continue
		}
		for seed := range int64(40) {
			object := reflect.New(goType).Interface()
			randfill.NewWithSeed(seed).NilChance(0.3).NumElements(0, 2).Funcs(
				func(q *resource.Quantity, c randfill.Continue) {
					*q = *resource.NewMilliQuantity(c.Int63n(5000), resource.DecimalSI)
				},
				func(n *intstr.IntOrString, c randfill.Continue) { *n = intstr.Parse([]string{"80", "http"}[c.Intn(2)]) },
				func(f *metav1.FieldsV1, _ randfill.Continue) { f.SetRawBytes([]byte(`{"f:spec":{}}`)) },
			).Fill(object)
			want, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
			require.NoError(t, err)
			got, err := converter.Convert(object)
			require.NoError(t, err)
			require.Equal(t, want, got, "%s, seed %d", kind, seed)
		}
	}
}
