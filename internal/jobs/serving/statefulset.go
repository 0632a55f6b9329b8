package serving

import (
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/jobs/pod"
)

const (
	statefulSetFramework      = "statefulset"
	statefulSetTemplate  path = "spec.template"
)

// StatefulSet implements jobs.Parent.
type StatefulSet struct{}

var _ jobs.Parent = StatefulSet{}

// Kind implements jobs.Adapter.
func (StatefulSet) Kind() jobs.Kind {
	return jobs.Kind{
		GroupVersionKind: appsv1.SchemeGroupVersion.WithKind("StatefulSet"), Framework: statefulSetFramework, Resource: "statefulsets",
		// Those of a LeaderWorkerSet are its to queue.
		Exempt: func(object metav1.Object) bool {
			whole, ok := object.(*unstructured.Unstructured)
			return ok && parentIn(whole, statefulSetTemplate) != "" && parentIn(whole, statefulSetTemplate) != statefulSetFramework
		},
	}
}

// New implements jobs.Adapter.
func (StatefulSet) New() jobs.Object { return new(unstructured.Unstructured) }

// Prepare implements jobs.Adapter. It writes what Kueue does and no more, or an edit of a migrated one would replace its Pods.
func (StatefulSet) Prepare(object, _ jobs.Object) {
	mark(object, statefulSetTemplate, "annotations", jobs.ParentAnnotation, statefulSetFramework)
}

// Validate implements jobs.Adapter.
func (s StatefulSet) Validate(object, old jobs.Object) field.ErrorList {
	errs := validateParent(s.Kind(), object, old, statefulSetTemplate)
	if old == nil {
		return errs
	}
	now, before := number(object, "spec.replicas", 1), number(old, "spec.replicas", 1)
	if now != before && now > 0 && hasReplicas(old) {
		errs = append(errs, field.Forbidden(field.NewPath("spec", "replicas"), "a queued StatefulSet is admitted as a whole: scale it to 0, and wait until its Pods are gone"))
	}
	return errs
}

// NameIn implements jobs.Parent.
func (StatefulSet) NameIn(p metav1.Object) string {
	if owner := metav1.GetControllerOfNoCopy(p); owner != nil && owner.Kind == "StatefulSet" && p.GetAnnotations()[jobs.ParentAnnotation] == statefulSetFramework {
		return owner.Name
	}
	return ""
}

// Enrol implements jobs.Parent.
func (s StatefulSet) Enrol(p *corev1.Pod, parent *unstructured.Unstructured) error {
	pod.Membership{Group: groupName(s.Kind(), parent.GetName(), parent), Size: max(number(parent, "spec.replicas", 1), 1), Role: kueue.DefaultPodSetName, Alike: true}.WriteTo(p)
	return nil
}

// PodSets implements jobs.Parent.
func (StatefulSet) PodSets(parent *unstructured.Unstructured, pods []jobs.Object) ([]kueue.PodSet, error) {
	set := kueue.PodSet{Name: kueue.DefaultPodSetName, Count: number(parent, "spec.replicas", 1)}
	err := errors.Join(statefulSetTemplate.Decode(parent.Object, &set.Template), addClaims(&set.Template.Spec, parent, "spec.volumeClaimTemplates"))
	pod.ChargeAs(&set, pods)
	return []kueue.PodSet{set}, err
}

// Has implements jobs.Parent.
func (StatefulSet) Has(parent *unstructured.Unstructured, _ string) bool {
	return number(parent, "spec.replicas", 1) > 0
}
