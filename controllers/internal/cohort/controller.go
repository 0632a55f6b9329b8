// Package cohort warns of a Cohort that is its own ancestor. A Cohort's status has no conditions, so the
// warning is an Event.
package cohort

import (
	"context"
	"slices"
	"strings"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/controllers/internal/reconcile"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/events"
)

// Start sets the controller up.
func Start(env reconcile.Env, queue *reconcile.Queue) reconcile.Func {
	reconcile.OnChange(env.Cache, func(key client.Key, old, now *kueue.Cohort) {
		if now != nil && (old == nil || old.Spec.ParentName != now.Spec.ParentName) {
			queue.Add(key)
		}
	})
	return func(_ context.Context, key client.Key) error {
		var path []*kueue.Cohort
		var names []string
		name := key.Name
		for !slices.Contains(names, name) {
			cohort := client.Get[*kueue.Cohort](env.Cache, "", name)
			if cohort == nil {
				return nil
			}
			path, names, name = append(path, cohort), append(names, name), string(cohort.Spec.ParentName)
		}
		start := slices.Index(names, name)
		members := strings.Join(slices.Sorted(slices.Values(names[start:])), ", ")
		for _, cohort := range path[start:] {
			env.Events.Record(cohort, events.Event{
				Warning: true, Source: "cohort-controller", Reason: "CohortCycle",
				Message: "The parents of these Cohorts form a cycle, so the ClusterQueues under them admit nothing: " + members,
			})
		}
		return nil
	}
}
