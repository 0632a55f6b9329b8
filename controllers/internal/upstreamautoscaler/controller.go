// Package upstreamautoscaler keeps the Deployment of Kubernetes' cluster autoscaler in step with the Configuration.
// In any mode but External it removes that Deployment, since two autoscalers would undo each other's work.
package upstreamautoscaler

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/controllers/internal/reconcile"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/host"
	"sluice.dev/sluice/internal/provisioning"
)

// Start sets the controller up. It has one key, so its function never runs twice at once.
func Start(env reconcile.Env, queue *reconcile.Queue) reconcile.Func {
	h := env.Host
	key := client.KeyFor[*appsv1.Deployment](h.Namespace, host.UpstreamAutoscaler)
	queue.Add(key)
	var present cache.Store
	return func(ctx context.Context, _ client.Key) (err error) {
		if present == nil {
			if present, err = h.Watch(ctx, appsv1.SchemeGroupVersion.WithResource("deployments"), key.Namespace, key.Name, func() { queue.Add(key) }); err != nil {
				return err
			}
		}
		if env.Settings.AutoscalerMode() == v1alpha1.AutoscalerExternal {
			return reconcile.Retried(apply(ctx, h, env.Settings.ForHost(h.Version).ClusterAutoscaler))
		}
		for _, object := range present.List() {
			klog.FromContext(ctx).Info("Removing the upstream autoscaler: clusterAutoscaler.mode is not External", "deployment", key.Name)
			options := metav1.NewPreconditionDeleteOptions(string(object.(metav1.Object).GetUID()))
			err = h.Client.AppsV1().Deployments(key.Namespace).Delete(ctx, key.Name, *options)
		}
		return reconcile.Retried(err)
	}
}

// apply installs ProvisioningRequests first, without which the autoscaler would not start.
func apply(ctx context.Context, h *host.Host, options *v1alpha1.ClusterAutoscaler) error {
	requests, err := provisioning.NewClient(h.Config)
	if err != nil {
		return err
	}
	if err := requests.Install(ctx); err != nil {
		return err
	}
	return host.Apply(ctx, h.Dynamic, deployment(h.Namespace, options))
}
