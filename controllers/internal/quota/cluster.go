package quota

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	quota "k8s.io/apiserver/pkg/quota/v1"

	quotav1 "sluice.dev/sluice/apis/quota/v1"
	"sluice.dev/sluice/controllers/internal/reconcile"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/tenant/keeper"
	"sluice.dev/sluice/internal/tenant/ledger"
)

const (
	intervalPerNamespace = 1500 * time.Microsecond
	longestInterval      = 1500 * time.Millisecond
)

// clusterController listens to the mapping, since a namespace has its place in the status even if it uses nothing.
type clusterController struct {
	controller[*quotav1.ClusterResourceQuota]
}

// StartCluster sets up the controller of ClusterResourceQuotas.
func StartCluster(env reconcile.Env, queue *reconcile.Queue) reconcile.Func {
	c := new(clusterController)
	c.Env, c.queue, c.write = env, queue, c.writeStatus
	c.source, c.recountPeriod, queue.Workers = "clusterresourcequota-controller", env.Quotas.ClusterRecountPeriod, env.Quotas.ClusterWorkers
	work := c.start(func(quota ledger.Quota) bool { return quota.Namespace == "" }, c.statusInterval)
	env.Quotas.Keeper.OnMapping(c)
	return work
}

// statusInterval grows with the status, since each write encodes the parts of all namespaces.
func (c *clusterController) statusInterval(key client.Key) time.Duration {
	var parts int
	if object := client.Get[*quotav1.ClusterResourceQuota](c.Cache, "", key.Name); object != nil {
		parts = len(object.Status.Namespaces)
	}
	return min(max(reconcile.StatusInterval, time.Duration(parts)*intervalPerNamespace), longestInterval)
}

func (c *clusterController) AddMapping(quota, _ string) {
	c.paced(client.KeyFor[*quotav1.ClusterResourceQuota]("", quota))
}

func (c *clusterController) RemoveMapping(quota, namespace string) { c.AddMapping(quota, namespace) }

func (c *clusterController) writeStatus(ctx context.Context, object *quotav1.ClusterResourceQuota, report keeper.Report) error {
	hard, updated := object.Spec.Quota.Hard, client.ShallowCopy(object)
	updated.Status = quotav1.ClusterResourceQuotaStatus{Total: corev1.ResourceQuotaStatus{Hard: hard, Used: report.Total}}
	for _, namespace := range slices.Sorted(maps.Keys(report.ByNamespace)) {
		updated.Status.Namespaces = append(updated.Status.Namespaces, quotav1.ResourceQuotaStatusByNamespace{
			Namespace: namespace, Status: corev1.ResourceQuotaStatus{Hard: hard, Used: report.ByNamespace[namespace]},
		})
	}
	sameTotal := sameStatus(object.Status.Total, updated.Status.Total)
	if sameTotal && slices.EqualFunc(object.Status.Namespaces, updated.Status.Namespaces, samePart) {
		return nil
	}
	// Clients wait for the limits, and for their namespace, to appear before they rely on them.
	if c.Quotas.Enforced != nil && promisesMore(object.Status, updated.Status) {
		if err := c.Quotas.Enforced(ctx, updated); err != nil {
			return fmt.Errorf("enforcing the quota: %w", reconcile.Retried(err))
		}
	}
	err := c.Client.UpdateStatus(ctx, updated)
	if !apierrors.IsRequestEntityTooLargeError(err) {
		return err
	}
	if sameTotal && len(object.Status.Namespaces) == 0 {
		return nil
	}
	c.warn(object, "StatusTooLarge", "status.namespaces is left out, as the object would be too large to store")
	updated.Status.Namespaces = nil
	return c.Client.UpdateStatus(ctx, updated)
}

// promisesMore is false if only the usage differs. That is the usual write, and needs nothing of the host.
func promisesMore(old, now quotav1.ClusterResourceQuotaStatus) bool {
	return !quota.Equals(old.Total.Hard, now.Total.Hard) ||
		!slices.EqualFunc(old.Namespaces, now.Namespaces, func(a, b quotav1.ResourceQuotaStatusByNamespace) bool { return a.Namespace == b.Namespace })
}

func sameStatus(a, b corev1.ResourceQuotaStatus) bool {
	return quota.Equals(a.Hard, b.Hard) && quota.Equals(a.Used, b.Used)
}

func samePart(a, b quotav1.ResourceQuotaStatusByNamespace) bool {
	return a.Namespace == b.Namespace && sameStatus(a.Status, b.Status)
}
