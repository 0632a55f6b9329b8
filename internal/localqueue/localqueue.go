// Package localqueue makes the queue of `sluice serve --local-queue`, whose quota is this machine.
package localqueue

import (
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/machine"
)

const (
	// name is that of the flavor and of the ClusterQueue.
	name = "local"
	// DefaultQueue is the LocalQueue that work goes to unless it names another.
	DefaultQueue = "default"
	// measuredAnnotation has the quota that the ClusterQueue was last given. While it has no other, nobody has edited it.
	measuredAnnotation = "sluice.dev/measured-quota"
)

// Ensure creates the objects that are missing. Of one that exists it changes only a quota that nobody has edited.
func Ensure(ctx context.Context, c client.Client) error {
	log := klog.FromContext(ctx)
	quota, err := measure()
	if err != nil {
		return err
	}
	gpus, gpuErr := machine.GPUs(ctx)
	if gpuErr != nil {
		log.Error(gpuErr, "Could not count the GPUs: a new local queue gets none, and one that exists keeps its quota")
	} else if len(gpus) > 0 {
		quota[machine.GPUResource] = *resource.NewQuantity(int64(len(gpus)), resource.DecimalSI)
	}

	if _, err := obtain(ctx, c, &kueue.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: name}}); err != nil {
		return tolerate(log, err)
	}
	cluster, err := obtain(ctx, c, withQuota(&kueue.ClusterQueue{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: kueue.ClusterQueueSpec{NamespaceSelector: new(metav1.LabelSelector)},
	}, quota))
	if err == nil && gpuErr == nil {
		err = follow(ctx, c, cluster, quota)
	}
	if err != nil {
		return tolerate(log, err)
	}
	local, err := obtain(ctx, c, &kueue.LocalQueue{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: DefaultQueue}, Spec: kueue.LocalQueueSpec{ClusterQueue: name},
	})
	if err == nil && local.Spec.ClusterQueue != name {
		log.Info("The default LocalQueue leads to another ClusterQueue than the local one, and is left so", "clusterQueue", local.Spec.ClusterQueue)
	}
	return tolerate(log, err)
}

// tolerate lets a full server start, because only then can objects be deleted.
func tolerate(log klog.Logger, err error) error {
	if client.IsFull(err) {
		log.Error(err, "Skipped the local queue, until the next start")
		return nil
	}
	return err
}

func measure() (corev1.ResourceList, error) {
	memory, err := machine.Memory()
	if err != nil {
		return nil, fmt.Errorf("measuring the memory: %w", err)
	}
	const mebibyte = 1 << 20
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewQuantity(int64(runtime.NumCPU()), resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(memory/mebibyte*mebibyte, resource.BinarySI),
	}, nil
}

// obtain returns the stored object, after creating it if there is none.
func obtain[T client.Object](ctx context.Context, c client.Client, object T) (T, error) {
	key := client.KeyOf(object)
	stored, err := c.Get(ctx, key)
	if apierrors.IsNotFound(err) {
		if err = c.Create(ctx, object); err == nil {
			klog.FromContext(ctx).Info("Created for the local queue", "object", key.String())
		}
		// Another replica may have been first.
		if err == nil || apierrors.IsAlreadyExists(err) {
			stored, err = c.Get(ctx, key)
		}
	}
	if err != nil {
		return object, fmt.Errorf("%s: %w", key, err)
	}
	return stored.(T), nil
}

// follow keeps an unedited quota in step with the machine.
func follow(ctx context.Context, c client.Client, queue *kueue.ClusterQueue, quota corev1.ResourceList) error {
	log, present := klog.FromContext(ctx), quotaOf(queue)
	switch {
	case describe(present) == describe(quota):
		log.Info("The local queue has all of this machine", "quota", describe(quota))
	case describe(present) != queue.Annotations[measuredAnnotation] || !equality.Semantic.DeepEqual(queue.Spec.ResourceGroups, groupsOf(present)):
		log.Info("The local queue's quota was edited, and is left so", "quota", describe(present), "machine", describe(quota))
	default:
		log.Info("The machine has changed, and the local queue's quota with it", "from", describe(present), "to", describe(quota))
		return c.Update(ctx, withQuota(queue.DeepCopy(), quota))
	}
	return nil
}

func withQuota(queue *kueue.ClusterQueue, quota corev1.ResourceList) *kueue.ClusterQueue {
	metav1.SetMetaDataAnnotation(&queue.ObjectMeta, measuredAnnotation, describe(quota))
	queue.Spec.ResourceGroups = groupsOf(quota)
	return queue
}

func groupsOf(quota corev1.ResourceList) []kueue.ResourceGroup {
	names, flavor := slices.Sorted(maps.Keys(quota)), kueue.FlavorQuotas{Name: name}
	for _, name := range names {
		flavor.Resources = append(flavor.Resources, kueue.ResourceQuota{Name: name, NominalQuota: quota[name]})
	}
	return []kueue.ResourceGroup{{CoveredResources: names, Flavors: []kueue.FlavorQuotas{flavor}}}
}

// quotaOf is that of the local flavor.
func quotaOf(queue *kueue.ClusterQueue) corev1.ResourceList {
	quota := corev1.ResourceList{}
	for _, group := range queue.Spec.ResourceGroups {
		for _, flavor := range group.Flavors {
			for _, r := range flavor.Resources {
				if flavor.Name == name {
					quota[r.Name] = r.NominalQuota
				}
			}
		}
	}
	return quota
}

func describe(quota corev1.ResourceList) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(quota)) {
		parts = append(parts, fmt.Sprintf("%s=%s", name, new(quota[name])))
	}
	return strings.Join(parts, ",")
}
