package workload

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

func TestFaultsInAmountsComeInTheOrderOfTheirNames(t *testing.T) {
	const names = "abcdefghijklmnop"
	each := func(quantity string) corev1.ResourceList {
		amounts := corev1.ResourceList{}
		for _, name := range names {
			amounts[corev1.ResourceName(name)] = resource.MustParse(quantity)
		}
		return amounts
	}
	path := field.NewPath("x")
	for list, errs := range map[string]field.ErrorList{
		"x.requests":      validateCost(&corev1.ResourceRequirements{Requests: each("-1")}, path),
		"x.limits":        validateCost(&corev1.ResourceRequirements{Limits: each("-1")}, path),
		"x.overhead":      validatePod(&corev1.PodSpec{Overhead: each("-1")}, path),
		"x.resourceUsage": validateAssignment(&kueue.PodSetAssignment{Count: new(int32(2)), ResourceUsage: each("3")}, path),
	} {
		require.Len(t, errs, len(names), list)
		for i, name := range names {
			require.Equal(t, list+"["+string(name)+"]", errs[i].Field)
		}
	}
}
