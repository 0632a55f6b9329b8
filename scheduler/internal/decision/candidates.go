package decision

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/scheduler/plugin"
)

// maxCandidates bounds the combinations of flavors that are tried for one count of pods.
const maxCandidates = 128

// bar rules out a flavor for a pod set, because of a veto on a candidate that had it.
type bar struct {
	set    kueue.PodSetReference
	flavor kueue.ResourceFlavorReference
	veto   *veto
}

func (s assigner) barOn(set kueue.PodSetReference, flavor kueue.ResourceFlavorReference) *obstacle {
	for _, b := range s.barred {
		if b.set == set && b.flavor == flavor {
			return &obstacle{kind: vetoed, slot: slot{flavor: flavor}, detail: b.veto.Reason}
		}
	}
	return nil
}

// tour goes through the choices of flavors that quota allows. Judges see whole assignments, so after a veto the choice is made
// again without one of its flavors, depth first.
type tour struct {
	assigner
	sets    []podSet
	visited sets.Set[string]
	// fallbacks would need evictions, which wait until no other flavor has room.
	fallbacks []fallback
	// deadEnd is the first choice that ran out of flavors, or a refusal that holds for all.
	deadEnd *assignment
}

// fallback is a candidate, and the veto that more victims might lift. That is nil if its own victims do.
type fallback struct {
	*assignment
	veto *veto
}

// assignJudged is assignSets for a Workload that the judges must agree to.
func (s assigner) assignJudged(podSets []podSet) *assignment {
	if s.hearing == nil {
		return s.assignSets(podSets)
	}
	t := tour{assigner: s, sets: podSets, visited: sets.New[string]()}
	if a := t.visit(nil); a != nil {
		return a
	}
	for _, r := range t.fallbacks {
		if t.makeRoom(r) {
			return r.assignment
		}
	}
	if t.deadEnd == nil {
		return t.fallbacks[0].veto.refusal()
	}
	return t.deadEnd
}

// visit returns a candidate that ends the tour, or nil.
func (t *tour) visit(barred []bar) *assignment {
	key := keyOf(barred)
	if t.visited.Has(key) || len(t.visited) >= maxCandidates {
		return nil
	}
	t.visited.Insert(key)
	s := t.assigner
	s.barred = barred
	a, wait := s.assignSets(t.sets), &t.hearing.wait
	wait.quota = wait.quota || a.lacksQuota()
	if !a.isViable() {
		t.deadEnd = cmp.Or(t.deadEnd, a)
		return nil
	}
	v := t.hearing.trialOf(a).veto()
	if v == nil && a.grade == fits {
		return a
	}
	if v != nil {
		wait.vetoes = append(wait.vetoes, v)
		wait.quota = wait.quota || v.Code == plugin.DoesNotFit && t.policy.preempts()
	}
	r := fallback{assignment: a, veto: v}
	if t.policy.stopsAtPreempting && t.makeRoom(r) {
		return a
	}
	t.fallbacks = append(t.fallbacks, r)
	if v == nil {
		return nil
	}
	if v.PodSet == "" || v.Code == plugin.Error {
		t.deadEnd = v.refusal()
		return nil
	}
	for _, b := range barsFor(a, v) {
		if found := t.visit(append(slices.Clone(barred), b)); found != nil {
			return found
		}
	}
	return nil
}

func keyOf(barred []bar) string {
	var names []string
	for _, b := range barred {
		names = append(names, string(b.set)+"/"+string(b.flavor))
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

// barsFor lists the flavors of the set at fault, and then of those that may have taken its room.
func barsFor(a *assignment, v *veto) []bar {
	var own, others []bar
	for _, set := range a.sets {
		for _, flavor := range flavorsIn(set) {
			if b := (bar{set: set.Name, flavor: flavor, veto: v}); set.Name == v.PodSet {
				own = append(own, b)
			} else if v.Code == plugin.DoesNotFit {
				others = append(others, b)
			}
		}
	}
	return append(own, others...)
}

func flavorsIn(set kueue.PodSetAssignment) []kueue.ResourceFlavorReference {
	return slices.Compact(slices.Sorted(maps.Values(set.Flavors)))
}

func (a *assignment) lacksQuota() bool {
	return slices.ContainsFunc(a.refusals, func(r refusal) bool {
		return slices.ContainsFunc(r.obstacles, func(o obstacle) bool { return o.kind == quotaInUse })
	})
}

// makeRoom gives a candidate the victims with which the judges agree to it, if there are any.
func (t *tour) makeRoom(r fallback) bool {
	if r.veto == nil {
		return true
	}
	a, mayEvict := r.assignment, r.veto.Code == plugin.DoesNotFit && t.policy.preempts()
	hasEvicted := len(t.entry.victims) > 0
	if r.veto.Code == plugin.Error || !mayEvict && !hasEvicted {
		return false
	}
	var last *veto
	var someSuffice bool
	suffice := func(victims []victim) bool {
		last = trial{hearing: t.hearing, assignment: a, preempts: true, victims: victims}.veto()
		someSuffice = someSuffice || last == nil
		return last == nil
	}
	var victims []victim
	switch {
	case a.grade == fits && suffice(nil):
		// The pods that are in the way are going already. If that is its own doing, it keeps its turn.
		if hasEvicted {
			victims = []victim{}
		}
	case mayEvict:
		victims = t.victims(a.usage, slices.Collect(maps.Keys(a.usage)), suffice)
	}
	if victims == nil {
		// A search that no victims satisfy has ended with the question about all of them.
		if mayEvict && last != nil && !someSuffice {
			r.veto.standsDespite(t.hearing.trialOf(a), last)
		}
		return false
	}
	a.grade, a.victims, a.refusals = min(a.grade, preempts), victims, append(a.refusals, r.veto.refusal().refusals...)
	return true
}
