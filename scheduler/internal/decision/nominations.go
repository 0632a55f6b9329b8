package decision

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/nodefit"
	"sluice.dev/sluice/scheduler/plugin"
)

// This file keeps the room that a preemptor waits for from other Workloads. Queues that share no quota can share
// nodes, so unlike a claim on quota this reaches beyond the round and the tree.

// nomination is the pods of a preemptor, and who has to go for them. It does not change once made.
type nomination struct {
	queue kueue.ClusterQueueReference
	usage usage
	sets  []nodefit.PodSet
	gone  []types.NamespacedName
}

func nominationOf(h *head) nomination {
	return nomination{queue: h.queue.name, usage: h.usage, sets: h.onNodes.sets, gone: gangsOf(h.hearing.trialOf(h.assignment).gone()...)}
}

// nominate replaces the nominations of a round's heads.
func (n *nodeJudge) nominate(heads, nominees []*head) {
	if n == nil || len(n.nominations)+len(nominees) == 0 {
		return
	}
	for _, h := range heads {
		old, had := n.nominations[h.entry]
		if delete(n.nominations, h.entry); slices.Contains(nominees, h) {
			n.nominations[h.entry] = nominationOf(h)
		}
		if now := n.nominations[h.entry]; had && (!maps.Equal(old.usage, now.usage) || !slices.Equal(old.gone, now.gone)) {
			n.nominationEnded = true
		}
	}
}

func (e *entry) isHead() bool { return e.queue != nil && e.queue.line.head() == e }

// reviewNominations drops those of Workloads whose turn it no longer is, and reports whether the end of any is news.
func (n *nodeJudge) reviewNominations() bool {
	if n == nil {
		return false
	}
	for e := range n.nominations {
		if !e.isHead() {
			delete(n.nominations, e)
			n.nominationEnded = true
		}
	}
	n.state.hasNews = n.state.hasNews || n.nominationEnded
	return n.nominationEnded
}

// nominatedOutside has those of the other trees. Within a tree, the order of the round decides.
func (n *nodeJudge) nominatedOutside(t *tree) (found []nomination) {
	for e, nomination := range n.nominations {
		if e.isHead() && e.queue.tree != t {
			found = append(found, nomination)
		}
	}
	slices.SortFunc(found, func(a, b nomination) int { return cmp.Compare(a.queue, b.queue) })
	return found
}

// vetoBeside returns nil if pods that fit by themselves leave room for preemptors, and then has them placed out of their way.
func (n *nodeJudge) vetoBeside(t trial, own *nodeChoice, preemptors []nomination) *veto {
	if len(preemptors) == 0 {
		return nil
	}
	var sets []nodefit.PodSet
	var gone []types.NamespacedName
	for _, p := range preemptors {
		sets, gone = append(sets, p.sets...), append(gone, p.gone...)
	}
	placement, refusal := n.cluster.FitWithout(sets, gone)
	switch {
	case refusal != nil:
		// They have lost their room to something else.
		return nil
	case t.preempts:
		_, refusal = n.cluster.FitWithout(slices.Concat(own.sets, sets), append(gone, gangsOf(t.gone()...)...))
	default:
		if placement, refusal = n.cluster.FitBeside(own.sets, sets, placement); refusal == nil {
			own.placement = placement
		}
	}
	if refusal == nil {
		return nil
	}
	return &veto{by: n, onNodes: refusal, mayPreempt: true, isHeld: true, Verdict: plugin.Verdict{
		Code: plugin.DoesNotFit, Reason: "the room on its nodes is held for the first workload of ClusterQueue " + string(preemptors[0].queue),
		PodSet: kueue.PodSetReference(own.sets[min(refusal.PodSet, len(own.sets)-1)].Name), Shared: !n.seesMetadata,
	}}
}

// fitBeside reports whether a head leaves room for preemptors of its own tree.
func (r *round) fitBeside(h *head, preemptors ...*head) bool {
	if h.onNodes == nil || len(preemptors) == 0 {
		return true
	}
	ahead := r.nodes.nominatedOutside(r.tree)
	for _, p := range preemptors {
		ahead = append(ahead, nominationOf(p))
	}
	v := r.nodes.vetoBeside(h.hearing.trialOf(h.assignment), h.onNodes, ahead)
	if v != nil {
		r.setHeadWait(h.queue, h.wait.or(&wait{vetoes: []*veto{v}}))
	}
	return v == nil
}

// preemptorsFirst orders trees so that room on nodes is claimed before it is given out. That matters after a restart.
func (s *State) preemptorsFirst(trees []*tree) {
	if len(s.yielding) == 0 || !s.NeedsNodes() {
		return
	}
	preempting := map[*tree]bool{}
	for victim := range s.yielding {
		if q := victim.preemptor.queue; q != nil {
			preempting[q.tree] = true
		}
	}
	slices.SortStableFunc(trees, func(a, b *tree) int { return trueFirst(preempting[a], preempting[b]) })
}
