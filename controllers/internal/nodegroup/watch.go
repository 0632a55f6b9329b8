package nodegroup

import (
	"cmp"
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"

	"sluice.dev/sluice/controllers/internal/nodegroup/plan"
	"sluice.dev/sluice/internal/inform"
	"sluice.dev/sluice/internal/nodefit"
	"sluice.dev/sluice/internal/provisioning"
)

// watched is the host's objects that a plan reads, besides the targets.
type watched struct {
	requestClient                                         *provisioning.Client
	nodes, pods, daemonSets, budgets, requests, templates cache.SharedIndexInformer
	storage                                               []cache.SharedIndexInformer
}

// slim is what a store keeps in place of a large object.
type slim[T any] struct {
	metav1.ObjectMeta
	record T
}

func slimOf[T any](object metav1.Object, record T) *slim[T] {
	return &slim[T]{metav1.ObjectMeta{Namespace: object.GetNamespace(), Name: object.GetName(), ResourceVersion: object.GetResourceVersion()}, record}
}

func shrink(object any) (any, error) {
	switch object := object.(type) {
	case *corev1.Pod:
		return slimOf(object, plan.NewPod(object)), nil
	case *appsv1.DaemonSet:
		return slimOf(object, plan.NewDaemonSet(object)), nil
	case metav1.Object:
		nodefit.Trim(object)
	}
	return object, nil
}

// watch returns once all has been listed, and goes on until ctx ends.
func (c *controller) watch(ctx context.Context) (*watched, error) {
	requests, err := provisioning.NewClient(c.Host.Config)
	if err != nil {
		return nil, err
	}
	if err := requests.Install(ctx); err != nil {
		return nil, err
	}
	factory := informers.NewSharedInformerFactory(c.Host.Client, 0)
	core, storage := factory.Core().V1(), factory.Storage().V1()
	w := &watched{
		requestClient: requests, requests: requests.NewInformer(""), templates: core.PodTemplates().Informer(), nodes: core.Nodes().Informer(),
		daemonSets: factory.Apps().V1().DaemonSets().Informer(), budgets: factory.Policy().V1().PodDisruptionBudgets().Informer(),
		pods: coreinformers.NewFilteredPodInformer(c.Host.Client, metav1.NamespaceAll, 0, nil, func(options *metav1.ListOptions) {
			options.FieldSelector = "status.phase!=Succeeded,status.phase!=Failed"
		}),
		storage: []cache.SharedIndexInformer{
			core.PersistentVolumeClaims().Informer(), core.PersistentVolumes().Informer(),
			storage.CSIDrivers().Informer(), storage.CSINodes().Informer(), storage.StorageClasses().Informer(), storage.VolumeAttachments().Informer(),
		},
	}
	var filled []cache.DoneChecker
	for _, informer := range append([]cache.SharedIndexInformer{w.nodes, w.pods, w.daemonSets, w.budgets, w.requests, w.templates}, w.storage...) {
		if err := errors.Join(inform.OnChange(informer, c.notice), informer.SetTransform(shrink)); err != nil {
			return nil, err
		}
		c.queue.Go(func() { informer.RunWithContext(ctx) })
		filled = append(filled, informer.HasSyncedChecker())
	}
	if !cache.WaitFor(ctx, "", filled...) {
		return nil, ctx.Err()
	}
	return w, nil
}

func (c *controller) notice(old, now metav1.Object) {
	isDemand := false
	switch object := cmp.Or(now, old).(type) {
	case *corev1.Node:
		// When one comes or goes, somebody may have resized its target.
		if old == nil || now == nil {
			c.targets.doubt()
		}
	case *slim[*plan.Pod]:
		isDemand = object.record.IsUnschedulable
	case *provisioning.Request, *corev1.PodTemplate:
		isDemand = true
	}
	if isDemand {
		c.planSoon()
	} else {
		c.planLater()
	}
}

func (w *watched) state() *plan.State {
	state := &plan.State{
		Nodes: objectsOf[*corev1.Node](w.nodes), Pods: recordsOf[*plan.Pod](w.pods), DaemonSets: recordsOf[*plan.DaemonSet](w.daemonSets),
		Budgets: objectsOf[*policyv1.PodDisruptionBudget](w.budgets), Requests: objectsOf[*provisioning.Request](w.requests), Templates: objectsOf[*corev1.PodTemplate](w.templates),
	}
	for _, informer := range w.storage {
		state.Storage = append(state.Storage, objectsOf[metav1.Object](informer)...)
	}
	return state
}

func objectsOf[T any](informer cache.SharedIndexInformer) (objects []T) {
	for _, object := range informer.GetStore().List() {
		objects = append(objects, object.(T))
	}
	return objects
}

func recordsOf[T any](informer cache.SharedIndexInformer) (records []T) {
	for _, object := range informer.GetStore().List() {
		records = append(records, object.(*slim[T]).record)
	}
	return records
}
