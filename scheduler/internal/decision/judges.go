package decision

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/nodefit"
	"sluice.dev/sluice/scheduler/plugin"
)

// judge has a say about admissions besides quota.
type judge interface {
	name() string
	judges(*entry) bool
	// filter and reserve return nil to agree.
	filter(trial) *veto
	reserve(trial) *veto
	unreserve(*kueue.Workload)
	// mayLift reports whether what has happened since forgetNews could end one of its refusals.
	mayLift(*veto) bool
	forgetNews()
}

// trial is what a judge is asked about.
type trial struct {
	*hearing
	assignment *assignment
	// preempts asks about the time when victims, and the Workload's earlier victims, have gone.
	preempts bool
	victims  []victim
}

// veto is a judge's refusal.
type veto struct {
	plugin.Verdict
	by judge
	// The rest is the nodeJudge's notes. isHeld says that a nomination is in the way.
	onNodes            *nodefit.Refusal
	mayPreempt, isHeld bool
	// despiteAll, unless nil, is the refusal with all gone that the hunt may take.
	despiteAll *nodefit.Refusal
	hunt       *hunt
}

// hearing is the judges' part in one choice of flavors.
type hearing struct {
	state  *State
	entry  *entry
	judges []judge
	// pods has each set's completed spec.
	pods []*corev1.PodSpec
	// wait gathers what was against the candidates.
	wait wait
}

// openHearing returns nil if no judge has a say.
func (s *State) openHearing(e *entry) *hearing {
	var judges []judge
	for _, j := range s.judges {
		if j.judges(e) {
			judges = append(judges, j)
		}
	}
	if judges == nil {
		return nil
	}
	h := &hearing{state: s, entry: e, judges: judges}
	for _, set := range e.demand.sets {
		h.pods = append(h.pods, s.completePod(e.object.Namespace, set.pod))
	}
	return h
}

// trialOf is about an assignment with its own victims.
func (h *hearing) trialOf(a *assignment) trial {
	return trial{hearing: h, assignment: a, preempts: a.victims != nil, victims: a.victims}
}

// veto returns the first judge's refusal, or nil.
func (t trial) veto() *veto {
	for _, j := range t.judges {
		if v := j.filter(t); v != nil {
			return v
		}
	}
	return nil
}

// gone lists the Workloads whose pods do not count.
func (t trial) gone() (gone []*entry) {
	if !t.preempts {
		return nil
	}
	for _, v := range t.victims {
		gone = append(gone, v.entry)
	}
	// The pods of a victim can outlast its quota.
	for _, e := range slices.SortedFunc(maps.Keys(t.entry.victims), compareEntries) {
		if e.hold == nil {
			gone = append(gone, e)
		}
	}
	return gone
}

// conclude attaches to the choice what the round needs of the hearing.
func (h *hearing) conclude(a *assignment) *assignment {
	q := h.entry.queue
	holdsUpOthers := q.policy.strict || a.grade != noFit && len(q.tree.queues) > 1
	if !a.isViable() && holdsUpOthers && !h.wait.stepsAside() {
		if v := h.trialOf(h.least()).veto(); v != nil && v.StepsAside {
			h.wait.vetoes, a = append(h.wait.vetoes, v), v.refusal()
		}
	}
	if a.hearing = h; a.grade != fits && h.wait.vetoes != nil {
		a.wait = &h.wait
	}
	if !a.isViable() && a.wait.stepsAside() {
		a.grade, a.untried = noFit, nil
	}
	return a
}

// least is the fewest pods that the Workload can do with, on no flavors.
func (h *hearing) least() *assignment {
	a := new(assignment)
	for _, set := range h.entry.demand.sets {
		a.sets = append(a.sets, kueue.PodSetAssignment{Name: set.name, Count: &set.minCount})
	}
	return a
}

// refusal is the choice of a Workload that no flavor can help.
func (v *veto) refusal() *assignment {
	return &assignment{refusals: []refusal{{set: v.PodSet, obstacles: []obstacle{{kind: vetoed, detail: v.Reason}}}}}
}

// stillPasses asks the judges again. If they refuse, the head chooses anew in the next round.
func (r *round) stillPasses(h *head) bool {
	return h.hearing == nil || h.hearing.trialOf(h.assignment).veto() == nil
}

// reserve has all of a head's judges reserve, or none. It returns nil, or the refusal that replaces its choice.
func (r *round) reserve(h *head) *assignment {
	if h.hearing == nil {
		return nil
	}
	for i, j := range h.hearing.judges {
		if v := j.reserve(h.hearing.trialOf(h.assignment)); v != nil {
			unreserve(h.hearing.judges[:i], h.object)
			delete(r.searches, h.entry)
			refused := v.refusal()
			refused.wait = &wait{vetoes: []*veto{v}}
			return refused
		}
	}
	return nil
}

func unreserve(judges []judge, w *kueue.Workload) {
	for _, j := range slices.Backward(judges) {
		j.unreserve(w)
	}
}
