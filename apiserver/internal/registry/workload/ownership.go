package workload

import (
	"bytes"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

const (
	// admissionManager is the field manager under which Kueue's libraries apply a Workload's status.
	admissionManager = "kueue-admission"
	// historyManager owns what must outlive a release, whatever the owner's apply leaves out.
	historyManager = "sluice"
)

// RecordOwnership returns the managed fields for a status that Sluice writes in process. The reservation
// counts as applied with force by kueue-admission: an owner releases quota by an apply under that name
// which omits the admission, and an apply removes only what its manager alone owned. Evictions, checks,
// back-off and time used belong to a manager of their own, which a Workload without them never gets.
func RecordOwnership(w, old *kueue.Workload) (entries []metav1.ManagedFieldsEntry, err error) {
	d := difference(&w.Status, &old.Status)
	reservation, history := d.reservation, d.history
	for _, entry := range old.ManagedFields {
		if entry.Subresource != "status" || entry.FieldsV1 == nil {
			entries = append(entries, entry)
			continue
		}
		fields := new(fieldpath.Set)
		if err := fields.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())); err != nil {
			return nil, err
		}
		switch fields = fields.RecursiveDifference(d.touched); {
		case entry.Manager == admissionManager && entry.Operation == metav1.ManagedFieldsOperationApply:
			reservation = reservation.Union(fields)
		case entry.Manager == historyManager && entry.Operation == metav1.ManagedFieldsOperationUpdate:
			history = history.Union(fields)
		default:
			if entries, err = appendEntry(entries, entry, fields); err != nil {
				return nil, err
			}
		}
	}
	entry := metav1.ManagedFieldsEntry{
		Manager: admissionManager, Operation: metav1.ManagedFieldsOperationApply, Subresource: "status",
		APIVersion: kueue.GroupVersion.String(), Time: new(metav1.Now().Rfc3339Copy()), FieldsType: "FieldsV1",
	}
	if entries, err = appendEntry(entries, entry, reservation); err != nil {
		return nil, err
	}
	entry.Manager, entry.Operation = historyManager, metav1.ManagedFieldsOperationUpdate
	return appendEntry(entries, entry, history)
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

// delta is what one write does to ownership.
type delta struct {
	// touched is taken from all its owners, with everything below it.
	touched *fieldpath.Set
	// reservation and history are what the two managers gain.
	reservation, history *fieldpath.Set
}

// set gives a path that was written to an owner, with the fields below it that are named.
func (d delta) set(owner *fieldpath.Set, path fieldpath.Path, fields ...string) {
	d.touched.Insert(path)
	owner.Insert(path)
	for _, name := range fields {
		owner.Insert(append(path, fieldpath.FieldNameElement(name)))
	}
}

func statusPath(name string) fieldpath.Path { return fieldpath.MakePathOrDie("status", name) }

func itemPath(list, key, value string) fieldpath.Path {
	return fieldpath.MakePathOrDie("status", list, fieldpath.KeyByFields(key, value))
}

// difference covers the fields that Sluice writes. It names the admission as a whole, which is enough
// for an apply to remove it, and keeps the stored object small.
func difference(status, old *kueue.WorkloadStatus) delta {
	d := delta{touched: fieldpath.NewSet(), reservation: fieldpath.NewSet(), history: fieldpath.NewSet()}
	for name, present := range map[string]bool{"admission": status.Admission != nil, "resourceRequests": len(status.ResourceRequests) > 0} {
		if present {
			d.set(d.reservation, statusPath(name))
		} else {
			d.touched.Insert(statusPath(name))
		}
	}
	d.conditions(status.Conditions, old.Conditions)
	d.checks(status.AdmissionChecks, old.AdmissionChecks)
	d.counters(status, old)
	d.cleared("clusterName", status.ClusterName == nil && old.ClusterName != nil)
	d.cleared("nominatedClusterNames", len(status.NominatedClusterNames) < len(old.NominatedClusterNames))
	d.cleared("unhealthyNodes", len(status.UnhealthyNodes) < len(old.UnhealthyNodes))
	return d
}

func (d delta) cleared(name string, cleared bool) {
	if cleared {
		d.touched.Insert(statusPath(name))
	}
}

func (d delta) conditions(now, old []metav1.Condition) {
	for _, condition := range now {
		if slices.Contains(old, condition) {
			continue
		}
		switch path := itemPath("conditions", "type", condition.Type); condition.Type {
		case kueue.WorkloadEvicted, kueue.WorkloadPreempted, kueue.WorkloadDeactivationTarget:
			// All its fields, or one that a later apply omits would be cut out of it.
			d.set(d.history, path, "type", "status", "reason", "message", "lastTransitionTime", "observedGeneration")
		default:
			// Owning these makes another manager's apply a conflict.
			d.set(d.reservation, path, "status", "reason", "message")
		}
	}
	for _, condition := range old {
		if meta.FindStatusCondition(now, condition.Type) == nil {
			d.touched.Insert(itemPath("conditions", "type", condition.Type))
		}
	}
}

// checks leaves a state that did not change with the controller that wrote it.
func (d delta) checks(now, old []kueue.AdmissionCheckState) {
	for _, check := range now {
		if slices.ContainsFunc(old, func(before kueue.AdmissionCheckState) bool { return equality.Semantic.DeepEqual(check, before) }) {
			continue
		}
		fields := []string{"name", "state", "message", "lastTransitionTime"}
		if check.RetryCount != nil {
			fields = append(fields, "retryCount")
		}
		if check.RequeueAfterSeconds != nil {
			fields = append(fields, "requeueAfterSeconds")
		}
		d.set(d.history, itemPath("admissionChecks", "name", string(check.Name)), fields...)
	}
	for _, check := range old {
		if !slices.ContainsFunc(now, func(after kueue.AdmissionCheckState) bool { return after.Name == check.Name }) {
			d.touched.Insert(itemPath("admissionChecks", "name", string(check.Name)))
		}
	}
}

// counters claims those that are set even if they did not change, since countEndedRun leaves its sum without an owner.
func (d delta) counters(status, old *kueue.WorkloadStatus) {
	d.cleared("accumulatedPastExecutionTimeSeconds", old.AccumulatedPastExecutionTimeSeconds != nil)
	if status.AccumulatedPastExecutionTimeSeconds != nil {
		d.set(d.history, statusPath("accumulatedPastExecutionTimeSeconds"))
	}
	d.cleared("requeueState", old.RequeueState != nil)
	if state := status.RequeueState; state != nil {
		var fields []string
		if state.Count != nil {
			fields = append(fields, "count")
		}
		if state.RequeueAt != nil {
			fields = append(fields, "requeueAt")
		}
		d.set(d.history, statusPath("requeueState"), fields...)
	}
	for _, count := range ptr.Deref(status.SchedulingStats, kueue.SchedulingStats{}).Evictions {
		key := fieldpath.KeyByFields("reason", count.Reason, "underlyingCause", string(count.UnderlyingCause))
		d.set(d.history, fieldpath.MakePathOrDie("status", "schedulingStats", "evictions", key), "reason", "underlyingCause", "count")
	}
}
