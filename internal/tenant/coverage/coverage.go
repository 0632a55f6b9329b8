// Package coverage says which of the host's writes must be reviewed for ClusterResourceQuotas. The webhooks fail
// closed, so whatever they match depends on Sluice being up, and they match as little as they can.
package coverage

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	quotav1 "sluice.dev/sluice/apis/quota/v1"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/host"
)

// Route is where the host posts its reviews. It is a resource to the authorizer, and is not in discovery.
const Route = "/apis/quota.openshift.io/v1/quotareviews"

// Webhooks adds those for the quotas in a cache to some others.
type Webhooks struct {
	host.Webhooks
	Cache *client.Cache
}

// List implements host.Webhooks.
func (w Webhooks) List() []host.Webhook {
	return append(w.Webhooks.List(), webhooksFor(w.quotas(), client.List[*corev1.Namespace](w.Cache, ""))...)
}

func (w Webhooks) quotas() []*quotav1.ClusterResourceQuota {
	return client.List[*quotav1.ClusterResourceQuota](w.Cache, "")
}

// Listen implements host.Webhooks.
func (w Webhooks) Listen(listener func()) {
	w.Webhooks.Listen(listener)
	w.Cache.Listen(func(changes []client.Change) {
		if slices.ContainsFunc(changes, w.matters) {
			listener()
		}
	})
}

func (w Webhooks) matters(change client.Change) bool {
	old, latest := change.Old, change.Latest()
	comesOrGoes := old == nil || change.New == nil
	switch latest.(type) {
	case *quotav1.ClusterResourceQuota:
		return comesOrGoes || old.GetGeneration() != latest.GetGeneration()
	case *corev1.Namespace:
		changed := comesOrGoes || latest.GetDeletionTimestamp() != nil ||
			!maps.Equal(old.GetAnnotations(), latest.GetAnnotations()) || !maps.Equal(old.GetLabels(), latest.GetLabels())
		return changed && slices.ContainsFunc(w.quotas(), func(q *quotav1.ClusterResourceQuota) bool { return len(q.Spec.Selector.AnnotationSelector) > 0 })
	}
	return false
}

// Knows reports whether List has caught up with what another cache has of a quota, and of the namespaces that it selects.
func (w Webhooks) Knows(quota string, other *client.Cache) bool {
	theirs, ours := client.Get[*quotav1.ClusterResourceQuota](other, "", quota), client.Get[*quotav1.ClusterResourceQuota](w.Cache, "", quota)
	switch {
	case theirs == nil:
		return true
	case ours == nil || ours.UID != theirs.UID || ours.Generation != theirs.Generation:
		return false
	case len(ours.Spec.Selector.AnnotationSelector) == 0:
		return true
	}
	selects := anyOf(ours.Spec.Selector)
	return !slices.ContainsFunc(client.List[*corev1.Namespace](other, ""), func(namespace *corev1.Namespace) bool {
		known := client.Get[*corev1.Namespace](w.Cache, "", namespace.Name)
		return known != nil && selects(namespace) && !selects(known)
	})
}
