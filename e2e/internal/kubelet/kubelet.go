// Package kubelet stands in for the kubelets of all Nodes. It keeps them ready, and reports of their Pods what a real
// one would, without running anything. A Pod runs until an annotation says otherwise, or until it is deleted.
package kubelet

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
)

const workers = 4

// Kubelet remembers what it did to Pods.
type Kubelet struct {
	client kubernetes.Interface
	nodes  corelisters.NodeLister
	pods   corelisters.PodLister
	// queue holds Nodes, which have no namespace, and Pods.
	queue workqueue.TypedRateLimitingInterface[cache.ObjectName]

	mu              sync.Mutex
	started, killed []*corev1.Pod
}

// Start runs a Kubelet until ctx ends.
func Start(ctx context.Context, client kubernetes.Interface) (*Kubelet, error) {
	factory := informers.NewSharedInformerFactory(client, 0)
	nodes, pods := factory.Core().V1().Nodes(), factory.Core().V1().Pods()
	k := &Kubelet{
		client: client, nodes: nodes.Lister(), pods: pods.Lister(),
		queue: workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedItemBasedRateLimiter[cache.ObjectName]()),
	}
	context.AfterFunc(ctx, k.queue.ShutDown)
	enqueue := func(object any) { k.queue.Add(cache.MetaObjectToName(object.(metav1.Object))) }
	for _, informer := range []cache.SharedIndexInformer{nodes.Informer(), pods.Informer()} {
		_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: enqueue, UpdateFunc: func(_, object any) { enqueue(object) }})
		if err != nil {
			return nil, err
		}
	}
	factory.Start(ctx.Done())
	for range workers {
		go k.work(ctx)
	}
	return k, nil
}

// Started lists the Pods that it has started, in order.
func (k *Kubelet) Started() []*corev1.Pod {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clone(k.started)
}

// Killed lists the Pods that it has stopped because they were deleted while they ran.
func (k *Kubelet) Killed() []*corev1.Pod {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clone(k.killed)
}

func (k *Kubelet) work(ctx context.Context) {
	for {
		name, shutDown := k.queue.Get()
		if shutDown {
			return
		}
		reconcile := k.syncPod
		if name.Namespace == "" {
			reconcile = k.syncNode
		}
		// After a conflict, the newer version brings the object back.
		if err := reconcile(ctx, name); err == nil || apierrors.IsNotFound(err) || apierrors.IsConflict(err) || ctx.Err() != nil {
			k.queue.Forget(name)
		} else {
			klog.FromContext(ctx).Error(err, "The test kubelet will try again", "object", name)
			k.queue.AddRateLimited(name)
		}
		k.queue.Done(name)
	}
}
