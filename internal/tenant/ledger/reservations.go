package ledger

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"sluice.dev/sluice/internal/tenant/evaluator"
	"sluice.dev/sluice/internal/workload"
)

// Workload is one Workload, with the gangs that its Pods are in.
type Workload struct {
	Namespace string
	UID       types.UID
	Gangs     []workload.Gang
}

// reservation is what an admitted Workload costs. It does not change once made.
type reservation struct {
	Workload Workload
	demand   evaluator.Demand
}

func (s *space) claimant(gang workload.Gang) *reservation {
	if claimants := s.claimants[gang]; len(claimants) > 0 {
		return claimants[0]
	}
	return nil
}

// Reserve charges a Workload's demand whatever the limits, in place of any earlier one.
func (l *Ledger) Reserve(w Workload, demand evaluator.Demand) {
	l.Unreserve(w)
	s, r := l.space(w.Namespace), &reservation{Workload: w, demand: demand}
	s.reservations[w.UID] = r
	for _, gang := range w.Gangs {
		s.claimants[gang] = append(s.claimants[gang], r)
		slices.SortFunc(s.claimants[gang], func(a, b *reservation) int { return cmp.Compare(a.Workload.UID, b.Workload.UID) })
	}
	for _, sh := range s.shares {
		sh.refresh(r)
		sh.refreshClaimants(w.Gangs...)
		l.touched.Insert(sh.account)
	}
}

// Unreserve ends a Workload's reservation, if it has one. Its Pods count for as long as they are there.
func (l *Ledger) Unreserve(w Workload) {
	s := l.spaces[w.Namespace]
	if s == nil || s.reservations[w.UID] == nil {
		return
	}
	r := s.reservations[w.UID]
	delete(s.reservations, w.UID)
	for _, gang := range r.Workload.Gangs {
		if s.claimants[gang] = slices.DeleteFunc(s.claimants[gang], func(other *reservation) bool { return other == r }); len(s.claimants[gang]) == 0 {
			delete(s.claimants, gang)
		}
	}
	for _, sh := range s.shares {
		sh.setMissing(w.UID, nil)
		sh.refreshClaimants(r.Workload.Gangs...)
		l.touched.Insert(sh.account)
	}
	l.tidy(s)
}

func (sh *share) refreshClaimants(gangs ...workload.Gang) {
	for _, gang := range gangs {
		for _, r := range sh.space.claimants[gang] {
			sh.refresh(r)
		}
	}
}

func (sh *share) refresh(r *reservation) {
	missing := sh.costOfDemand(r.demand)
	subtract(missing, sh.podsOf(r.Workload))
	sh.setMissing(r.Workload.UID, missing)
}

func (sh *share) setMissing(uid types.UID, missing corev1.ResourceList) {
	sh.book(subtract, "", sh.missingOf[uid])
	subtract(sh.missing, sh.missingOf[uid])
	sh.book(add, "", missing)
	add(sh.missing, missing)
	if sh.missingOf[uid] = missing; len(missing) == 0 {
		delete(sh.missingOf, uid)
	}
}

func (a *account) costOfDemand(demand evaluator.Demand) corev1.ResourceList {
	sum := corev1.ResourceList{}
	for i := range demand {
		add(sum, a.costOf(demand[i].Resource, &demand[i].Cost))
	}
	return sum
}

// podsOf is what a Workload's Pods cost. It goes by amounts and not by heads, since a webhook may have changed them.
func (sh *share) podsOf(w Workload) corev1.ResourceList {
	sum := corev1.ResourceList{}
	for _, gang := range w.Gangs {
		if r := sh.space.claimant(gang); r == nil || r.Workload.UID == w.UID {
			add(sum, sh.gangs[gang])
		}
	}
	return sum
}

// heldBy is all that a Workload and its Pods cost.
func (sh *share) heldBy(w Workload) corev1.ResourceList {
	held := sh.podsOf(w)
	add(held, sh.missingOf[w.UID])
	return held
}

// Obstacle is why one quota does not allow a Workload.
type Obstacle struct {
	Quota Quota
	// Reason names the quota.
	Reason string
	// Particular says that another Workload with the same resources might get another answer.
	Particular bool
}

// HoldsBackWorkloads reports whether a quota on the namespace limits anything that an admission costs.
func (l *Ledger) HoldsBackWorkloads(namespace string) bool {
	return slices.ContainsFunc(l.sharesOf(namespace), func(sh *share) bool {
		return len(sh.names[evaluator.Pods()]) > 0 || slices.Contains(sh.names[evaluator.Workloads()], evaluator.AdmittedWorkloads)
	})
}

// Obstacles is empty if all of a Workload's pods would fit, once the victims and their Pods were gone.
func (l *Ledger) Obstacles(w Workload, demand evaluator.Demand, victims []Workload) (obstacles []Obstacle) {
	for _, sh := range l.sharesOf(w.Namespace) {
		cost := sh.costOfDemand(demand)
		held := positive(sh.heldBy(w), sortedNames(cost))
		if reason := l.objection(sh, demand); reason != "" {
			obstacles = append(obstacles, Obstacle{Quota: sh.quota, Reason: reason, Particular: true})
		} else if reason := sh.shortfall(excess(cost, held), victims); reason != "" {
			obstacles = append(obstacles, Obstacle{Quota: sh.quota, Reason: reason, Particular: len(held) > 0})
		}
	}
	return obstacles
}

// objection is what no amount of room would cure.
func (l *Ledger) objection(sh *share, demand evaluator.Demand) string {
	for i := range demand {
		part := &demand[i]
		if len(sh.names[part.Resource]) == 0 || !sh.Scopes.Match(&part.Cost) {
			continue
		}
		if omissions := part.Unstated.Under(sh.Hard); omissions != "" {
			return fmt.Sprintf("%s would refuse the pods, which must specify %s", sh.quota, omissions)
		}
		if !l.counted.Has(part.Resource) {
			return fmt.Sprintf("%s has not counted its %s yet", sh.quota, part.Resource)
		}
	}
	return ""
}

func (sh *share) shortfall(requested corev1.ResourceList, victims []Workload) string {
	occupied := sh.occupied()
	for _, victim := range victims {
		if theirs := sh.shares[victim.Namespace]; theirs != nil {
			subtract(occupied, theirs.heldBy(victim))
		}
	}
	over := overrun(sh.Hard, occupied, requested)
	if len(over) == 0 {
		return ""
	}
	var shortfalls []string
	for _, name := range sortedNames(over) {
		quantity := over[name]
		shortfalls = append(shortfalls, fmt.Sprintf("%s: %s more needed", name, &quantity))
	}
	return fmt.Sprintf("%s lacks room, %s", sh.quota, strings.Join(shortfalls, ", "))
}
