package plan

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/provisioning"
	"sluice.dev/sluice/internal/workload"
)

// This file keeps room for the pods that have been promised it, and do not have their nodes yet.

type gang struct {
	namespace string
	workload.Gang
}

func (p *planner) readWorkloads() {
	p.running = make(map[gang]*kueue.Workload, 2*len(p.state.Workloads))
	for _, w := range p.state.Workloads {
		for _, g := range workload.GangsOf(w) {
			p.running[gang{w.Namespace, g}] = w
		}
	}
}

func (p *planner) workloadOf(pod *Pod) *kueue.Workload {
	return p.running[gang{pod.Namespace, pod.gang}]
}

// bookWorkloads leaves out those that consume one of the booked requests.
func (p *planner) bookWorkloads(booked sets.Set[types.NamespacedName]) {
	seen := map[*kueue.Workload][]*Pod{}
	for _, pod := range p.state.Pods {
		if w := p.workloadOf(pod); w != nil && (pod.bound != nil && !pod.isTerminating() || pod.isDemand()) {
			seen[w] = append(seen[w], pod)
		}
	}
	short := slices.DeleteFunc(slices.Clone(p.state.Workloads), func(w *kueue.Workload) bool {
		var wanted int64
		for _, assigned := range w.Status.Admission.PodSetAssignments {
			wanted += int64(workload.PodsToRun(w, assigned))
		}
		return wanted <= int64(len(seen[w])) || !workload.Is(w, kueue.WorkloadAdmitted) || workload.Is(w, kueue.WorkloadEvicted)
	})
	slices.SortFunc(short, compareAges)
	for _, w := range short {
		var batches []batch
		for _, assigned := range w.Status.Admission.PodSetAssignments {
			set, updates := workload.PodSet(w, assigned.Name), workload.UpdatesFor(w, assigned.Name)
			isBooked := slices.ContainsFunc(updates, func(u kueue.PodSetUpdate) bool {
				return booked.Has(types.NamespacedName{Namespace: w.Namespace, Name: u.Annotations[provisioning.ConsumeAnnotation]})
			})
			if set != nil && !isBooked {
				batches = append(batches, batch{p.kindOfTemplate(w.Namespace, p.asAdmitted(set.Template, assigned, updates)), workload.PodsToRun(w, assigned)})
			}
		}
		mark := p.mark()
		p.placeAll(without(batches, seen[w]), p.open)
		p.book(mark, "the Workload "+w.Namespace+"/"+w.Name)
	}
}

// asAdmitted adds to a template what its owner will.
func (p *planner) asAdmitted(template corev1.PodTemplateSpec, assigned kueue.PodSetAssignment, updates []kueue.PodSetUpdate) *corev1.PodTemplateSpec {
	add := func(selector map[string]string, tolerations []corev1.Toleration) {
		template.Spec.NodeSelector = labels.Merge(template.Spec.NodeSelector, selector)
		template.Spec.Tolerations = slices.Concat(template.Spec.Tolerations, tolerations)
	}
	for _, name := range slices.Compact(slices.Sorted(maps.Values(assigned.Flavors))) {
		if i := slices.IndexFunc(p.state.Flavors, func(f *kueue.ResourceFlavor) bool { return f.Name == string(name) }); i >= 0 {
			add(p.state.Flavors[i].Spec.NodeLabels, p.state.Flavors[i].Spec.Tolerations)
		}
	}
	for _, update := range updates {
		add(update.NodeSelector, update.Tolerations)
	}
	return &template
}

// kindOfTemplate is that of the Pods as the host would store them.
func (p *planner) kindOfTemplate(namespace string, template *corev1.PodTemplateSpec) *kind {
	ranges := slices.DeleteFunc(slices.Clone(p.state.LimitRanges), func(r *corev1.LimitRange) bool { return r.Namespace != namespace })
	slices.SortFunc(ranges, func(a, b *corev1.LimitRange) int { return cmp.Compare(a.Name, b.Name) })
	var limits []corev1.LimitRangeItem
	for _, r := range ranges {
		limits = append(limits, r.Spec.Limits...)
	}
	var class *nodev1.RuntimeClass
	for _, c := range p.state.RuntimeClasses {
		if c.Name == ptr.Deref(template.Spec.RuntimeClassName, "") {
			class = c
		}
	}
	spec, _ := workload.CompletePod(&template.Spec, class, limits)
	requests, _ := workload.PodCost(&template.Spec, class, limits)
	return p.kindOf(shapeOf(namespace, template.Labels, &spec, requests))
}

// without takes each Pod off a batch of its size, or else off any. A Pod does not say which set of a request it is of.
func without(batches []batch, pods []*Pod) []batch {
	batches = slices.Clone(batches)
	takeOff := func(suits func(batch) bool) bool {
		i := slices.IndexFunc(batches, func(b batch) bool { return b.count > 0 && suits(b) })
		if i >= 0 {
			batches[i].count--
		}
		return i >= 0
	}
	unmatched := 0
	for _, pod := range pods {
		if !takeOff(func(b batch) bool { return b.size == pod.size }) {
			unmatched++
		}
	}
	for range unmatched {
		takeOff(func(batch) bool { return true })
	}
	return packingOrder(batches)
}

func compareAges[T metav1.Object](a, b T) int {
	return cmp.Or(
		a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()),
	)
}
