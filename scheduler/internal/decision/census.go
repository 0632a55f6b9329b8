package decision

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/queuestatus"
)

// Census reports on all queues and cohorts.
func (s *State) Census() queuestatus.Census {
	s.rebuild()
	census := queuestatus.Census{
		ClusterQueues: map[string]queuestatus.ClusterQueueCount{},
		LocalQueues:   map[types.NamespacedName]queuestatus.LocalQueueCount{},
		Cohorts:       map[string]queuestatus.CohortCount{},
	}
	tried := map[*localQueue]int32{}
	for name, q := range s.clusterQueues {
		if q.object == nil {
			continue
		}
		count := queuestatus.ClusterQueueCount{
			Object: q.object, Report: s.ClusterQueue(string(name)), Share: s.shareOf(q.node).perMille(), SkippedPreemptions: q.skippedPreemptions,
		}
		count.Inadmissible = count.Status.PendingWorkloads
		for _, lane := range q.line.ready {
			for _, e := range lane.entries {
				tried[e.local]++
				count.Inadmissible--
			}
		}
		census.ClusterQueues[string(name)] = count
	}
	for name, q := range s.localQueues {
		if q.object != nil {
			census.LocalQueues[name] = queuestatus.LocalQueueCount{Object: q.object, Report: s.LocalQueue(name), Inadmissible: q.pending() - tried[q]}
		}
	}
	for name, c := range s.cohorts {
		count := queuestatus.CohortCount{Share: s.shareOf(c.node).perMille()}
		if c.parent != nil {
			count.Parent = string(c.parent.name)
		}
		if c.node != nil {
			for at, a := range c.node.accounts {
				count.Quota = append(count.Quota, queuestatus.Quota{Flavor: at.flavor, Resource: at.resource, Quantity: a.quota.Quantity(at.resource)})
			}
		}
		census.Cohorts[string(name)] = count
	}
	return census
}

// Line returns the Workloads that wait for a ClusterQueue, in the order of their turns.
func (s *State) Line(name string) (line []*kueue.Workload) {
	q := s.clusterQueues[kueue.ClusterQueueReference(name)]
	if q == nil {
		return nil
	}
	var waiting []*entry
	for local := range q.locals {
		if local.pending() > 0 {
			waiting = slices.AppendSeq(waiting, maps.Keys(local.waiting))
		}
	}
	slices.SortFunc(waiting, q.compareTurns)
	for _, e := range waiting {
		line = append(line, e.object)
	}
	return line
}
