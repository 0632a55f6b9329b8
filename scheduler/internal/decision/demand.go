package decision

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelpers "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"
	kueueconfig "sigs.k8s.io/kueue/apis/config/v1beta2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/amount"
	"sluice.dev/sluice/internal/config"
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

func demandOf(w *kueue.Workload, settings *config.Settings) *demand {
	d := &demand{sets: make([]podSet, len(w.Spec.PodSets))}
	if len(d.sets) == 0 {
		d.flaw = "it has no pod sets"
	}
	for i := range w.Spec.PodSets {
		spec := &w.Spec.PodSets[i]
		count := remainingPods(w, spec)
		set := podSet{name: spec.Name, count: count, minCount: count, pod: &spec.Template.Spec}
		if settings.Gates.PartialAdmission {
			set.minCount = min(count, ptr.Deref(spec.MinCount, count))
		}
		cost, flaw := podCost(set.pod)
		if settings.Resources != nil {
			cost = transform(cost, settings.Resources)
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

// podCost is what the kubelet would set aside for the pod, once limits stand in for missing requests.
func podCost(spec *corev1.PodSpec) (cost corev1.ResourceList, flaw string) {
	effective := func(owner string, resources corev1.ResourceRequirements) corev1.ResourceRequirements {
		if len(resources.Limits) == 0 {
			return resources
		}
		requests := maps.Clone(resources.Limits)
		for _, name := range slices.Sorted(maps.Keys(resources.Requests)) {
			request := resources.Requests[name]
			if limit, limited := requests[name]; limited && request.Cmp(limit) > 0 {
				flaw = fmt.Sprintf("%s requests more %s than its limit", owner, name)
			}
			requests[name] = request
		}
		return corev1.ResourceRequirements{Requests: requests}
	}
	containers := func(originals []corev1.Container) (copies []corev1.Container) {
		for i := range originals {
			c := &originals[i]
			copies = append(copies, corev1.Container{RestartPolicy: c.RestartPolicy, Resources: effective("container "+c.Name, c.Resources)})
		}
		return copies
	}
	pod := corev1.Pod{Spec: corev1.PodSpec{InitContainers: containers(spec.InitContainers), Containers: containers(spec.Containers), Overhead: spec.Overhead}}
	if spec.Resources != nil {
		// The sum is made in place on the pod-level request, which must not be the shared one.
		pod.Spec.Resources = new(effective("the pod", *spec.Resources.DeepCopy()))
	}
	return resourcehelpers.PodRequests(&pod, resourcehelpers.PodResourcesOptions{}), flaw
}

// transform drops the excluded resources from a pod's cost, and then applies the transformations once.
func transform(cost corev1.ResourceList, rules *kueueconfig.Resources) corev1.ResourceList {
	maps.DeleteFunc(cost, func(name corev1.ResourceName, _ resource.Quantity) bool {
		return slices.ContainsFunc(rules.ExcludeResourcePrefixes, func(prefix string) bool { return strings.HasPrefix(string(name), prefix) })
	})
	result := corev1.ResourceList{}
	add := func(name corev1.ResourceName, quantity resource.Quantity) {
		sum := result[name]
		sum.Add(quantity)
		result[name] = sum
	}
	for name, quantity := range cost {
		i := slices.IndexFunc(rules.Transformations, func(t kueueconfig.ResourceTransformation) bool { return t.Input == name })
		if i < 0 {
			add(name, quantity)
			continue
		}
		rule := &rules.Transformations[i]
		if factor, requested := cost[rule.MultiplyBy]; requested {
			quantity = multiply(quantity, factor)
		}
		for output, factor := range rule.Outputs {
			add(output, multiply(quantity, factor))
		}
		if ptr.Deref(rule.Strategy, kueueconfig.Retain) == kueueconfig.Retain {
			add(name, quantity)
		}
	}
	return result
}

func multiply(a, b resource.Quantity) resource.Quantity {
	a = a.DeepCopy()
	return *resource.NewDecimalQuantity(*a.AsDec().Mul(a.AsDec(), b.AsDec()), a.Format)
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
