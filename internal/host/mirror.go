package host

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"sluice.dev/sluice/internal/client"
)

// Mirror fills a cache with the host's Namespaces, LimitRanges, ResourceQuotas, RuntimeClasses and PriorityClasses,
// and keeps them current until ctx ends.
func (h *Host) Mirror(ctx context.Context, into *client.Cache) error {
	factory := informers.NewSharedInformerFactory(h.Client, 0)
	var filled []cache.DoneChecker
	for example, informer := range map[client.Object]cache.SharedIndexInformer{
		new(corev1.Namespace):           factory.Core().V1().Namespaces().Informer(),
		new(corev1.LimitRange):          factory.Core().V1().LimitRanges().Informer(),
		new(corev1.ResourceQuota):       factory.Core().V1().ResourceQuotas().Informer(),
		new(nodev1.RuntimeClass):        factory.Node().V1().RuntimeClasses().Informer(),
		new(schedulingv1.PriorityClass): factory.Scheduling().V1().PriorityClasses().Informer(),
	} {
		handler, err := informer.AddEventHandler(into.Mirror(example))
		if err != nil {
			return err
		}
		filled = append(filled, handler.HasSyncedChecker())
	}
	factory.Start(ctx.Done())
	if !cache.WaitFor(ctx, "", filled...) {
		return ctx.Err()
	}
	return nil
}
