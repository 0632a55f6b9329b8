package nodefit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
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
	// victims is nil unless the question was FitWithout's.
	victims sets.Set[types.NamespacedName]
	// yielded says that the pods of homeless holds got some of what the victims would free.
	yielded bool
	// room is nil if those, or other pods of the question, were in the way. Changes keeps it up to date.
	room *room
}

// room has the most pods of the refused set that each node has been seen to take. Nodes that lose room go unseen, so
// the set cannot fit before the total is enough.
type room struct {
	// shares is by the name of the node.
	shares []Share
	total  int64
}

func (r *room) raise(node string, count int32) {
	i, found := slices.BinarySearchFunc(r.shares, node, func(s Share, node string) int { return strings.Compare(s.Node, node) })
	if !found {
		r.shares = slices.Insert(r.shares, i, Share{Node: node})
	}
	if gain := count - r.shares[i].Count; gain > 0 {
		r.shares[i].Count, r.total = count, r.total+int64(gain)
	}
}

func (r *Refusal) mentions(reason string) bool {
	return slices.ContainsFunc(r.Reasons, func(given Reason) bool { return given.Text == reason })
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

func joinReasons(reasons []string) string { return strings.Join(reasons, ", ") }

func rankReasons(nodesByReason map[string]int) (reasons []Reason) {
	for text, nodes := range nodesByReason {
		reasons = append(reasons, Reason{Text: text, Nodes: nodes})
	}
	slices.SortFunc(reasons, func(a, b Reason) int { return cmp.Or(cmp.Compare(b.Nodes, a.Nodes), cmp.Compare(a.Text, b.Text)) })
	return reasons
}
