package decision

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/amount"
	"sluice.dev/sluice/internal/workload"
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
	// ignoresUndeclared lets it have, uncharged, what its queue has no quota for.
	ignoresUndeclared bool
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
		count := workload.RemainingPods(w, spec)
		set := podSet{name: spec.Name, count: count, minCount: count, pod: &spec.Template.Spec, ignoresUndeclared: s.settings.IgnoreUndeclared}
		if s.settings.Gates.PartialAdmission {
			set.minCount = min(count, ptr.Deref(spec.MinCount, count))
		}
		cost, flaw := workload.PodCost(set.pod, s.runtimeClassOf(set.pod), s.limitsIn(w.Namespace))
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

// shape is equal for two demands if a queue must give them the same answer.
func (d *demand) shape() string {
	text := append(make([]byte, 0, 256), d.flaw...)
	for _, set := range d.sets {
		text = append(append(text, '\n'), set.name...)
		text = appendNumber(appendNumber(text, int64(set.count)), int64(set.minCount))
		for _, r := range set.requests {
			text = appendNumber(append(append(text, ' '), r.resource...), r.units)
		}
		if pod := set.pod; pod.NodeSelector != nil || pod.Tolerations != nil || pod.Affinity != nil {
			// Encoding a PodSpec cannot fail.
			placement, _ := (&corev1.PodSpec{NodeSelector: pod.NodeSelector, Tolerations: pod.Tolerations, Affinity: pod.Affinity}).Marshal()
			text = append(appendNumber(text, int64(len(placement))), ':')
			text = append(text, placement...)
		}
	}
	return string(text)
}

func appendNumber(text []byte, n int64) []byte { return strconv.AppendInt(append(text, ' '), n, 10) }

// podShape is equal for two demands whose pods differ only in what their containers run.
func (d *demand) podShape() string {
	hash := sha256.New()
	for _, set := range d.sets {
		spec := *set.pod
		spec.InitContainers, spec.Containers = footprints(spec.InitContainers), footprints(spec.Containers)
		spec.Hostname, spec.Subdomain = "", ""
		spec.Volumes = slices.DeleteFunc(slices.Clone(spec.Volumes), func(v corev1.Volume) bool {
			return v.Projected != nil || v.ConfigMap != nil || v.Secret != nil || v.DownwardAPI != nil
		})
		// Encoding a PodSpec cannot fail. It writes to the quantities that the spec points to, which are shared.
		encoded, _ := spec.DeepCopy().Marshal()
		hash.Write(encoded)
	}
	return string(hash.Sum(nil))
}

func footprints(containers []corev1.Container) (bare []corev1.Container) {
	for _, c := range containers {
		bare = append(bare, corev1.Container{Resources: c.Resources, Ports: c.Ports, RestartPolicy: c.RestartPolicy})
	}
	return bare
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
