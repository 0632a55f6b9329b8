package workload

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/apiserver/pkg/endpoints/request"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/workload"
)

func queuedAt(at string, created time.Time) *kueue.Workload {
	return &kueue.Workload{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(created), Annotations: map[string]string{workload.QueuedAtAnnotation: at}}}
}

func TestArrivalsIncreaseWhateverTheClockDoes(t *testing.T) {
	noon := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	now := noon.Add(-time.Hour)
	arrivals := NewArrivals(nil, func() time.Time { return now })
	arrivals.Observe(queuedAt("2026-01-01T12:00:00.5Z", noon))
	arrivals.Observe(queuedAt("2099-01-01T00:00:00Z", noon))
	stamp := func() string {
		w := new(kueue.Workload)
		arrivals.stamp(w, nil)
		return w.Annotations[workload.QueuedAtAnnotation]
	}
	require.Equal(t, "2026-01-01T12:00:00.500000001Z", stamp())
	now = noon.Add(time.Second)
	require.Equal(t, "2026-01-01T12:00:01.000000000Z", stamp())
	require.Equal(t, "2026-01-01T12:00:01.000000001Z", stamp())
}

func TestOnlyAdministratorsChooseTheirPlace(t *testing.T) {
	arrivals, early := NewArrivals(authorizerfactory.NewPrivilegedGroups(user.SystemPrivilegedGroup), time.Now), queuedAt("2001-01-01T00:00:00Z", time.Time{})
	member := request.WithUser(t.Context(), &user.DefaultInfo{Name: "member"})
	admin := request.WithUser(t.Context(), &user.DefaultInfo{Name: "admin", Groups: []string{user.SystemPrivilegedGroup}})
	require.NoError(t, arrivals.allow(member, new(kueue.Workload)))
	require.True(t, apierrors.IsForbidden(arrivals.allow(member, early)))
	require.NoError(t, arrivals.allow(admin, early))
	require.Empty(t, validateArrival(early, nil))
	require.Len(t, validateArrival(queuedAt("yesterday", time.Time{}), nil), 1)
}
