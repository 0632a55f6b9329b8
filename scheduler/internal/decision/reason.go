package decision

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/amount"
	"sluice.dev/sluice/internal/workload"
)

// reason is why a Workload waits. It does not change once made. Its texts are Kueue's where Kueue has one,
// because people search for them and alert on them.
type reason struct {
	cause cause
	// subject is the queue that the cause names, or the flaw or error that it quotes.
	subject  string
	refusals []refusal
	// victims is how many Workloads a preemptor waits for.
	victims int
}

type cause int

const (
	noLocalQueue cause = iota
	localQueueStopped
	noClusterQueue
	clusterQueueInactive
	namespaceNotSelected
	flawedRequests
	noFlavor
	behindHead
	quotaClaimed
	writeRefused
	preempting
	victimsTaken
	yieldsToPreemptor
	podsNotReady
	failedChecks
	backingOff
	notRequeued
	behindNeighbour
	nodesClaimed
	pluginFailed
	needsTopology
)

// refusal is why one pod set has no flavor. Without a set, it is about the whole Workload.
type refusal struct {
	set       kueue.PodSetReference
	obstacles []obstacle
}

// obstacle is one thing against one flavor. Its kind says which other fields it has.
type obstacle struct {
	kind obstacleKind
	slot
	// detail is the taint, or the words of a plugin.
	detail                 string
	earlier, wanted, limit amount.Amount
}

type obstacleKind int

const (
	notCovered obstacleKind = iota
	untoleratedTaint
	otherNodes
	uncountable
	overCapacity
	quotaInUse
	vetoed
)

// conditionReason is that of the QuotaReserved condition.
func (r *reason) conditionReason() string {
	switch r.cause {
	case noLocalQueue, localQueueStopped, noClusterQueue, clusterQueueInactive, needsTopology:
		return kueue.WorkloadInadmissible
	case podsNotReady:
		return "Waiting"
	default:
		return "Pending"
	}
}

func (r *reason) message() string {
	switch r.cause {
	case noLocalQueue:
		return fmt.Sprintf("LocalQueue %s doesn't exist", r.subject)
	case localQueueStopped:
		return fmt.Sprintf("LocalQueue %s is inactive", r.subject)
	case noClusterQueue:
		return fmt.Sprintf("ClusterQueue %s doesn't exist", r.subject)
	case clusterQueueInactive:
		return fmt.Sprintf("ClusterQueue %s is inactive", r.subject)
	case namespaceNotSelected:
		return "Workload namespace doesn't match ClusterQueue selector"
	case flawedRequests:
		return workload.Truncate("resources validation failed: " + r.subject)
	case needsTopology:
		return workload.Truncate(fmt.Sprintf("%s, and %s; it can start if it only prefers that", workload.NoTopology, r.subject))
	case behindHead:
		return fmt.Sprintf("Waiting behind the first workload of ClusterQueue %s, which cannot be admitted yet", r.subject)
	case behindNeighbour:
		return fmt.Sprintf("Waiting behind an earlier workload of its namespace in ClusterQueue %s, which cannot be admitted yet", r.subject)
	case nodesClaimed:
		return fmt.Sprintf("The room on nodes that it needs is held for the first workload of ClusterQueue %s", r.subject)
	case pluginFailed:
		return workload.Truncate("A plugin failed, and will be asked again: " + r.subject)
	case quotaClaimed:
		return fmt.Sprintf("The unused quota that it needs is held for the first workload of ClusterQueue %s", r.subject)
	case writeRefused:
		return workload.Truncate("Its admission could not be stored, and will be tried again: " + r.subject)
	case preempting:
		return workload.Truncate(fmt.Sprintf("%s. Pending the preemption of %d workload(s)", describe(r.refusals), r.victims))
	case victimsTaken:
		return "Workload has overlapping preemption targets with another workload"
	case yieldsToPreemptor:
		return fmt.Sprintf("The unused quota that it needs is held for the workload that preempted it (UID: %s)", r.subject)
	case podsNotReady:
		return "waiting for all admitted workloads to be in PodsReady condition"
	case failedChecks:
		return "The workload has failed admission checks: " + r.subject
	case backingOff:
		return "Backing off after an eviction, until " + r.subject
	case notRequeued:
		return "Not requeued yet after an eviction: " + r.subject
	default:
		return workload.Truncate(describe(r.refusals))
	}
}

func describe(refusals []refusal) string {
	sets := make([]string, len(refusals))
	for i, r := range refusals {
		obstacles := make([]string, len(r.obstacles))
		for j, o := range r.obstacles {
			obstacles[j] = o.String()
		}
		slices.Sort(obstacles)
		if sets[i] = strings.Join(obstacles, ", "); r.set != "" {
			sets[i] = fmt.Sprintf("couldn't assign flavors to pod set %s: %s", r.set, sets[i])
		}
	}
	return strings.Join(sets, "; ")
}

func (o obstacle) String() string {
	switch o.kind {
	case notCovered:
		return fmt.Sprintf("resource %s unavailable in ClusterQueue", o.resource)
	case untoleratedTaint:
		return fmt.Sprintf("untolerated taint %s in flavor %s", o.detail, o.flavor)
	case otherNodes:
		return fmt.Sprintf("flavor %s doesn't match node affinity", o.flavor)
	case vetoed:
		if o.flavor == "" {
			return o.detail
		}
		return fmt.Sprintf("flavor %s: %s", o.flavor, o.detail)
	case uncountable:
		return fmt.Sprintf("insufficient quota for %s in flavor %s, the request is too large to count", o.resource, o.flavor)
	case overCapacity:
		return fmt.Sprintf("insufficient quota for %s in flavor %s, previously considered podsets requests (%s) + current podset request (%s) > maximum capacity (%s)",
			o.resource, o.flavor, o.earlier.Text(o.resource), o.wanted.Text(o.resource), o.limit.Text(o.resource))
	default:
		return fmt.Sprintf("insufficient unused quota for %s in flavor %s, %s more needed", o.resource, o.flavor, o.wanted.Minus(o.limit).Text(o.resource))
	}
}

// sameCause reports whether two reasons, which may be nil, differ at most by how much is missing.
func (r *reason) sameCause(other *reason) bool {
	if r == other || r == nil || other == nil {
		return r == other
	}
	return r.cause == other.cause && r.subject == other.subject && slices.EqualFunc(r.refusals, other.refusals, func(a, b refusal) bool {
		return a.set == b.set && slices.EqualFunc(a.obstacles, b.obstacles, func(x, y obstacle) bool {
			if x.kind == quotaInUse {
				x.limit = y.limit
			}
			if x.kind == vetoed && sameMessage(x.detail, y.detail) {
				x.detail = y.detail
			}
			return x == y
		})
	})
}

// shortfalls matches the only numbers in a message that move with other Workloads' usage.
var shortfalls = regexp.MustCompile(`, \S+ more needed|\d+ workload\(s\)|0/\d+ nodes| \(pods placed: \d+ of \d+\)|[:,] [\d.]+[a-zA-Z]* `)

// sameMessage is sameCause for a stored condition, of which only the text is left after a restart.
func sameMessage(a, b string) bool {
	return a == b || shortfalls.ReplaceAllString(a, "") == shortfalls.ReplaceAllString(b, "")
}
