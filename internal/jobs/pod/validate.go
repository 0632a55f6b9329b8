package pod

import (
	"fmt"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"sluice.dev/sluice/internal/jobs"
)

// matchConditions let by what the host must be able to do while Sluice is away.
func (a Adapter) matchConditions() []admissionregistrationv1.MatchCondition {
	// Anybody can write an owner reference. Only a kind's controller may also write that kind's status.
	madeFor := func(group, kind, resource string) string {
		return fmt.Sprintf(`object.metadata.?ownerReferences.orValue([]).exists(o, o.apiVersion == '%[1]s/v1' && o.kind == '%[2]s') && `+
			`authorizer.group('%[1]s').resource('%[3]s').subresource('status').namespace(request.namespace).check('update').allowed()`, group, kind, resource)
	}
	hasLabel := func(object, label string) string {
		return fmt.Sprintf(`'%s' in %s.metadata.?labels.orValue({})`, label, object)
	}
	exceptCreation := func(name, condition string) admissionregistrationv1.MatchCondition {
		return admissionregistrationv1.MatchCondition{Name: name, Expression: `!(request.operation == 'CREATE' && ` + condition + `)`}
	}
	conditions := []admissionregistrationv1.MatchCondition{
		exceptCreation("not-of-a-daemonset", madeFor("apps", "DaemonSet", "daemonsets")),
		exceptCreation("not-a-mirror", `'system:nodes' in request.userInfo.?groups.orValue([])`),
		{Name: "new-or-managed", Expression: `request.operation == 'CREATE' || ` + hasLabel("object", jobs.ManagedLabel) + " || " + hasLabel("oldObject", jobs.ManagedLabel)},
		// Network plugins and the like label and annotate Pods too.
		{Name: "concerns-queueing", Expression: jobs.ConcernsQueueing()},
	}
	if a.JobsAreQueued {
		admitted := hasLabel("object", jobs.PodSetLabel) + " && !(" + hasLabel("object", jobs.ManagedLabel) + ")"
		conditions = append(conditions, exceptCreation("not-of-an-admitted-job", admitted+" && "+madeFor("batch", "Job", "jobs")))
	}
	return conditions
}

var (
	labelsPath      = field.NewPath("metadata", "labels")
	annotationsPath = field.NewPath("metadata", "annotations")
)

// Validate implements jobs.Adapter.
func (Adapter) Validate(object, old jobs.Object) field.ErrorList {
	// One that was only held joins its group when its parent gives it the marker.
	if old == nil || old.GetLabels()[jobs.ManagedLabel] == "" && old.GetAnnotations()[jobs.ParentAnnotation] != "" && isGated(old.(*corev1.Pod)) {
		return validateGroup(object.(*corev1.Pod))
	}
	return validateUpdate(object.(*corev1.Pod), old.(*corev1.Pod))
}

func validateGroup(pod *corev1.Pod) (errs field.ErrorList) {
	name, isMember := pod.Labels[groupLabel]
	total, hasTotal := pod.Annotations[totalAnnotation]
	if !isMember {
		if hasTotal {
			errs = append(errs, field.Required(labelsPath.Key(groupLabel), "a Pod with "+totalAnnotation+" needs the name of its group"))
		}
		return errs
	}
	for _, flaw := range validation.IsDNS1123Subdomain(name) {
		errs = append(errs, field.Invalid(labelsPath.Key(groupLabel), name, flaw))
	}
	if !hasTotal {
		errs = append(errs, field.Required(annotationsPath.Key(totalAnnotation), "a Pod with "+groupLabel+" needs the size of its group"))
	} else if totalOf(pod) == 0 {
		errs = append(errs, field.Invalid(annotationsPath.Key(totalAnnotation), total, "must be a number above 0"))
	}
	for _, flaw := range validation.IsDNS1123Label(string(roleOf(pod))) {
		errs = append(errs, field.Invalid(annotationsPath.Key(roleAnnotation), pod.Annotations[roleAnnotation], flaw))
	}
	if prebuilt := pod.Labels[jobs.PrebuiltLabel]; prebuilt != "" && prebuilt != name {
		errs = append(errs, field.Invalid(labelsPath.Key(jobs.PrebuiltLabel), prebuilt, "must be the name of the group"))
	}
	for _, key := range []string{fastAdmissionAnnotation, ServingAnnotation, retriableAnnotation} {
		if value, found := pod.Annotations[key]; found && value != "true" && value != "false" {
			errs = append(errs, field.NotSupported(annotationsPath.Key(key), value, []string{"true", "false"}))
		}
	}
	return errs
}

// validateUpdate freezes what says where a Pod is charged, and for how much.
func validateUpdate(pod, old *corev1.Pod) (errs field.ErrorList) {
	for _, key := range []string{jobs.ManagedLabel, groupLabel} {
		errs = append(errs, apivalidation.ValidateImmutableField(pod.Labels[key], old.Labels[key], labelsPath.Key(key))...)
	}
	for _, key := range []string{totalAnnotation, roleAnnotation, fastAdmissionAnnotation, ServingAnnotation} {
		errs = append(errs, apivalidation.ValidateImmutableField(pod.Annotations[key], old.Annotations[key], annotationsPath.Key(key))...)
	}
	if old.Labels[groupLabel] != "" && old.Annotations[retriableAnnotation] == "false" && pod.Annotations[retriableAnnotation] != "false" {
		errs = append(errs, field.Forbidden(annotationsPath.Key(retriableAnnotation), "cannot change once it is false"))
	}
	if costsMore(&pod.Spec, &old.Spec) {
		errs = append(errs, field.Forbidden(field.NewPath("spec"), "the requests of a queued Pod cannot grow"))
	}
	return errs
}
