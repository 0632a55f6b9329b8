package jobs

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/workload"
)

// Placements is by pod set.
type Placements map[kueue.PodSetReference]Placement

// Placement is what an admission means for the pods of one set.
type Placement struct {
	Count int32
	// labels are Sluice's own, and replace those that a copy of a started job has.
	labels map[string]string
	// updates are the flavors', and then the admission checks'.
	updates []kueue.PodSetUpdate
}

// PlacementsOf fails if a flavor does not exist.
func PlacementsOf(w *kueue.Workload, flavor func(name string) *kueue.ResourceFlavor) (Placements, error) {
	placements := Placements{}
	for _, assignment := range w.Status.Admission.PodSetAssignments {
		p := Placement{
			Count:  ptr.Deref(assignment.Count, workload.PodSet(w, assignment.Name).Count),
			labels: map[string]string{PodSetLabel: string(assignment.Name)},
		}
		for label, queue := range map[string]string{localQueueLabel: string(w.Spec.QueueName), clusterQueueLabel: string(w.Status.Admission.ClusterQueue)} {
			if len(validation.IsValidLabelValue(queue)) == 0 {
				p.labels[label] = queue
			}
		}
		flavors := kueue.PodSetUpdate{NodeSelector: map[string]string{}}
		for _, name := range slices.Compact(slices.Sorted(maps.Values(assignment.Flavors))) {
			f := flavor(string(name))
			if f == nil {
				return nil, fmt.Errorf("the ResourceFlavor %q does not exist", name)
			}
			maps.Copy(flavors.NodeSelector, f.Spec.NodeLabels)
			flavors.Tolerations = append(flavors.Tolerations, f.Spec.Tolerations...)
		}
		p.updates = append([]kueue.PodSetUpdate{flavors}, workload.UpdatesFor(w, assignment.Name)...)
		placements[assignment.Name] = p
	}
	return placements, nil
}

// Apply adds the placement to a pod or its template. It fails if they contradict each other.
func (p Placement) Apply(meta *metav1.ObjectMeta, spec *corev1.PodSpec) error {
	for label, value := range p.labels {
		metav1.SetMetaDataLabel(meta, label, value)
	}
	for _, update := range p.updates {
		err := errors.Join(
			merge("label", &meta.Labels, update.Labels),
			merge("annotation", &meta.Annotations, update.Annotations),
			merge("node selector", &spec.NodeSelector, update.NodeSelector))
		if err != nil {
			return err
		}
		for _, toleration := range update.Tolerations {
			if !slices.ContainsFunc(spec.Tolerations, func(t corev1.Toleration) bool { return t.MatchToleration(&toleration) }) {
				spec.Tolerations = append(spec.Tolerations, toleration)
			}
		}
	}
	return nil
}

func merge(what string, into *map[string]string, from map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(from)) {
		if present, found := (*into)[key]; found && present != from[key] {
			return fmt.Errorf("the admission needs the %s %s=%s, but it is already %q", what, key, from[key], present)
		}
		if *into == nil {
			*into = map[string]string{}
		}
		(*into)[key] = from[key]
	}
	return nil
}

// Original is what a Placement can change of a pod set, as it was before.
type Original struct {
	Name         kueue.PodSetReference `json:"name"`
	Count        int32                 `json:"count"`
	Labels       map[string]string     `json:"labels,omitempty"`
	Annotations  map[string]string     `json:"annotations,omitempty"`
	NodeSelector map[string]string     `json:"nodeSelector,omitempty"`
	Tolerations  []corev1.Toleration   `json:"tolerations,omitempty"`
}

func originalsOf(sets []kueue.PodSet) (originals []Original) {
	for i := range sets {
		template := &sets[i].Template
		originals = append(originals, Original{
			Name: sets[i].Name, Count: sets[i].Count, Labels: template.Labels, Annotations: template.Annotations,
			NodeSelector: template.Spec.NodeSelector, Tolerations: template.Spec.Tolerations,
		})
	}
	return originals
}

// Restore undoes Apply.
func (o Original) Restore(template *corev1.PodTemplateSpec) {
	template.Labels, template.Annotations = maps.Clone(o.Labels), maps.Clone(o.Annotations)
	template.Spec.NodeSelector, template.Spec.Tolerations = maps.Clone(o.NodeSelector), slices.Clone(o.Tolerations)
}
