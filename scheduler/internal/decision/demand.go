package decision

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/amount"
)

// demand is what a Workload asks for. It does not change once made.
type demand struct {
	sets []podSet
	// flaw, unless empty, says why no queue could ever admit it.
	flaw string
}

type podSet struct {
	name kueue.PodSetReference
	// count is without the reclaimable pods, and minCount is count unless the set may shrink.
	count, minCount int32
	// requests is for one pod, sorted by name.
	requests []request
	pod      *corev1.PodSpec
}

type request struct {
	resource corev1.ResourceName
	units    int64
}

func (s *State) demandOf(w *kueue.Workload) *demand {
	d := &demand{sets: make([]podSet, len(w.Spec.PodSets))}
	if len(d.sets) == 0 {
		d.flaw = "it has no pod sets"
	}
	for i := range w.Spec.PodSets {
		spec := &w.Spec.PodSets[i]
		count := remainingPods(w, spec)
		set := podSet{name: spec.Name, count: count, minCount: count, pod: &spec.Template.Spec}
		if s.settings.Gates.PartialAdmission {
			set.minCount = min(count, ptr.Deref(spec.MinCount, count))
		}
		cost, flaw := podCost(set.pod, s.overheadOf(set.pod), s.limitsIn(w.Namespace))
		if s.settings.Resources != nil {
			cost = transform(cost, s.settings.Resources)
		}
		for _, name := range slices.Sorted(maps.Keys(cost)) {
			units, fits := amount.Units(name, cost[name])
			if !fits {
				flaw = fmt.Sprintf("its request for %s is too large to count", name)
			}
			if units < 0 {
				units, flaw = 0, fmt.Sprintf("a transformation makes its request for %s negative", name)
			}
			set.requests = append(set.requests, request{resource: name, units: units})
		}
		if flaw != "" && d.flaw == "" {
			d.flaw = fmt.Sprintf("pod set %s: %s", set.name, flaw)
		}
		d.sets[i] = set
	}
	return d
}

func remainingPods(w *kueue.Workload, set *kueue.PodSet) int32 {
	for _, reclaimable := range w.Status.ReclaimablePods {
		if reclaimable.Name == set.Name {
			return max(0, set.Count-reclaimable.Count)
		}
	}
	return set.Count
}

// shape is equal for two demands if a queue must give them the same answer.
func (d *demand) shape() string {
	text := []byte(d.flaw)
	for _, set := range d.sets {
		text = fmt.Append(text, "\n", set.name, " ", set.count, set.minCount, set.requests)
		if pod := set.pod; pod.NodeSelector != nil || pod.Tolerations != nil || pod.Affinity != nil {
			// Encoding these plain types cannot fail.
			placement, _ := json.Marshal(corev1.PodSpec{NodeSelector: pod.NodeSelector, Tolerations: pod.Tolerations, Affinity: pod.Affinity})
			text = append(text, placement...)
		}
	}
	return string(text)
}

// toAPI is the demand as status.resourceRequests.
func (d *demand) toAPI() []kueue.PodSetRequest {
	requests := make([]kueue.PodSetRequest, len(d.sets))
	for i, set := range d.sets {
		requests[i] = kueue.PodSetRequest{Name: set.name, Resources: corev1.ResourceList{}}
		for _, r := range set.requests {
			requests[i].Resources[r.resource] = amount.Product(r.units, set.count).Quantity(r.resource)
		}
	}
	return requests
}
