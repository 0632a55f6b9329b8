package decision

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"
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
	before := s.overheads[name]
	if delete(s.overheads, name); object != nil && object.Overhead != nil {
		s.overheads[name] = object.Overhead.PodFixed
	}
	if equality.Semantic.DeepEqual(before, s.overheads[name]) {
		return
	}
	s.reprice(func(e *entry) bool {
		return slices.ContainsFunc(e.demand.sets, func(set podSet) bool { return ptr.Deref(set.pod.RuntimeClassName, "") == name })
	})
}

func (s *State) overheadOf(pod *corev1.PodSpec) corev1.ResourceList {
	if len(pod.Overhead) > 0 || pod.RuntimeClassName == nil {
		return pod.Overhead
	}
	return s.overheads[*pod.RuntimeClassName]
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
