package workload

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

func TestANewCheckStateGetsItsTime(t *testing.T) {
	checked := func(state kueue.CheckState, second int64) *kueue.Workload {
		return &kueue.Workload{Status: kueue.WorkloadStatus{AdmissionChecks: []kueue.AdmissionCheckState{{Name: "c", State: state, LastTransitionTime: metav1.Unix(second, 0)}}}}
	}
	for want, w := range map[int64]*kueue.Workload{
		30: checked(kueue.CheckStateRetry, 10), 20: checked(kueue.CheckStateRetry, 20), 10: checked(kueue.CheckStatePending, 10),
	} {
		stampChecks(w, checked(kueue.CheckStatePending, 10), time.Unix(30, 0))
		require.Equal(t, want, w.Status.AdmissionChecks[0].LastTransitionTime.Unix())
	}
}
