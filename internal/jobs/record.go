package jobs

import (
	"encoding/json"
	"maps"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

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
	admitted := workload.ConditionIf(w, kueue.WorkloadAdmitted, metav1.ConditionTrue)
	if admitted == nil || w.Status.Admission == nil {
		return nil
	}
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
	if !found || json.Unmarshal([]byte(text), record) != nil || record.UID != object.GetUID() {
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

// describes reports whether the Workload is in the run that the record is of.
func (r *Record) describes(w *kueue.Workload) bool {
	current := NewRecord(w)
	return current != nil && current.AdmittedAt.Equal(&r.AdmittedAt) && current.Admission.ClusterQueue == r.Admission.ClusterQueue &&
		// An adopted Workload lacks the pod sets that had no pod left.
		containsAll(r.Admission.PodSetAssignments, current.Admission.PodSetAssignments)
}

func containsAll(all, some []kueue.PodSetAssignment) bool {
	found := 0
	for i := range all {
		for j := range some {
			if all[i].Name == some[j].Name && maps.Equal(all[i].Flavors, some[j].Flavors) && equality.Semantic.DeepEqual(all[i].Count, some[j].Count) {
				found++
			}
		}
	}
	return found == len(some)
}

// annotate removes the annotation if the value is empty. It leaves the object's earlier map as it is.
func annotate(object metav1.Object, key, value string) {
	annotations := map[string]string{key: value}
	maps.Copy(annotations, object.GetAnnotations())
	if annotations[key] = value; value == "" {
		delete(annotations, key)
	}
	object.SetAnnotations(annotations)
}
