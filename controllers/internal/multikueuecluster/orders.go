package multikueuecluster

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/client"
)

// orders implements courier.Orders in process.
type orders struct {
	cluster string
	client  client.Client
	cache   *client.Cache
}

func (o orders) Get(name string) *v1alpha1.Delivery {
	return client.Get[*v1alpha1.Delivery](o.cache, "", name)
}

func (o orders) List() []*v1alpha1.Delivery {
	return slices.DeleteFunc(client.List[*v1alpha1.Delivery](o.cache, ""), func(d *v1alpha1.Delivery) bool { return d.Spec.Copy.Cluster != o.cluster })
}

func (o orders) Create(ctx context.Context, order *v1alpha1.Delivery) error {
	if err := o.client.Create(ctx, order); err != nil {
		return err
	}
	return o.awaitCache(ctx, order.Name, nil)
}

func (o orders) UpdateStatus(ctx context.Context, order *v1alpha1.Delivery) error {
	before := o.Get(order.Name)
	if err := o.client.UpdateStatus(ctx, order); err != nil || order.Spec.Started || order.Status.Phase != v1alpha1.DeliveryRunning {
		return err
	}
	return o.awaitCache(ctx, order.Name, before)
}

// awaitCache is for news of a copy that runs. The dispatcher must have it by the time that the member counts as connected.
func (o orders) awaitCache(ctx context.Context, name string, before *v1alpha1.Delivery) error {
	return wait.PollUntilContextCancel(ctx, time.Millisecond, true, func(context.Context) (bool, error) { return o.Get(name) != before, nil })
}
