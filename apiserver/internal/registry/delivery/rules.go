// Package delivery has the rules for Deliveries, and confines an agent to those of its own cluster.
package delivery

import (
	"slices"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/apiserver/internal/crd"
	"sluice.dev/sluice/apiserver/internal/registry"
	"sluice.dev/sluice/apiserver/internal/registry/fieldrules"
	"sluice.dev/sluice/internal/multikueue"
)

type delivery = v1alpha1.Delivery

const (
	resource = "deliveries"
	// maxMessageLength leaves a check's message room for several.
	maxMessageLength = 4096
)

// Shape shows where each copy is, and how far it has got.
func Shape() registry.Shape {
	return registry.Shape{
		Versions:  []schema.GroupVersion{v1alpha1.GroupVersion()},
		Names:     crd.Names{Kind: "Delivery", Plural: resource, Singular: "delivery"},
		Extension: true,
		Columns: []registry.Column{
			registry.TextColumn("Cluster", func(d *delivery) string { return d.Spec.Copy.Cluster }),
			registry.TextColumn("Copy", func(d *delivery) string { return d.Spec.Copy.Namespace + "/" + d.Spec.Copy.Name }),
			registry.TextColumn("Action", func(d *delivery) string { return string(d.Spec.Action) }),
			registry.TextColumn("Phase", func(d *delivery) string { return string(d.Status.Phase) }),
			registry.AgeColumn(),
		},
	}
}

// Rules ask the authorizer who may announce what.
func Rules(authorize authorizer.Authorizer) registry.Rules[*delivery] {
	return registry.Rules[*delivery]{
		AllowCreate: Confinement{authorize}.allowCreate,
		Validate: func(d, old *delivery) field.ErrorList {
			errs := validate(d)
			if old != nil {
				errs = append(errs, apivalidation.ValidateImmutableField(d.Spec.Copy, old.Spec.Copy, field.NewPath("spec", "copy"))...)
			}
			return errs
		},
		ValidateStatus: func(d, _ *delivery) field.ErrorList { return validateStatus(d.Status, field.NewPath("status")) },
		Fields:         func(d *delivery) fields.Set { return fields.Set{multikueue.ClusterField: d.Spec.Copy.Cluster} },
	}
}

func validate(d *delivery) field.ErrorList {
	copied, spec := d.Spec.Copy, field.NewPath("spec")
	path := spec.Child("copy")
	errs := slices.Concat(
		fieldrules.Name(copied.Cluster, apivalidation.NameIsDNSSubdomain, path.Child("cluster")),
		fieldrules.Name(copied.Namespace, apivalidation.ValidateNamespaceName, path.Child("namespace")),
		fieldrules.Name(copied.Name, apivalidation.NameIsDNSSubdomain, path.Child("name")),
		fieldrules.Name(copied.Workload, apivalidation.NameIsDNSSubdomain, path.Child("workload")),
		fieldrules.OneOf(d.Spec.Action, spec.Child("action"), v1alpha1.DeliveryReserve, v1alpha1.DeliveryRun, v1alpha1.DeliveryObserve, v1alpha1.DeliveryWithdraw),
	)
	if want := multikueue.DeliveryName(copied.Cluster, copied.Namespace, copied.Name); d.Name != want {
		errs = append(errs, field.Invalid(field.NewPath("metadata", "name"), d.Name, "must be "+want+", which follows from spec.copy"))
	}
	if d.Spec.Action == v1alpha1.DeliveryReserve && (d.Spec.Workload == nil || len(d.Spec.Workload.Raw) == 0) {
		errs = append(errs, field.Required(spec.Child("workload"), "Reserve needs it"))
	}
	return errs
}

func validateStatus(status v1alpha1.DeliveryStatus, path *field.Path) field.ErrorList {
	errs := fieldrules.OneOf(status.Phase, path.Child("phase"),
		v1alpha1.DeliveryPending, v1alpha1.DeliveryRefused, v1alpha1.DeliveryAdmitted, v1alpha1.DeliveryRunning,
		v1alpha1.DeliveryStopped, v1alpha1.DeliveryFinished, v1alpha1.DeliveryWithdrawing, v1alpha1.DeliveryWithdrawn)
	if len(status.Message) > maxMessageLength {
		errs = append(errs, field.TooLong(path.Child("message"), "", maxMessageLength))
	}
	if status.Phase == v1alpha1.DeliveryFinished {
		// The reason becomes that of the Workload's condition.
		finished := metav1.Condition{Type: "Finished", Status: metav1.ConditionTrue, Reason: status.Reason, LastTransitionTime: metav1.Now()}
		errs = append(errs, metavalidation.ValidateCondition(finished, path)...)
	}
	return errs
}
