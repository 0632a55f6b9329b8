package e2e

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	kueueclient "sigs.k8s.io/kueue/client-go/clientset/versioned/typed/kueue/v1beta2"
)

// jobOwner makes the writes that Kueue's job framework would for one Workload, each when the test says so.
type jobOwner struct {
	s    *server
	name string
}

func (s *server) workloadClient() kueueclient.WorkloadInterface {
	return kueueclient.NewForConfigOrDie(s.Config).Workloads(metav1.NamespaceDefault)
}

// settingsFlag is --config for a Configuration of Kueue's with these settings.
func (s *server) settingsFlag(settings string) string {
	return flagForConfig(s.t, "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n"+settings)
}

func (o jobOwner) get() *kueue.Workload {
	o.s.t.Helper()
	w, err := o.s.workloadClient().Get(o.s.t.Context(), o.name, metav1.GetOptions{})
	require.NoError(o.s.t, err)
	return w
}

// await returns the Workload once a condition reads "STATUS REASON", and that condition's time.
func (o jobOwner) await(condition, want string) (w *kueue.Workload, since time.Time) {
	o.s.t.Helper()
	require.EventuallyWithT(o.s.t, func(c *assert.CollectT) {
		var err error
		w, err = o.s.workloadClient().Get(o.s.t.Context(), o.name, metav1.GetOptions{})
		require.NoError(c, err)
		got := ptr.Deref(meta.FindStatusCondition(w.Status.Conditions, condition), metav1.Condition{})
		require.Equal(c, want, string(got.Status)+" "+got.Reason, "%+v", w.Status)
		since = got.LastTransitionTime.Time
	}, patience, poll, "%s of %s", condition, o.name)
	return w, since
}

func (o jobOwner) awaitEvent(reason string) {
	o.s.t.Helper()
	require.EventuallyWithT(o.s.t, func(c *assert.CollectT) {
		got, stderr, _ := o.s.Try("", "get", "events", "-o", `jsonpath={range .items[*]} {.involvedObject.name}:{.reason} {end}`)
		assert.Contains(c, got, " "+o.name+":"+reason+" ", stderr)
	}, patience, poll)
}

// awaitEventSaying is for what follows a state, since Events are written in the background.
func (s *server) awaitEventSaying(text string) {
	s.t.Helper()
	require.EventuallyWithT(s.t, func(c *assert.CollectT) {
		got, stderr, _ := s.Try("", "get", "events", "-o", "jsonpath={.items[*].message}")
		assert.Contains(c, got, text, stderr)
	}, patience, poll)
}

// applyStatus is a forced server-side apply on the version that status was given.
func (o jobOwner) applyStatus(manager string, status func(stored kueue.WorkloadStatus) kueue.WorkloadStatus) *kueue.Workload {
	o.s.t.Helper()
	var applied *kueue.Workload
	require.NoError(o.s.t, retry.RetryOnConflict(retry.DefaultRetry, func() error {
		stored := o.get()
		body, err := json.Marshal(kueue.Workload{
			TypeMeta:   metav1.TypeMeta{APIVersion: kueue.GroupVersion.String(), Kind: "Workload"},
			ObjectMeta: metav1.ObjectMeta{Name: o.name, ResourceVersion: stored.ResourceVersion},
			Status:     status(stored.Status),
		})
		require.NoError(o.s.t, err)
		applied, err = o.s.workloadClient().Patch(o.s.t.Context(), o.name, types.ApplyPatchType, body, metav1.PatchOptions{FieldManager: manager, Force: new(true)}, "status")
		return err
	}))
	return applied
}

// release sends back all that it read but the admission, with the run added to the time used.
func (o jobOwner) release() *kueue.Workload {
	o.s.t.Helper()
	return o.applyStatus("kueue-admission", func(status kueue.WorkloadStatus) kueue.WorkloadStatus {
		status.Admission = nil
		status.Conditions = slices.DeleteFunc(status.Conditions, func(c metav1.Condition) bool { return c.Type == kueue.WorkloadPodsReady })
		evicted := *meta.FindStatusCondition(status.Conditions, kueue.WorkloadEvicted)
		unset := func(condition, reason string) {
			meta.SetStatusCondition(&status.Conditions, metav1.Condition{Type: condition, Status: metav1.ConditionFalse, Reason: reason, Message: evicted.Message})
		}
		if unset(kueue.WorkloadRequeued, evicted.Reason); evicted.Reason == kueue.WorkloadEvictedByPreemption {
			meta.FindStatusCondition(status.Conditions, kueue.WorkloadRequeued).Status = metav1.ConditionTrue
		}
		unset(kueue.WorkloadQuotaReserved, "Pending")
		if meta.IsStatusConditionTrue(status.Conditions, kueue.WorkloadAdmitted) {
			ran := time.Since(meta.FindStatusCondition(status.Conditions, kueue.WorkloadAdmitted).LastTransitionTime.Time)
			status.AccumulatedPastExecutionTimeSeconds = new(ptr.Deref(status.AccumulatedPastExecutionTimeSeconds, 0) + int32(ran.Seconds()))
			unset(kueue.WorkloadAdmitted, "NoReservation")
		}
		return status
	})
}

// releaseTersely is how an owner without Kueue's libraries might release: it applies two conditions and nothing else.
func (o jobOwner) releaseTersely() *kueue.Workload {
	o.s.t.Helper()
	return o.applyStatus("kueue-admission", func(kueue.WorkloadStatus) (status kueue.WorkloadStatus) {
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{Type: kueue.WorkloadQuotaReserved, Status: metav1.ConditionFalse, Reason: "Pending"})
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{Type: kueue.WorkloadAdmitted, Status: metav1.ConditionFalse, Reason: "NoReservation"})
		return status
	})
}

func (o jobOwner) reportPodsReady() {
	o.s.t.Helper()
	o.applyStatus("kueue-job-controller", func(kueue.WorkloadStatus) (status kueue.WorkloadStatus) {
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{Type: kueue.WorkloadPodsReady, Status: metav1.ConditionTrue, Reason: kueue.WorkloadStarted})
		return status
	})
}
