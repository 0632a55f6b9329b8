// Package nodegroup has the rules for NodeGroups.
package nodegroup

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/apiserver/internal/crd"
	"sluice.dev/sluice/apiserver/internal/registry"
	"sluice.dev/sluice/apiserver/internal/registry/fieldrules"
	"sluice.dev/sluice/internal/config"
)

// largestSize is twice the nodes that Kubernetes supports in one cluster.
const largestSize = 10_000

type group = v1alpha1.NodeGroup

// Shape shows a group's sizes, and what it is doing.
func Shape() registry.Shape {
	number := func(title string, of func(*group) int32) registry.Column {
		return registry.TextColumn(title, func(g *group) string { return strconv.Itoa(int(of(g))) })
	}
	return registry.Shape{
		Versions:  []schema.GroupVersion{v1alpha1.GroupVersion()},
		Names:     crd.Names{Kind: "NodeGroup", Plural: "nodegroups", Singular: "nodegroup"},
		Extension: true,
		Columns: []registry.Column{
			number("Min", func(g *group) int32 { return g.Spec.MinSize }),
			number("Max", func(g *group) int32 { return *g.Spec.MaxSize }),
			number("Target", func(g *group) int32 { return g.Status.TargetSize }),
			number("Ready", func(g *group) int32 { return g.Status.ReadyNodes }),
			registry.AgeColumn(),
			registry.TextColumn("Message", func(g *group) string { return g.Status.Message }),
		},
	}
}

// Rules keep the scale target, since the status speaks of its machines.
func Rules(settings *config.Settings, isAttached bool) registry.Rules[*group] {
	return registry.Rules[*group]{
		Validate:       validate,
		ValidateStatus: validateStatus,
		Warn: func(g *group) []string {
			switch {
			case !isAttached:
				return []string{"a NodeGroup has no effect on a standalone server, which has no cluster to scale"}
			case settings.AutoscalerMode() != v1alpha1.AutoscalerBuiltin:
				return fieldrules.NeedsBlock("a NodeGroup", "an enabled clusterAutoscaler of mode Builtin", true)
			}
			ranks := slices.Contains(strings.Split(settings.ClusterAutoscaler.Expander, ","), "priority")
			return fieldrules.NeedsBlock("spec.priority", "the expander priority", g.Spec.Priority != 0 && !ranks)
		},
	}
}

func validate(g, old *group) field.ErrorList {
	spec, path := &g.Spec, field.NewPath("spec")
	errs := slices.Concat(
		validateTarget(spec.ScaleTargetRef, path.Child("scaleTargetRef")),
		apivalidation.ValidateNonnegativeField(int64(spec.MinSize), path.Child("minSize")),
		metavalidation.ValidateLabels(spec.NodeSelector, path.Child("nodeSelector")),
	)
	switch path := path.Child("maxSize"); {
	case spec.MaxSize == nil:
		errs = append(errs, field.Required(path, ""))
	case *spec.MaxSize < spec.MinSize || *spec.MaxSize > largestSize:
		errs = append(errs, field.Invalid(path, *spec.MaxSize, fmt.Sprintf("must be from minSize to %d", largestSize)))
	}
	if len(spec.NodeSelector) == 0 {
		errs = append(errs, field.Required(path.Child("nodeSelector"), "must tell the group's nodes from all others"))
	}
	if spec.Template != nil {
		errs = append(errs, validateTemplate(spec.Template, spec.NodeSelector, path.Child("template"))...)
	}
	if old != nil {
		errs = append(errs, apivalidation.ValidateImmutableField(spec.ScaleTargetRef, old.Spec.ScaleTargetRef, path.Child("scaleTargetRef"))...)
	}
	return errs
}

func validateTarget(target v1alpha1.ScaleTargetRef, path *field.Path) (errs field.ErrorList) {
	if version, err := schema.ParseGroupVersion(target.APIVersion); err != nil || version.Version == "" {
		errs = append(errs, field.Invalid(path.Child("apiVersion"), target.APIVersion, "must be a group and a version, such as cluster.x-k8s.io/v1beta2"))
	}
	if target.Kind == "" {
		errs = append(errs, field.Required(path.Child("kind"), ""))
	}
	if target.Namespace != "" {
		errs = append(errs, fieldrules.Name(target.Namespace, apivalidation.ValidateNamespaceName, path.Child("namespace"))...)
	}
	return append(errs, fieldrules.Name(target.Name, apivalidation.NameIsDNSSubdomain, path.Child("name"))...)
}

func validateTemplate(t *v1alpha1.NodeTemplate, selector map[string]string, path *field.Path) field.ErrorList {
	errs := slices.Concat(
		fieldrules.Name(t.InstanceType, fieldrules.IsLabelValue, path.Child("instanceType")),
		metavalidation.ValidateLabels(t.Labels, path.Child("labels")),
		fieldrules.Taints(t.Taints, path.Child("taints")),
	)
	for _, key := range slices.Sorted(maps.Keys(t.Labels)) {
		if selected, has := selector[key]; has && selected != t.Labels[key] {
			errs = append(errs, field.Invalid(path.Child("labels").Key(key), t.Labels[key], "must agree with spec.nodeSelector"))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(t.Allocatable)) {
		path := path.Child("allocatable").Key(string(name))
		errs = append(errs, metavalidation.ValidateLabelName(string(name), path)...)
		if amount := t.Allocatable[name]; amount.Sign() < 0 {
			errs = append(errs, field.Invalid(path, amount.String(), apivalidation.IsNegativeErrorMsg))
		}
	}
	for _, driver := range slices.Sorted(maps.Keys(t.VolumeLimits)) {
		path := path.Child("volumeLimits").Key(driver)
		for _, problem := range content.IsDNS1123Subdomain(strings.ToLower(driver)) {
			errs = append(errs, field.Invalid(path, driver, problem))
		}
		errs = append(errs, apivalidation.ValidateNonnegativeField(int64(t.VolumeLimits[driver]), path)...)
	}
	return errs
}

func validateStatus(g, _ *group) field.ErrorList {
	path := field.NewPath("status")
	errs := slices.Concat(
		metavalidation.ValidateConditions(g.Status.Conditions, path.Child("conditions")),
		apivalidation.ValidateNonnegativeField(int64(g.Status.OverdueNodes), path.Child("overdueNodes")),
	)
	for i, removal := range g.Status.Removals {
		errs = append(errs, fieldrules.OneOf(removal.Phase, path.Child("removals").Index(i).Child("phase"),
			v1alpha1.RemovalDraining, v1alpha1.RemovalDrained, v1alpha1.RemovalDeleting)...)
	}
	return errs
}
