package sweep

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/host"
)

func TestOnlyADeletedNamespaceLeavesLeftovers(t *testing.T) {
	namespace := func(uid types.UID, created int64) *corev1.Namespace {
		return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{UID: uid, CreationTimestamp: metav1.Unix(created, 0)}}
	}
	stamped := &kueue.Workload{ObjectMeta: metav1.ObjectMeta{
		CreationTimestamp: metav1.Unix(100, 0), Annotations: map[string]string{host.NamespaceUIDAnnotation: "first"},
	}}
	require.True(t, isLeftover(stamped, nil))
	require.True(t, isLeftover(stamped, namespace("second", 200)))
	require.False(t, isLeftover(stamped, namespace("first", 200)), "the clocks differ")
	require.False(t, isLeftover(stamped, namespace("second", 50)), "the stamp was stale")
	require.False(t, isLeftover(new(kueue.Workload), nil), "it was made standalone")
	require.False(t, isLeftover(new(kueue.Workload), namespace("second", 200)), "it was made standalone")
}
