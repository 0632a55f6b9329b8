package probe

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// Submit creates a job's Workload.
func (c *Client) Submit(ctx context.Context, job Job) error {
	_, err := c.call(ctx, http.MethodPost, c.pathOf("Workload"), runtime.ContentTypeJSON, job.workload())
	return err
}

// Finish reports the end of a Workload, as its owner would.
func (c *Client) Finish(ctx context.Context, name string) error {
	patch := fmt.Sprintf(`{"apiVersion":%q,"kind":"Workload","metadata":{"name":%q},"status":{"conditions":[`+
		`{"type":"Finished","status":"True","reason":"Succeeded","message":"Set by the probe","lastTransitionTime":%q}]}}`,
		apiVersion, name, time.Now().UTC().Format(time.RFC3339))
	path := c.pathOf("Workload") + "/" + name + "/status?fieldManager=probe&force=true"
	_, err := c.call(ctx, http.MethodPatch, path, string(types.ApplyYAMLPatchType), []byte(patch))
	return err
}

// Release gives an evicted Workload's quota back, as its owner would once the pods have stopped. It does nothing
// to one that is not evicted, or that changes meanwhile: call it for each version that a watch shows as evicted.
func (c *Client) Release(ctx context.Context, name string) error {
	path := c.pathOf("Workload") + "/" + name
	body, err := c.call(ctx, http.MethodGet, path, "", nil)
	if err != nil {
		return err
	}
	var w kueue.Workload
	if err := json.Unmarshal(body, &w); err != nil {
		return err
	}
	evicted := meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadEvicted)
	if w.Status.Admission == nil || evicted == nil || evicted.Status != metav1.ConditionTrue {
		return nil
	}
	// After any other eviction, it is for the server to say when the Workload may wait again.
	requeued := metav1.ConditionFalse
	if evicted.Reason == kueue.WorkloadEvictedByPreemption {
		requeued = metav1.ConditionTrue
	}
	w.Status.Admission = nil
	for _, condition := range []metav1.Condition{
		{Type: kueue.WorkloadQuotaReserved, Status: metav1.ConditionFalse, Reason: "Pending"},
		{Type: kueue.WorkloadAdmitted, Status: metav1.ConditionFalse, Reason: "NoReservation"},
		{Type: kueue.WorkloadRequeued, Status: requeued, Reason: evicted.Reason},
	} {
		condition.Message = "Set by the probe"
		meta.SetStatusCondition(&w.Status.Conditions, condition)
	}
	if body, err = json.Marshal(&w); err != nil {
		return err
	}
	_, err = c.call(ctx, http.MethodPut, path+"/status", runtime.ContentTypeJSON, body)
	if refusal, ok := errors.AsType[*StatusError](err); ok && refusal.Code == http.StatusConflict {
		return nil
	}
	return err
}
