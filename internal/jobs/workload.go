package jobs

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/provisioning"
	"sluice.dev/sluice/internal/workload"
)

func isAdmitted(w *kueue.Workload) bool {
	return w != nil && w.Status.Admission != nil && workload.Is(w, kueue.WorkloadAdmitted)
}

// newWorkload gives a spec the metadata of the job's Workload.
func (s situation) newWorkload(spec kueue.WorkloadSpec) *kueue.Workload {
	w := &kueue.Workload{ObjectMeta: metav1.ObjectMeta{Namespace: s.Lead.GetNamespace(), Name: s.workloadName}, Spec: spec}
	for _, key := range s.settings.Integrations.LabelKeysToCopy {
		if value, found := s.Lead.GetLabels()[key]; found {
			metav1.SetMetaDataLabel(&w.ObjectMeta, key, value)
		}
	}
	for key, value := range s.Lead.GetAnnotations() {
		if key == workload.QueuedAtAnnotation || strings.HasPrefix(key, provisioning.ParameterPrefix) {
			metav1.SetMetaDataAnnotation(&w.ObjectMeta, key, value)
		}
	}
	for key, value := range s.WorkloadAnnotations {
		metav1.SetMetaDataAnnotation(&w.ObjectMeta, key, value)
	}
	return s.owned(w)
}

// owned returns a copy of the Workload that belongs to the job, and cannot go without the job's knowledge.
func (s situation) owned(w *kueue.Workload) *kueue.Workload {
	w = workload.Edit(w)
	w.OwnerReferences = slices.Concat(w.OwnerReferences, s.missingOwners(w))
	if !slices.Contains(w.Finalizers, kueue.ResourceInUseFinalizerName) {
		w.Finalizers = slices.Concat(w.Finalizers, []string{kueue.ResourceInUseFinalizerName})
	}
	if s.Group == "" {
		w.Labels = maps.Clone(w.Labels)
		metav1.SetMetaDataLabel(&w.ObjectMeta, UIDLabel, string(s.Lead.GetUID()))
	}
	return w
}

func (s situation) missingOwners(w *kueue.Workload) (owners []metav1.OwnerReference) {
	kind, present := s.adapter.Kind(), ownerUIDs(w)
	if ParentOf(w) != nil {
		return nil
	}
	if s.parent != nil {
		return []metav1.OwnerReference{s.parent.owner}
	}
	if s.Group == "" && !present.Has(s.Lead.GetUID()) {
		return []metav1.OwnerReference{*metav1.NewControllerRef(s.Lead, kind.GroupVersionKind)}
	}
	for _, member := range s.Members {
		if !present.Has(member.GetUID()) {
			owners = append(owners, metav1.OwnerReference{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind, Name: member.GetName(), UID: member.GetUID()})
		}
	}
	return owners
}

// request is the spec that the job asks for, but for its priority.
func (s situation) request() (kueue.WorkloadSpec, error) {
	sets, err := s.job.PodSets()
	if s.parent != nil && s.record == nil {
		sets, err = s.parent.podSets()
	}
	for i := range sets {
		set := &sets[i]
		if !s.settings.Gates.PartialAdmission || set.MinCount != nil && *set.MinCount > set.Count {
			set.MinCount = nil
		}
		dropShadowedVariables(set.Template.Spec.InitContainers)
		dropShadowedVariables(set.Template.Spec.Containers)
	}
	return kueue.WorkloadSpec{PodSets: sets, QueueName: kueue.LocalQueueName(s.Lead.GetLabels()[QueueLabel]), MaximumExecutionTimeSeconds: maxExecTime(s.Lead)}, err
}

// dropShadowedVariables keeps the last of each name. A pod may repeat a name, and a Workload may not.
func dropShadowedVariables(containers []corev1.Container) {
	for i := range containers {
		var kept []corev1.EnvVar
		for _, variable := range containers[i].Env {
			kept = append(slices.DeleteFunc(kept, func(v corev1.EnvVar) bool { return v.Name == variable.Name }), variable)
		}
		containers[i].Env = kept
	}
}

// maxExecTime is nil if the label is absent or invalid.
func maxExecTime(object Object) *int32 {
	seconds, err := strconv.ParseInt(object.GetLabels()[MaxExecTimeLabel], 10, 32)
	if err != nil || seconds <= 0 {
		return nil
	}
	return new(int32(seconds))
}

// setPriority takes the first of: the job's WorkloadPriorityClass, its pods' PriorityClass, the host's default, and 0.
func (s situation) setPriority(spec *kueue.WorkloadSpec) error {
	if name := s.Lead.GetLabels()[PriorityClassLabel]; name != "" {
		class := s.catalog.workloadPriorityClass(name)
		if class == nil {
			return fmt.Errorf("the WorkloadPriorityClass %q does not exist", name)
		}
		spec.PriorityClassRef, spec.Priority = kueue.NewWorkloadPriorityClassRef(name), new(class.Value)
		return nil
	}
	name := s.PriorityClass
	for i := range spec.PodSets {
		name = cmp.Or(name, spec.PodSets[i].Template.Spec.PriorityClassName)
	}
	classes := slices.DeleteFunc(s.catalog.priorityClasses(), func(class *schedulingv1.PriorityClass) bool {
		return class.Name != name && (name != "" || !class.GlobalDefault)
	})
	switch {
	case len(classes) > 0:
		// A race can leave the host with several defaults, of which it takes the lowest.
		class := slices.MinFunc(classes, func(a, b *schedulingv1.PriorityClass) int { return cmp.Compare(a.Value, b.Value) })
		spec.PriorityClassRef, spec.Priority = kueue.NewPodPriorityClassRef(class.Name), new(class.Value)
	case name != "":
		return fmt.Errorf("the PriorityClass %q does not exist", name)
	default:
		spec.PriorityClassRef, spec.Priority = nil, new(int32(0))
	}
	return nil
}

// cost is the part of a pod that it is charged for.
func cost(pod *corev1.PodSpec) corev1.PodSpec {
	costs := func(containers []corev1.Container) (reduced []corev1.Container) {
		for i := range containers {
			reduced = append(reduced, corev1.Container{Resources: containers[i].Resources, RestartPolicy: containers[i].RestartPolicy})
		}
		return reduced
	}
	return corev1.PodSpec{
		InitContainers: costs(pod.InitContainers), Containers: costs(pod.Containers),
		Resources: pod.Resources, Overhead: pod.Overhead, RuntimeClassName: pod.RuntimeClassName,
	}
}

// sameCost reports whether quota for one spec is quota for the other.
func sameCost(a, b *kueue.WorkloadSpec) bool {
	return sameIn(a, b, func(template *corev1.PodTemplateSpec) any { return cost(&template.Spec) })
}

// sameRequest compares all that an admission depends on. It leaves out fields that the two servers might
// default differently, which would never come to agree.
func sameRequest(a, b *kueue.WorkloadSpec) bool {
	return a.QueueName == b.QueueName && sameIn(a, b, func(template *corev1.PodTemplateSpec) any {
		pod, full := cost(&template.Spec), &template.Spec
		pod.NodeSelector, pod.Affinity, pod.Tolerations, pod.PriorityClassName = full.NodeSelector, full.Affinity, full.Tolerations, full.PriorityClassName
		return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: template.Labels, Annotations: template.Annotations}, Spec: pod}
	})
}

func sameIn(a, b *kueue.WorkloadSpec, part func(*corev1.PodTemplateSpec) any) bool {
	equal := equality.Semantic.DeepEqual
	return equal(a.MaximumExecutionTimeSeconds, b.MaximumExecutionTimeSeconds) && slices.EqualFunc(a.PodSets, b.PodSets, func(x, y kueue.PodSet) bool {
		return x.Name == y.Name && x.Count == y.Count && equal(x.MinCount, y.MinCount) && equal(part(&x.Template), part(&y.Template))
	})
}
