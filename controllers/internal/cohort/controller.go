// Package cohort keeps a Cohort's share in its status, and warns of one that is its own ancestor.
package cohort

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/controllers/internal/reconcile"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/events"
)

type controller struct{ reconcile.Env }

// Start sets the controller up.
func Start(env reconcile.Env, queue *reconcile.Queue) reconcile.Func {
	c := controller{env}
	reconcile.FollowReports[*kueue.Cohort](env, queue)
	reconcile.OnChange(env.Cache, func(_ client.Key, old, now *kueue.Cohort) {
		if now != nil && (old == nil || old.Spec.ParentName != now.Spec.ParentName) {
			c.warnOfCycle(now.Name)
		}
	})
	return c.reconcile
}

func (c controller) reconcile(ctx context.Context, key client.Key) error {
	report, err := c.Queues.Cohort(ctx, key.Name)
	cohort := client.Get[*kueue.Cohort](c.Cache, "", key.Name)
	if err != nil || cohort == nil || cohort.UID != report.UID || equality.Semantic.DeepEqual(cohort.Status, report.Status) {
		return err
	}
	updated := client.ShallowCopy(cohort)
	updated.Status = report.Status
	return c.Client.UpdateStatus(ctx, updated)
}

// warnOfCycle records Events, because a Cohort's status has no conditions.
func (c controller) warnOfCycle(name string) {
	var path []*kueue.Cohort
	var names []string
	for !slices.Contains(names, name) {
		cohort := client.Get[*kueue.Cohort](c.Cache, "", name)
		if cohort == nil {
			return
		}
		path, names, name = append(path, cohort), append(names, name), string(cohort.Spec.ParentName)
	}
	start := slices.Index(names, name)
	members := strings.Join(slices.Sorted(slices.Values(names[start:])), ", ")
	for _, cohort := range path[start:] {
		c.Events.Record(cohort, events.Event{
			Warning: true, Source: "cohort-controller", Reason: "CohortCycle",
			Message: "The parents of these Cohorts form a cycle, so the ClusterQueues under them admit nothing: " + members,
		})
	}
}
