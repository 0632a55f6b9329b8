package workload

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apiserver/internal/registry/fieldrules"
	"sluice.dev/sluice/internal/amount"
	"sluice.dev/sluice/internal/workload"
)

func validateStatus(w *kueue.Workload) field.ErrorList {
	status, path := &w.Status, field.NewPath("status")
	errs := metav1validation.ValidateConditions(status.Conditions, path.Child("conditions"))
	if status.Admission != nil {
		for i := range status.Admission.PodSetAssignments {
			errs = append(errs, validateAssignment(&status.Admission.PodSetAssignments[i], path.Child("admission", "podSetAssignments").Index(i))...)
		}
	}
	for i, check := range status.AdmissionChecks {
		for j, update := range check.PodSetUpdates {
			path := path.Child("admissionChecks").Index(i).Child("podSetUpdates").Index(j)
			errs = slices.Concat(errs,
				fieldrules.Tolerations(update.Tolerations, path.Child("tolerations")),
				apivalidation.ValidateAnnotations(update.Annotations, path.Child("annotations")),
				metav1validation.ValidateLabels(update.Labels, path.Child("labels")),
				metav1validation.ValidateLabels(update.NodeSelector, path.Child("nodeSelector")))
		}
	}
	if status.ClusterName != nil && len(status.NominatedClusterNames) > 0 {
		errs = append(errs, field.Forbidden(path.Child("nominatedClusterNames"), "must be empty once clusterName is set"))
	}
	return errs
}

func validateAssignment(assignment *kueue.PodSetAssignment, path *field.Path) field.ErrorList {
	errs := notNegative(assignment.ResourceUsage, path.Child("resourceUsage"))
	count := int64(ptr.Deref(assignment.Count, 0))
	for name, usage := range assignment.ResourceUsage {
		if units, _ := amount.Units(name, usage); count > 0 && units%count != 0 {
			errs = append(errs, field.Invalid(path.Child("resourceUsage").Key(string(name)), usage.String(), fmt.Sprintf("must be a multiple of the count, %d", count)))
		}
	}
	errs = inOrder(errs)
	if assignment.TopologyAssignment != nil {
		errs = append(errs, validateTopology(assignment.TopologyAssignment, path.Child("topologyAssignment"))...)
	}
	return errs
}

// validateTopology protects the conversion to v1beta1, which indexes these lists by each other.
func validateTopology(topology *kueue.TopologyAssignment, path *field.Path) (errs field.ErrorList) {
	const oneOrEach = "must have either universal, or individual with one entry for each domain"
	for i, slice := range topology.Slices {
		path, domains := path.Child("slices").Index(i), int(slice.DomainCount)
		if counts := slice.PodCounts; (counts.Universal == nil) == (counts.Individual == nil) || counts.Universal == nil && len(counts.Individual) != domains {
			errs = append(errs, field.Invalid(path.Child("podCounts"), field.OmitValueType{}, oneOrEach))
		}
		if len(slice.ValuesPerLevel) != len(topology.Levels) {
			errs = append(errs, field.Invalid(path.Child("valuesPerLevel"), len(slice.ValuesPerLevel), "must have one entry for each level"))
		}
		for j, values := range slice.ValuesPerLevel {
			if (values.Universal == nil) == (values.Individual == nil) || values.Universal == nil && len(values.Individual.Roots) != domains {
				errs = append(errs, field.Invalid(path.Child("valuesPerLevel").Index(j), field.OmitValueType{}, oneOrEach))
			}
		}
	}
	return errs
}

// validateReferences checks that the status speaks of the spec's pod sets. A write to either can break that.
func validateReferences(w *kueue.Workload) (errs field.ErrorList) {
	status, path := &w.Status, field.NewPath("status")
	find := func(name kueue.PodSetReference, path *field.Path) *kueue.PodSet {
		set := workload.PodSet(w, name)
		if set == nil {
			errs = append(errs, field.NotFound(path.Child("name"), name))
		}
		return set
	}
	if status.Admission != nil && workload.Is(w, kueue.WorkloadQuotaReserved) {
		assignments, path := status.Admission.PodSetAssignments, path.Child("admission", "podSetAssignments")
		if len(assignments) != len(w.Spec.PodSets) {
			errs = append(errs, field.Invalid(path, len(assignments), "must have one entry for each pod set"))
		}
		for i := range assignments {
			find(assignments[i].Name, path.Index(i))
		}
	}
	for i, pods := range status.ReclaimablePods {
		path := path.Child("reclaimablePods").Index(i)
		if set := find(pods.Name, path); set != nil && pods.Count > set.Count {
			errs = append(errs, field.Invalid(path.Child("count"), pods.Count, fmt.Sprintf("must not exceed the pod set's count, %d", set.Count)))
		}
	}
	for i, check := range status.AdmissionChecks {
		for j, update := range check.PodSetUpdates {
			find(update.Name, path.Child("admissionChecks").Index(i).Child("podSetUpdates").Index(j))
		}
	}
	return errs
}

func validateStatusUpdate(w, old *kueue.Workload) (errs field.ErrorList) {
	now, before, path := &w.Status, &old.Status, field.NewPath("status")
	if now.Admission != nil && before.Admission != nil && !sameReservation(now.Admission, before.Admission) {
		errs = append(errs, field.Forbidden(path.Child("admission"), "is immutable: it can only be removed"))
	}
	if workload.Is(w, kueue.WorkloadQuotaReserved) && workload.Is(old, kueue.WorkloadQuotaReserved) {
		for _, pods := range before.ReclaimablePods {
			if !slices.ContainsFunc(now.ReclaimablePods, func(p kueue.ReclaimablePod) bool { return p.Name == pods.Name && p.Count >= pods.Count }) {
				errs = append(errs, field.Forbidden(path.Child("reclaimablePods").Key(string(pods.Name)), fmt.Sprintf("must stay at %d or more while quota is reserved", pods.Count)))
			}
		}
	}
	for i, check := range now.AdmissionChecks {
		for _, earlier := range before.AdmissionChecks {
			if check.Name == earlier.Name && check.State == kueue.CheckStateReady && earlier.State == kueue.CheckStateReady {
				errs = append(errs, apivalidation.ValidateImmutableField(check.PodSetUpdates, earlier.PodSetUpdates, path.Child("admissionChecks").Index(i).Child("podSetUpdates"))...)
			}
		}
	}
	switch {
	case now.ClusterName == nil:
	case before.ClusterName != nil:
		errs = append(errs, apivalidation.ValidateImmutableField(now.ClusterName, before.ClusterName, path.Child("clusterName"))...)
	case !slices.Contains(before.NominatedClusterNames, *now.ClusterName):
		errs = append(errs, field.NotSupported(path.Child("clusterName"), *now.ClusterName, before.NominatedClusterNames))
	}
	return errs
}

// sameReservation overlooks topology, which may be assigned later.
func sameReservation(a, b *kueue.Admission) bool {
	return a.ClusterQueue == b.ClusterQueue && slices.EqualFunc(a.PodSetAssignments, b.PodSetAssignments, func(x, y kueue.PodSetAssignment) bool {
		x.TopologyAssignment, x.DelayedTopologyRequest = y.TopologyAssignment, y.DelayedTopologyRequest
		return equality.Semantic.DeepEqual(x, y)
	})
}
