// Package membercluster has the rules for MemberClusters.
package membercluster

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/apiserver/internal/crd"
	"sluice.dev/sluice/apiserver/internal/registry"
	"sluice.dev/sluice/apiserver/internal/registry/fieldrules"
)

type member = v1alpha1.MemberCluster

// Shape shows a member's health, and how full it is.
func Shape() registry.Shape {
	unknown := metav1.Condition{Status: metav1.ConditionUnknown}
	ready := func(m *member) *metav1.Condition {
		return cmp.Or(meta.FindStatusCondition(m.Status.Conditions, v1alpha1.MemberReady), &unknown)
	}
	usage := func(name corev1.ResourceName) func(*member) string {
		return func(m *member) string {
			summary := cmp.Or(m.Status.ResourceSummary, new(v1alpha1.ResourceSummary))
			if all, has := summary.Allocatable[name]; has {
				return fmt.Sprintf("%s/%s", new(summary.Allocated[name]), &all)
			}
			return ""
		}
	}
	return registry.Shape{
		Versions:  []schema.GroupVersion{v1alpha1.GroupVersion()},
		Names:     crd.Names{Kind: "MemberCluster", Plural: "memberclusters", Singular: "membercluster"},
		Extension: true,
		Columns: []registry.Column{
			registry.TextColumn("Mode", func(m *member) string { return string(m.Spec.SyncMode) }),
			registry.TextColumn("Ready", func(m *member) string { return string(ready(m).Status) }),
			registry.TextColumn("Reason", func(m *member) string { return ready(m).Reason }),
			registry.TextColumn("Region", func(m *member) string { return m.Spec.Region }),
			registry.TextColumn("CPU", usage(corev1.ResourceCPU)),
			registry.TextColumn("Memory", usage(corev1.ResourceMemory)),
			registry.AgeColumn(),
		},
	}
}

// Rules keep the mode, since work that was delivered in one could not be collected in the other.
func Rules() registry.Rules[*member] {
	return registry.Rules[*member]{
		Prepare:        func(m, _ *member) { m.Spec.SyncMode = cmp.Or(m.Spec.SyncMode, v1alpha1.SyncPush) },
		Validate:       validate,
		ValidateStatus: func(m, _ *member) field.ErrorList { return validateStatus(m.Status, field.NewPath("status")) },
		Warn: func(m *member) (warnings []string) {
			for i, taint := range m.Spec.Taints {
				if taint.Effect == corev1.TaintEffectNoExecute {
					warnings = append(warnings, fmt.Sprintf("spec.taints[%d]: NoExecute acts as NoSchedule, and moves no work that has been placed", i))
				}
			}
			return warnings
		},
	}
}

func validate(m, old *member) field.ErrorList {
	path := field.NewPath("spec")
	errs := slices.Concat(
		fieldrules.OneOf(m.Spec.SyncMode, path.Child("syncMode"), v1alpha1.SyncPush, v1alpha1.SyncPull),
		fieldrules.Taints(m.Spec.Taints, path.Child("taints")),
		fieldrules.Name(m.Spec.Provider, fieldrules.IsLabelValue, path.Child("provider")),
		fieldrules.Name(m.Spec.Region, fieldrules.IsLabelValue, path.Child("region")),
		fieldrules.Names(m.Spec.Zones, fieldrules.IsLabelValue, path.Child("zones")),
		validateAddress(m.Spec.EstimatorAddress, path.Child("estimatorAddress")),
	)
	for i, taint := range m.Spec.Taints {
		if taint.Effect == corev1.TaintEffectPreferNoSchedule {
			errs = append(errs, fieldrules.OneOf(taint.Effect, path.Child("taints").Index(i).Child("effect"), corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute)...)
		}
	}
	if old != nil {
		errs = append(errs, apivalidation.ValidateImmutableField(m.Spec.SyncMode, old.Spec.SyncMode, path.Child("syncMode"))...)
	}
	return errs
}

func validateAddress(address string, path *field.Path) field.ErrorList {
	host, isPort := address, true
	if before, port, err := net.SplitHostPort(address); err == nil {
		number, err := strconv.ParseUint(port, 10, 16)
		host, isPort = before, err == nil && number > 0
	}
	if address == "" || isPort && (net.ParseIP(host) != nil || apivalidation.NameIsDNSSubdomain(host, false) == nil) {
		return nil
	}
	return field.ErrorList{field.Invalid(path, address, "must be a host name or an IP address, with or without a port")}
}

func validateStatus(status v1alpha1.MemberClusterStatus, path *field.Path) field.ErrorList {
	errs := metavalidation.ValidateConditions(status.Conditions, path.Child("conditions"))
	if summary, path := status.ResourceSummary, path.Child("resourceSummary"); summary != nil {
		errs = slices.Concat(errs,
			fieldrules.OneOf(cmp.Or(summary.Source, v1alpha1.SummaryOfNodes), path.Child("source"), v1alpha1.SummaryOfNodes, v1alpha1.SummaryOfQuota),
			validateAmounts(summary.Allocatable, path.Child("allocatable")),
			validateAmounts(summary.Allocated, path.Child("allocated")),
			validateAmounts(summary.Allocating, path.Child("allocating")),
		)
	}
	return errs
}

func validateAmounts(amounts corev1.ResourceList, path *field.Path) (errs field.ErrorList) {
	for _, name := range slices.Sorted(maps.Keys(amounts)) {
		if amount := amounts[name]; amount.Sign() < 0 {
			errs = append(errs, field.Invalid(path.Key(string(name)), amount.String(), apivalidation.IsNegativeErrorMsg))
		}
	}
	return errs
}
