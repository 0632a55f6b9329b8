package decision

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"sluice.dev/sluice/internal/workload"
)

// This file follows the host's objects that change what a pod costs.

func (s *State) setLimitRange(namespace, name string, object *corev1.LimitRange) {
	ranges := s.limitRanges[namespace]
	if object != nil && equality.Semantic.DeepEqual(ranges[name], object.Spec.Limits) {
		return
	}
	if ranges == nil {
		ranges = map[string][]corev1.LimitRangeItem{}
		s.limitRanges[namespace] = ranges
	}
	if object != nil {
		ranges[name] = object.Spec.Limits
	} else if delete(ranges, name); len(ranges) == 0 {
		delete(s.limitRanges, namespace)
	}
	s.reprice(func(e *entry) bool { return e.object.Namespace == namespace })
}

// limitsIn goes by the names of the LimitRanges. Where two have a default, the first counts.
func (s *State) limitsIn(namespace string) (items []corev1.LimitRangeItem) {
	for _, name := range slices.Sorted(maps.Keys(s.limitRanges[namespace])) {
		items = append(items, s.limitRanges[namespace][name]...)
	}
	return items
}

func (s *State) setRuntimeClass(name string, object *nodev1.RuntimeClass) {
	before := ptr.Deref(s.runtimeClasses[name], nodev1.RuntimeClass{})
	if s.runtimeClasses[name] = object; object == nil {
		delete(s.runtimeClasses, name)
	}
	after := ptr.Deref(object, nodev1.RuntimeClass{})
	if equality.Semantic.DeepEqual(before.Overhead, after.Overhead) && equality.Semantic.DeepEqual(before.Scheduling, after.Scheduling) {
		return
	}
	s.reprice(func(e *entry) bool {
		return slices.ContainsFunc(e.demand.sets, func(set podSet) bool { return ptr.Deref(set.pod.RuntimeClassName, "") == name })
	})
}

func (s *State) runtimeClassOf(pod *corev1.PodSpec) *nodev1.RuntimeClass {
	return s.runtimeClasses[ptr.Deref(pod.RuntimeClassName, "")]
}

// completePod is the pod that the host would make of a template.
func (s *State) completePod(namespace string, template *corev1.PodSpec) *corev1.PodSpec {
	spec, _ := workload.CompletePod(template, s.runtimeClassOf(template), s.limitsIn(namespace))
	return &spec
}

// reprice has some of the waiting Workloads' demands made again. A reservation keeps what it was given.
func (s *State) reprice(affected func(*entry) bool) {
	stale := slices.DeleteFunc(slices.Collect(maps.Values(s.workloads)), func(e *entry) bool { return e.local == nil || !affected(e) })
	slices.SortFunc(stale, compareEntries)
	for _, e := range stale {
		s.stopWaiting(e)
		s.startWaiting(e)
	}
}
