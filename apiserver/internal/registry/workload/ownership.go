package workload

import (
	"bytes"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// admissionManager is the field manager under which Kueue's libraries apply a Workload's status.
const admissionManager = "kueue-admission"

// RecordOwnership returns the managed fields for a status that Sluice writes in process, as if
// kueue-admission had applied the change with force. An owner releases quota by an apply under that
// name which omits the admission, and an apply removes only what its manager owned.
func RecordOwnership(w, old *kueue.Workload) ([]metav1.ManagedFieldsEntry, error) {
	changed, removed := difference(&w.Status, &old.Status)
	owned := changed
	var entries []metav1.ManagedFieldsEntry
	for _, entry := range old.ManagedFields {
		if entry.Subresource != "status" || entry.FieldsV1 == nil {
			entries = append(entries, entry)
			continue
		}
		fields := new(fieldpath.Set)
		if err := fields.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())); err != nil {
			return nil, err
		}
		fields = fields.RecursiveDifference(removed).RecursiveDifference(changed)
		if entry.Manager == admissionManager && entry.Operation == metav1.ManagedFieldsOperationApply {
			owned = owned.Union(fields)
			continue
		}
		var err error
		if entries, err = appendEntry(entries, entry, fields); err != nil {
			return nil, err
		}
	}
	return appendEntry(entries, metav1.ManagedFieldsEntry{
		Manager: admissionManager, Operation: metav1.ManagedFieldsOperationApply, Subresource: "status",
		APIVersion: kueue.GroupVersion.String(), Time: new(metav1.Now().Rfc3339Copy()), FieldsType: "FieldsV1",
	}, owned)
}

func appendEntry(entries []metav1.ManagedFieldsEntry, entry metav1.ManagedFieldsEntry, fields *fieldpath.Set) ([]metav1.ManagedFieldsEntry, error) {
	if fields.Empty() {
		return entries, nil
	}
	encoded, err := fields.ToJSON()
	entry.FieldsV1 = new(metav1.FieldsV1)
	entry.FieldsV1.SetRawBytes(encoded)
	return append(entries, entry), err
}

// difference covers the fields that Sluice writes. It names the admission as a whole, which is enough
// for an apply to remove it, and keeps the stored object small.
func difference(status, old *kueue.WorkloadStatus) (changed, removed *fieldpath.Set) {
	changed, removed = fieldpath.NewSet(), fieldpath.NewSet()
	for name, present := range map[string]bool{"admission": status.Admission != nil, "resourceRequests": len(status.ResourceRequests) > 0} {
		if present {
			changed.Insert(fieldpath.MakePathOrDie("status", name))
		} else {
			removed.Insert(fieldpath.MakePathOrDie("status", name))
		}
	}
	for _, condition := range status.Conditions {
		if slices.Contains(old.Conditions, condition) {
			continue
		}
		path := fieldpath.MakePathOrDie("status", "conditions", fieldpath.KeyByFields("type", condition.Type))
		changed.Insert(path)
		// Owning these makes another manager's apply a conflict.
		for _, name := range []string{"status", "reason", "message"} {
			changed.Insert(append(path, fieldpath.FieldNameElement(name)))
		}
	}
	return changed, removed
}
