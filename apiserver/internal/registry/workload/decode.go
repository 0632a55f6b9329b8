package workload

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apiserver/internal/memo"
)

// decoder shares the large parts of stored Workloads. Most writes leave them as they were, and the jobs of one batch
// have equal ones, which then take memory once.
type decoder struct {
	managedFields *memo.Memo[[]metav1.ManagedFieldsEntry]
	podSets       *memo.Memo[[]kueue.PodSet]
	requests      *memo.Memo[[]kueue.PodSetRequest]
	admissions    *memo.Memo[*kueue.Admission]
}

func newDecoder() decoder {
	return decoder{
		managedFields: memo.OfJSON[[]metav1.ManagedFieldsEntry](), podSets: memo.OfJSON[[]kueue.PodSet](),
		requests: memo.OfJSON[[]kueue.PodSetRequest](), admissions: memo.OfJSON[*kueue.Admission](),
	}
}

// storedWorkload hides those parts of the embedded structs behind fields of the same names.
type storedWorkload struct {
	Metadata struct {
		*metav1.ObjectMeta
		ManagedFields memo.Field[[]metav1.ManagedFieldsEntry] `json:"managedFields"`
	} `json:"metadata"`
	Spec struct {
		*kueue.WorkloadSpec
		PodSets memo.Field[[]kueue.PodSet] `json:"podSets"`
	} `json:"spec"`
	Status struct {
		*kueue.WorkloadStatus
		Requests  memo.Field[[]kueue.PodSetRequest] `json:"resourceRequests"`
		Admission memo.Field[*kueue.Admission]      `json:"admission"`
	} `json:"status"`
}

func (d decoder) decode(data []byte, w *kueue.Workload) error {
	var stored storedWorkload
	stored.Metadata.ObjectMeta, stored.Spec.WorkloadSpec, stored.Status.WorkloadStatus = &w.ObjectMeta, &w.Spec, &w.Status
	stored.Metadata.ManagedFields = d.managedFields.Into(&w.ManagedFields)
	stored.Spec.PodSets = d.podSets.Into(&w.Spec.PodSets)
	stored.Status.Requests = d.requests.Into(&w.Status.ResourceRequests)
	stored.Status.Admission = d.admissions.Into(&w.Status.Admission)
	return json.Unmarshal(data, &stored)
}
