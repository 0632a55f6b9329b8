package pod

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/workload"
)

// role is a pod set, and the Pods that have its places.
type role struct {
	name kueue.PodSetReference
	// done counts the places whose Pod has succeeded, and vacant those that have no Pod.
	done, vacant int
	// holders have succeeded or take room. Starters are gated and have a place, and successors get that of a
	// terminating holder.
	holders, starters, successors members
	// placeholders are lost, and keep their finalizer until they are replaced. Without them the Workload
	// could run out of owners, and be collected.
	placeholders members
}

func (r role) members() members {
	return slices.Concat(r.holders, r.starters, r.successors, r.placeholders)
}

// roster gives each Pod of a group a place in a pod set, or none.
type roster struct {
	roles []role
	// excess are gated, and their role is full. Misfits are gated, and have no role or cost more than theirs.
	excess, misfits members
	// replaced are lost, and no longer needed.
	replaced members
}

// muster takes the Workload's owners, and its reclaimable pods if it has quota.
func muster(pods members, podSets []kueue.PodSet, owners []metav1.OwnerReference, reclaimed []kueue.ReclaimablePod) (r roster) {
	isOwner := ownerTest(owners)
	for i := range podSets {
		// In a Workload that Kueue made from a template, a limit still stands for the request.
		model, _ := workload.CompletePod(&podSets[i].Template.Spec, nil, nil)
		var own members
		for _, m := range pods {
			if roleOf(m.Pod) == podSets[i].Name && (m.stage != gated || !costsMore(&m.Spec, &model)) {
				own = append(own, m)
			}
		}
		count, ro := int(podSets[i].Count), role{name: podSets[i].Name, holders: own.in(running, terminating, succeeded)}
		ro.done = min(len(own.in(succeeded)), count)
		// Quota that was given back stays so, even if the Pod that succeeded has vanished.
		if j := slices.IndexFunc(reclaimed, func(p kueue.ReclaimablePod) bool { return p.Name == ro.name }); j >= 0 {
			ro.done = max(ro.done, int(reclaimed[j].Count))
		}
		free := count - ro.done - len(own.in(running, terminating))

		var rest members
		ro.starters, rest = own.in(gated).cut(free)
		ro.successors, rest = rest.cut(len(own.in(terminating)))
		r.excess = append(r.excess, rest...)
		ro.vacant = max(0, free-len(ro.starters))

		held := own.in(lost).where(func(m member) bool { return !m.isFinalized() })
		slices.Reverse(held)
		ro.placeholders, _ = held.cut(free - len(ro.starters.where(isOwner)))
		r.roles = append(r.roles, ro)
	}
	placed := slices.Concat(r.members(), r.excess)
	unplaced := pods.where(notAmong(placed))
	r.misfits = unplaced.in(gated)
	// When a waiting group changes its roles, the old Pods are the only owners until the new ones are added.
	if r.members().any(isOwner) {
		r.replaced = unplaced.in(lost)
	}
	return r
}

func (r roster) members() (all members) {
	for _, ro := range r.roles {
		all = append(all, ro.members()...)
	}
	return all
}

// tally adds up the roles' places that are done, and those that have or had a Pod which is not lost.
func (r roster) tally() (done, filled int) {
	for _, ro := range r.roles {
		done += ro.done
		filled += ro.done + len(ro.holders.where(member.takesRoom)) + len(ro.starters)
	}
	return done, filled
}

func ownerTest(owners []metav1.OwnerReference) func(member) bool {
	uids := sets.New[types.UID]()
	for _, owner := range owners {
		uids.Insert(owner.UID)
	}
	return func(m member) bool { return uids.Has(m.UID) }
}

func notAmong(others members) func(member) bool {
	set := sets.New(others...)
	return func(m member) bool { return !set.Has(m) }
}
