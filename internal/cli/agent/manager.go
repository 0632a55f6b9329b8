package agent

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/inform"
	"sluice.dev/sluice/internal/multikueue"
)

const (
	deliveries, members = "deliveries", "memberclusters"
	requestTimeout      = 10 * time.Second
)

// manager is what an agent sees of it. It implements courier.Orders.
type manager struct {
	cluster  string
	client   *rest.RESTClient
	informer cache.SharedIndexInformer
}

func newManager(config *rest.Config, cluster string) (*manager, error) {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(v1alpha1.GroupVersion(), &v1alpha1.Delivery{}, &v1alpha1.DeliveryList{}, &v1alpha1.MemberCluster{})
	metav1.AddToGroupVersion(scheme, v1alpha1.GroupVersion())
	config.APIPath, config.GroupVersion, config.NegotiatedSerializer = "/apis", new(v1alpha1.GroupVersion()), serializer.NewCodecFactory(scheme).WithoutConversion()
	// The courier's few workers are the limit.
	config.QPS = -1
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, err
	}
	own := cache.NewListWatchFromClient(client, deliveries, metav1.NamespaceAll, fields.OneTermEqualSelector(multikueue.ClusterField, cluster))
	return &manager{cluster: cluster, client: client, informer: cache.NewSharedIndexInformer(own, new(v1alpha1.Delivery), 0, nil)}, nil
}

// awaitMembership outwaits a manager that is away or not set up yet, and fails for what no waiting mends.
func (m *manager) awaitMembership(ctx context.Context, interval time.Duration) error {
	log := logChanges(ctx, "Connected to the manager", "Waiting for the manager, and for its MemberCluster "+m.cluster)
	for ctx.Err() == nil {
		member, err := m.member(ctx)
		switch {
		case apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err):
			// It is not wrapped, or it would be explained as an error of the member's.
			return fmt.Errorf("--manager-kubeconfig does not have the credentials of the agent of %q: %s", m.cluster, err.Error())
		case err == nil && member.Spec.SyncMode != v1alpha1.SyncPull:
			return fmt.Errorf("the MemberCluster %q has syncMode %s, so the manager delivers to it; an agent needs Pull", m.cluster, member.Spec.SyncMode)
		}
		if log(err); err == nil {
			break
		}
		pause(ctx, interval, nil)
	}
	return nil
}

func (m *manager) member(ctx context.Context) (*v1alpha1.MemberCluster, error) {
	member := new(v1alpha1.MemberCluster)
	return member, m.client.Get().Resource(members).Name(m.cluster).SubResource("status").Timeout(requestTimeout).Do(ctx).Into(member)
}

// beat sends the heartbeat, with the member's capacity. Without a report, the last one stands.
func (m *manager) beat(ctx context.Context, report *v1alpha1.MemberReport) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		member, err := m.member(ctx)
		if err != nil {
			return err
		}
		member.Status.MemberReport, member.Status.LastHeartbeatTime = ptr.Deref(report, member.Status.MemberReport), new(metav1.NowMicro())
		return m.client.Put().Resource(members).Name(m.cluster).SubResource("status").Body(member).Do(ctx).Error()
	})
}

// watch returns once the cluster's Deliveries are known, or ctx has ended.
func (m *manager) watch(ctx context.Context, running *sync.WaitGroup, changed func(*v1alpha1.Delivery)) error {
	if err := inform.OnChange(m.informer, func(old, now *v1alpha1.Delivery) { changed(cmp.Or(now, old)) }); err != nil {
		return err
	}
	running.Go(func() { m.informer.RunWithContext(ctx) })
	select {
	case <-m.informer.HasSyncedChecker().Done():
	case <-ctx.Done():
	}
	return nil
}

func (m *manager) Get(name string) *v1alpha1.Delivery {
	item, _, _ := m.informer.GetStore().GetByKey(name) // An informer's store has no errors.
	order, _ := item.(*v1alpha1.Delivery)
	return order
}

func (m *manager) List() (orders []*v1alpha1.Delivery) {
	for _, item := range m.informer.GetStore().List() {
		orders = append(orders, item.(*v1alpha1.Delivery))
	}
	return orders
}

func (m *manager) Create(ctx context.Context, order *v1alpha1.Delivery) error {
	return m.client.Post().Resource(deliveries).Body(order).Do(ctx).Error()
}

func (m *manager) UpdateStatus(ctx context.Context, order *v1alpha1.Delivery) error {
	return m.client.Put().Resource(deliveries).Name(order.Name).SubResource("status").Body(order).Do(ctx).Error()
}
