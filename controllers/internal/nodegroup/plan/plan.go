// Package plan decides which node groups grow and shrink.
//
// Make is a pure function of the cluster's state and the time. All that one plan must remember for the next is in
// the status of a NodeGroup, and all that has been done is read from the cluster again: a node is coming because the
// target is larger than the group, not because a plan asked for it. So a plan can be dropped at any step.
package plan

import (
	"math/rand/v2"
	"time"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/provisioning"
)

// State is all that a plan rests on. Its lists are in no order, and nothing in it is changed.
type State struct {
	Groups []Group
	Nodes  []*corev1.Node
	// Storage is the storage objects that node fit reads.
	Storage    []metav1.Object
	Pods       []*Pod
	DaemonSets []*DaemonSet
	Budgets    []*policyv1.PodDisruptionBudget

	Requests  []*provisioning.Request
	Templates []*corev1.PodTemplate
	// Workloads is those that hold quota, and run in this cluster.
	Workloads      []*kueue.Workload
	Flavors        []*kueue.ResourceFlavor
	LimitRanges    []*corev1.LimitRange
	RuntimeClasses []*nodev1.RuntimeClass
}

// Group is a NodeGroup, and what it scales.
type Group struct {
	*v1alpha1.NodeGroup
	Target Target
}

// Target is the object with the scale subresource.
type Target struct {
	// Fault says why it cannot be read. The other fields are then empty.
	Fault string
	// Replicas is how many machines it should have, and Made how many it says that it has.
	Replicas, Made int32
	Annotations    map[string]string
	// GrowOnly says why its Machines are not known. It is empty if they are.
	GrowOnly string
	Machines []*Machine
	// Refusal is the host's answer to the group's last resize, if that was refused and no stored plan has seen it.
	Refusal string
}

// Machine is one of Cluster API's.
type Machine struct {
	Namespace, Name, ResourceVersion string
	// Set tells the MachineSets of a MachineDeployment apart.
	Set types.UID
	// ProviderID and Node lead to its Node. Each is empty at first.
	ProviderID, Node string
	// IsMarked says that Sluice has named it as the next to go.
	IsMarked, IsMarkedByAnother, IsDeleting bool
}

// Plan is what to do.
type Plan struct {
	Groups []GroupPlan
	// Nodes are those of no group that must lose Sluice's taints.
	Nodes   []*corev1.Node
	Answers []Answer
	// Notices are true of pending Pods now. Each plan repeats them.
	Notices []Notice
	// Next is when a timer ends, or zero if none runs.
	Next time.Time
}

// GroupPlan is what to do to one group. Nothing may be done unless the status is stored.
type GroupPlan struct {
	// Group has the new status. IsChanged is false if that is the old one.
	Group     *v1alpha1.NodeGroup
	IsChanged bool
	// Decisions are taken by storing the status.
	Decisions []Decision
	// Nodes have other taints than before, or are cordoned or uncordoned.
	Nodes     []*corev1.Node
	Evictions []Eviction
	// Machines are to be marked if they are not, and the reverse.
	Machines []*Machine
	Resize   *Resize
}

// Answer is a ProvisioningRequest with a new status. The Decision is empty if only a message has changed.
type Answer struct {
	Request  *provisioning.Request
	Decision Decision
}

// Eviction asks a Pod to leave a node of a group.
type Eviction struct {
	Group        string
	Pod          *Pod
	GraceSeconds int64
}

// Resize sets the replicas of a target that has not changed since it was read.
type Resize struct {
	To int32
	// Vacated is the nodes that will go. They must still be empty.
	Vacated []string
	// Decision is taken once the host has accepted it.
	Decision Decision
}

// Decision is for an Event and a counter.
type Decision struct {
	Reason, Message string
	IsFailure       bool
	// Nodes is how many it is about.
	Nodes int32
}

// Notice tells the owner of a Pod what is done for it.
type Notice struct {
	Pod             *Pod
	Reason, Message string
}

// planner is the work on one plan.
type planner struct {
	Options
	*clock
	*board
	state  *State
	random *rand.Rand
	plan   Plan

	// groups is by name, and nodes from old to new.
	groups []*group
	nodes  []*node
	// open is the nodes that take pods now, from old to new, so that a node which arrives moves no pod that had a place.
	open []*node
	// running has the Workloads by the gangs of their Pods.
	running map[gang]*kueue.Workload
	// unneeded is in the order in which they would go.
	unneeded []candidate
}

// Make returns the plan for a state.
func Make(options Options, state *State, now time.Time) Plan {
	// The status keeps microseconds.
	now = now.Truncate(time.Microsecond)
	p := &planner{Options: options, clock: &clock{now: now}, state: state, random: rand.New(rand.NewPCG(uint64(now.UnixMicro()), 0))}
	p.readGroups()
	p.readNodes()
	p.readWorkloads()
	for _, g := range p.groups {
		p.followRefusal(g)
		p.followRemovals(g)
		p.followScaleUp(g)
	}

	// Room goes to those who have been promised it, then to those who would take it anyway, then to those who ask.
	p.setUpBoard()
	requests := p.readRequests()
	booked, stranded := p.bookRequests(requests)
	p.bookWorkloads(booked)
	p.rehouseDrained()
	p.servePods(stranded)
	p.serveRequests(requests)

	for _, g := range p.groups {
		p.enlarge(g)
	}
	p.findUnneeded()
	p.startRemovals()
	for _, g := range p.groups {
		p.drain(g)
		p.reduce(g)
	}
	p.markNodes()
	for _, g := range p.groups {
		p.plan.Groups = append(p.plan.Groups, p.conclude(g))
	}
	p.plan.Next = p.next
	return p.plan
}
