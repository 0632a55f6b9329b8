package estimator

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"sluice.dev/sluice/internal/nodefit"
)

// Follow returns once the server knows a cluster's Nodes, Pods and storage, and keeps it current until ctx ends.
func (s *Server) Follow(ctx context.Context, cluster kubernetes.Interface) error {
	core, storage := cluster.CoreV1().RESTClient(), cluster.StorageV1().RESTClient()
	all, takesRoom := fields.Everything(), fields.ParseSelectorOrDie("spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed")
	var synced []cache.InformerSynced
	for _, source := range []struct {
		client   rest.Interface
		resource string
		example  runtime.Object
		selector fields.Selector
	}{
		{core, "nodes", new(corev1.Node), all},
		{core, "pods", new(corev1.Pod), takesRoom},
		{core, "persistentvolumeclaims", new(corev1.PersistentVolumeClaim), all},
		{core, "persistentvolumes", new(corev1.PersistentVolume), all},
		{storage, "csidrivers", new(storagev1.CSIDriver), all},
		{storage, "csinodes", new(storagev1.CSINode), all},
		{storage, "storageclasses", new(storagev1.StorageClass), all},
		{storage, "volumeattachments", new(storagev1.VolumeAttachment), all},
	} {
		// An informer would retry a refusal for ever, and the server would never start.
		err := source.client.Get().Resource(source.resource).Param("limit", "1").Do(ctx).Error()
		if apierrors.IsNotFound(err) && source.resource == "pods" {
			klog.FromContext(ctx).Info("The member serves no Pods, so its Nodes count as empty")
			continue
		} else if err != nil {
			return fmt.Errorf("listing %s: %w", source.resource, err)
		}
		_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
			ListerWatcher: cache.NewListWatchFromClient(source.client, source.resource, metav1.NamespaceAll, source.selector),
			ObjectType:    source.example, Transform: slim,
			Handler: cache.ResourceEventHandlerFuncs{AddFunc: s.put, UpdateFunc: func(_, now any) { s.put(now) }, DeleteFunc: s.remove},
		})
		go informer.RunWithContext(ctx)
		synced = append(synced, informer.HasSynced)
	}
	cache.WaitForCacheSync(ctx.Done(), synced...)
	return ctx.Err()
}

// slimPod is what is kept of a Pod. Its needs are nil if it takes no room.
type slimPod struct {
	name  types.NamespacedName
	needs *nodefit.Pod
}

// GetObjectMeta is how an informer names it.
func (p *slimPod) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{Namespace: p.name.Namespace, Name: p.name.Name}
}

func slim(received any) (any, error) {
	switch object := received.(type) {
	case *corev1.Pod:
		return &slimPod{types.NamespacedName{Namespace: object.Namespace, Name: object.Name}, nodefit.NewPod(object)}, nil
	case metav1.Object:
		nodefit.Trim(object)
	}
	return received, nil
}

func (s *Server) put(object any) {
	s.change(func() {
		switch pod, isPod := object.(*slimPod); {
		case !isPod:
			s.cluster.Set(object.(metav1.Object))
		case pod.needs != nil:
			s.cluster.SetPod(pod.needs)
		default:
			s.cluster.DeletePod(pod.name)
		}
	})
}

func (s *Server) remove(object any) {
	if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = missed.Obj
	}
	s.change(func() {
		if pod, isPod := object.(*slimPod); isPod {
			s.cluster.DeletePod(pod.name)
		} else {
			s.cluster.Delete(object.(metav1.Object))
		}
	})
}

func (s *Server) change(step func()) {
	s.lock.Lock()
	defer s.lock.Unlock()
	step()
	// Nothing waits here for a change, and their record would only grow.
	s.cluster.TakeChanges()
}
