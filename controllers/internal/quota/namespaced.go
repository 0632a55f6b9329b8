package quota

import (
	"context"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	quota "k8s.io/apiserver/pkg/quota/v1"

	"sluice.dev/sluice/controllers/internal/reconcile"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/host"
	"sluice.dev/sluice/internal/tenant/evaluator"
	"sluice.dev/sluice/internal/tenant/keeper"
	"sluice.dev/sluice/internal/tenant/ledger"
)

type namespacedController struct {
	controller[*corev1.ResourceQuota]
}

// StartNamespaced sets up the controller of ResourceQuotas.
func StartNamespaced(env reconcile.Env, queue *reconcile.Queue) reconcile.Func {
	c := new(namespacedController)
	c.Env, c.queue, c.write = env, queue, c.writeOwn
	c.source, c.recountPeriod, queue.Workers = "resourcequota-controller", env.Quotas.NamespacedRecountPeriod, env.Quotas.NamespacedWorkers
	if env.Host != nil {
		c.write = c.writeBesideHost
	}
	return c.start(func(quota ledger.Quota) bool { return quota.Namespace != "" }, func(client.Key) time.Duration { return reconcile.StatusInterval })
}

func (c *namespacedController) writeOwn(ctx context.Context, object *corev1.ResourceQuota, report keeper.Report) error {
	updated := client.ShallowCopy(object)
	if updated.Status = (corev1.ResourceQuotaStatus{Hard: object.Spec.Hard, Used: report.Total}); sameStatus(object.Status, updated.Status) {
		return nil
	}
	return c.Client.UpdateStatus(ctx, updated)
}

// writeBesideHost sets only the figures that the host's controller cannot compute, and therefore keeps. That one
// counts Sluice's objects itself, copies the limits, and drops a figure whose limit has gone.
func (c *namespacedController) writeBesideHost(ctx context.Context, object *corev1.ResourceQuota, report keeper.Report) error {
	used := corev1.ResourceList{}
	maps.Copy(used, object.Status.Used)
	maps.Copy(used, quota.Mask(report.Total, []corev1.ResourceName{evaluator.PendingWorkloads, evaluator.AdmittedWorkloads}))
	if quota.Equals(used, object.Status.Used) {
		return nil
	}
	updated := object.DeepCopy()
	updated.Status.Used = used
	_, err := c.Host.Client.CoreV1().ResourceQuotas(object.Namespace).UpdateStatus(ctx, updated, metav1.UpdateOptions{FieldManager: host.Name})
	if client.IsRefusal(err) {
		return reconcile.Retried(err)
	}
	return err
}
