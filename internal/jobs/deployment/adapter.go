// Package deployment is the adapter for Deployments. One has no Workload: it hands its queue on to its Pods, and
// each of those is queued alone.
package deployment

import (
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"sluice.dev/sluice/internal/jobs"
)

const framework = "deployment"

// Adapter implements jobs.Adapter.
type Adapter struct{}

var _ jobs.Adapter = Adapter{}

// Kind implements jobs.Adapter.
func (Adapter) Kind() jobs.Kind {
	return jobs.Kind{GroupVersionKind: appsv1.SchemeGroupVersion.WithKind("Deployment"), Framework: framework, Resource: "deployments"}
}

// New implements jobs.Adapter.
func (Adapter) New() jobs.Object { return new(appsv1.Deployment) }

// Prepare implements jobs.Adapter. It writes what Kueue does and no more, or an edit of a migrated Deployment
// would replace its Pods.
func (Adapter) Prepare(object, _ jobs.Object) {
	template := &object.(*appsv1.Deployment).Spec.Template.ObjectMeta
	metav1.SetMetaDataAnnotation(template, jobs.ParentAnnotation, framework)
	metav1.SetMetaDataLabel(template, jobs.ManagedLabel, "true")
	for _, label := range []string{jobs.QueueLabel, jobs.PriorityClassLabel} {
		if value := object.GetLabels()[label]; value != "" {
			metav1.SetMetaDataLabel(template, label, value)
		}
	}
}

// Validate implements jobs.Adapter.
func (Adapter) Validate(object, old jobs.Object) (errs field.ErrorList) {
	path := field.NewPath("metadata", "labels")
	changes := func(label string) bool { return old == nil || object.GetLabels()[label] != old.GetLabels()[label] }
	if object.(*appsv1.Deployment).Spec.Template.Spec.NodeName != "" {
		errs = append(errs, field.Forbidden(field.NewPath("spec", "template", "spec", "nodeName"), "a Pod that names its node cannot wait in a queue; use a node selector"))
	}
	for _, label := range []string{jobs.MaxExecTimeLabel, jobs.PrebuiltLabel} {
		if object.GetLabels()[label] != "" && changes(label) {
			errs = append(errs, field.Forbidden(path.Key(label), "has no meaning on a Deployment, whose Pods each have a Workload"))
		}
	}
	if old == nil {
		return errs
	}
	for _, label := range []string{jobs.QueueLabel, jobs.PriorityClassLabel} {
		if object.GetLabels()[label] == "" && changes(label) {
			errs = append(errs, field.Forbidden(path.Key(label), "cannot be removed"))
		}
	}
	if object.GetLabels()[jobs.QueueLabel] != "" && changes(jobs.QueueLabel) && old.(*appsv1.Deployment).Status.ReadyReplicas > 0 {
		errs = append(errs, field.Forbidden(path.Key(jobs.QueueLabel), "cannot change while the Deployment has ready Pods"))
	}
	return errs
}
