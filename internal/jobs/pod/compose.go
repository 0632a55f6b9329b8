package pod

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/jobs"
)

// totalOf is the size that a Pod gives for its group, or 0 if that is not valid.
func totalOf(pod *corev1.Pod) int {
	total, err := strconv.Atoi(pod.Annotations[totalAnnotation])
	if err != nil || total < 0 || total > math.MaxInt32 {
		return 0
	}
	return total
}

func admitsFast(pod *corev1.Pod) bool { return pod.Annotations[fastAdmissionAnnotation] == "true" }

// compose makes a pod set for each role from the oldest Pods of a group that can run or have succeeded.
func compose(name string, pods members) (sets []kueue.PodSet, err error) {
	pods = pods.in(gated, running, terminating, succeeded)
	if len(pods) == 0 {
		return nil, fmt.Errorf("the group %q has no Pod that can run", name)
	}
	first, total := pods[0], totalOf(pods[0].Pod)
	if total == 0 {
		return nil, fmt.Errorf("the Pod %q needs a number above 0 in %s", first.Name, totalAnnotation)
	}
	pods, _ = pods.cut(total)
	for _, m := range pods {
		if m.Labels[jobs.QueueLabel] != first.Labels[jobs.QueueLabel] {
			return nil, fmt.Errorf("the Pods %q and %q differ in %s", first.Name, m.Name, jobs.QueueLabel)
		}
		if totalOf(m.Pod) != total {
			return nil, fmt.Errorf("the Pods %q and %q differ in %s", first.Name, m.Name, totalAnnotation)
		}
	}
	if admitsFast(first.Pod) {
		return []kueue.PodSet{podSetOf(first.Pod, roleOf(first.Pod), int32(total))}, nil
	}
	if len(pods) < total {
		return nil, fmt.Errorf("the group %q has %d of its %d Pods", name, len(pods), total)
	}
	roles := byRole(pods)
	if len(roles) > jobs.MaxPodSets {
		return nil, fmt.Errorf("the group %q has %d roles, and may have at most %d", name, len(roles), jobs.MaxPodSets)
	}
	for _, role := range roles {
		// A Pod that has run carries its flavor's node labels, and would tie the role to that flavor.
		model := slices.Concat(role.in(gated), role)[0]
		for _, m := range role {
			if costsMore(&m.Spec, &model.Spec) || costsMore(&model.Spec, &m.Spec) {
				return nil, fmt.Errorf("the Pods %q and %q have the same %s, and differ in their requests", model.Name, m.Name, roleAnnotation)
			}
		}
		sets = append(sets, podSetOf(model.Pod, roleOf(model.Pod), int32(len(role))))
	}
	return sets, nil
}

// byRole is in the order of the roles' names.
func byRole(pods members) (roles []members) {
	for _, m := range pods {
		i, found := slices.BinarySearchFunc(roles, roleOf(m.Pod), func(role members, name kueue.PodSetReference) int {
			return cmp.Compare(roleOf(role[0].Pod), name)
		})
		if !found {
			roles = slices.Insert(roles, i, nil)
		}
		roles[i] = append(roles[i], m)
	}
	return roles
}

// recorded makes the pod sets of a running group again. Only Pods that Sluice has started can be a role's model.
func recorded(record *jobs.Record, pods members) (sets []kueue.PodSet) {
	for _, original := range record.Originals {
		i := slices.IndexFunc(pods, func(m member) bool { return roleOf(m.Pod) == original.Name && !isGated(m.Pod) })
		if i >= 0 {
			sets = append(sets, podSetOf(pods[i].Pod, original.Name, original.Count))
		}
	}
	return sets
}
