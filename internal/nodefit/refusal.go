package nodefit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Refusal says why there is no node for some pod.
type Refusal struct {
	// PodSet is the index of that pod's set, and Placed how many of the set had found a node before it.
	PodSet int
	Placed int32
	// Nodes is how many were considered. One of them can count under several Reasons, which go from common to rare.
	Nodes   int
	Reasons []Reason
	// Unresolvable means that taking pods away would not help. If false, it still might not.
	Unresolvable bool
	// Err is set, and no number is, if a plugin could not judge.
	Err error

	// podSets is the question, and reads the storage objects on which the answer rests.
	podSets []PodSet
	reads   []storageKey
}

// Reason is why some nodes refuse.
type Reason struct {
	Text  string
	Nodes int
}

// String reads like kube-scheduler's message.
func (r *Refusal) String() string {
	if r.Err != nil {
		return r.Err.Error()
	}
	summary := fmt.Sprintf("0/%d nodes are available", r.Nodes)
	if len(r.Reasons) == 0 {
		return summary
	}
	var counted []string
	for _, reason := range r.Reasons {
		counted = append(counted, fmt.Sprintf("%d %s", reason.Nodes, reason.Text))
	}
	return summary + ": " + joinReasons(counted)
}

// Cause is the same for refusals that differ only in their numbers.
func (r *Refusal) Cause() string {
	if r.Err != nil {
		return r.Err.Error()
	}
	var texts []string
	for _, reason := range r.Reasons {
		texts = append(texts, reason.Text)
	}
	slices.Sort(texts)
	return joinReasons(texts)
}

func joinReasons(reasons []string) string { return strings.Join(reasons, ", ") }

func rankReasons(nodesByReason map[string]int) (reasons []Reason) {
	for text, nodes := range nodesByReason {
		reasons = append(reasons, Reason{Text: text, Nodes: nodes})
	}
	slices.SortFunc(reasons, func(a, b Reason) int { return cmp.Or(cmp.Compare(b.Nodes, a.Nodes), cmp.Compare(a.Text, b.Text)) })
	return reasons
}
