package jobs

import (
	"encoding/json"
	"maps"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/workload"
)

// RecordAnnotation holds an object's Record, from the write that starts it until its pods are gone after a stop.
// While it is there, the job is charged, whatever Sluice's own store says.
const RecordAnnotation = "sluice.dev/admission"

// Record is all that it takes to make a running job's Workload again, and to undo its start.
type Record struct {
	// UID binds the record to one object. On a copy it means nothing.
	UID              types.UID               `json:"uid"`
	Admission        kueue.Admission         `json:"admission"`
	AdmittedAt       metav1.Time             `json:"admittedAt"`
	EarlierSeconds   *int32                  `json:"earlierSeconds,omitempty"`
	Priority         *int32                  `json:"priority,omitempty"`
	PriorityClassRef *kueue.PriorityClassRef `json:"priorityClassRef,omitempty"`
	Originals        []Original              `json:"originals"`
}

// NewRecord returns the record of a Workload's admission, or nil if it is not admitted.
func NewRecord(w *kueue.Workload) *Record {
	if !isAdmitted(w) {
		return nil
	}
	admitted := workload.ConditionIf(w, kueue.WorkloadAdmitted, metav1.ConditionTrue)
	return &Record{
		Admission: *w.Status.Admission, AdmittedAt: admitted.LastTransitionTime.Rfc3339Copy(),
		EarlierSeconds: w.Status.AccumulatedPastExecutionTimeSeconds,
		Priority:       w.Spec.Priority, PriorityClassRef: w.Spec.PriorityClassRef, Originals: originalsOf(w.Spec.PodSets),
	}
}

// RecordOn returns the record that an object has, or nil if it has none of its own.
func RecordOn(object metav1.Object) *Record {
	text, found := object.GetAnnotations()[RecordAnnotation]
	record := new(Record)
	if !found || limits.Unmarshal([]byte(text), record) != nil || record.UID != object.GetUID() {
		return nil
	}
	return record
}

// WriteTo binds the record to an object, and annotates that with it.
func (r Record) WriteTo(object metav1.Object) {
	r.UID = object.GetUID()
	text, err := json.Marshal(r)
	if err != nil {
		panic(err) // No value of these types fails to encode.
	}
	annotate(object, RecordAnnotation, string(text))
}

// isFor reports whether the Workload is admitted where the record says.
func (r *Record) isFor(w *kueue.Workload) bool {
	return isAdmitted(w) && equality.Semantic.DeepEqual(&r.Admission, w.Status.Admission)
}

// annotate removes the annotation if the value is empty. It leaves the object's earlier map as it is.
func annotate(object metav1.Object, key, value string) {
	annotations := map[string]string{}
	maps.Copy(annotations, object.GetAnnotations())
	if annotations[key] = value; value == "" {
		delete(annotations, key)
	}
	object.SetAnnotations(annotations)
}

// stampOf is the object's place in line. Only an object that is queued itself has one.
func stampOf(object metav1.Object) string {
	return object.GetAnnotations()[workload.QueuedAtAnnotation]
}
