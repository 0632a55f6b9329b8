package serving

import (
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"sluice.dev/sluice/internal/jobs"
)

const deploymentFramework = "deployment"

// Deployment implements jobs.Adapter. One has no Workload: it hands its queue on to its Pods, and each is queued alone.
type Deployment struct{}

var _ jobs.Adapter = Deployment{}

// Kind implements jobs.Adapter.
func (Deployment) Kind() jobs.Kind {
	return jobs.Kind{GroupVersionKind: appsv1.SchemeGroupVersion.WithKind("Deployment"), Framework: deploymentFramework, Resource: "deployments"}
}

// New implements jobs.Adapter.
func (Deployment) New() jobs.Object { return new(appsv1.Deployment) }

// Prepare implements jobs.Adapter. It writes what Kueue does and no more, or an edit of a migrated Deployment
// would replace its Pods.
func (Deployment) Prepare(object, _ jobs.Object) {
	template := &object.(*appsv1.Deployment).Spec.Template.ObjectMeta
	metav1.SetMetaDataAnnotation(template, jobs.ParentAnnotation, deploymentFramework)
	metav1.SetMetaDataLabel(template, jobs.ManagedLabel, "true")
	for _, label := range []string{jobs.QueueLabel, jobs.PriorityClassLabel} {
		if value := object.GetLabels()[label]; value != "" {
			metav1.SetMetaDataLabel(template, label, value)
		}
	}
}

// Validate implements jobs.Adapter.
func (Deployment) Validate(object, old jobs.Object) field.ErrorList {
	errs := forbidNodeName(&object.(*appsv1.Deployment).Spec.Template.Spec, field.NewPath("spec", "template"))
	errs = append(errs, forbidJobLabels(object, old, "Deployment, whose Pods each have a Workload")...)
	if old == nil {
		return errs
	}
	for _, label := range []string{jobs.QueueLabel, jobs.PriorityClassLabel} {
		if removes(object, old, label) {
			errs = append(errs, forbidLabel(label, "cannot be removed"))
		}
	}
	if object.GetLabels()[jobs.QueueLabel] != "" && changes(object, old, jobs.QueueLabel) && old.(*appsv1.Deployment).Status.ReadyReplicas > 0 {
		errs = append(errs, forbidLabel(jobs.QueueLabel, "cannot change while the Deployment has ready Pods"))
	}
	return errs
}
