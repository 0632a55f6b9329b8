package keeper

import (
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	quotav1 "sluice.dev/sluice/apis/quota/v1"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/tenant/evaluator"
	"sluice.dev/sluice/internal/tenant/ledger"
)

// QuotaOf is the ledger's name for a ClusterResourceQuota or a ResourceQuota.
func QuotaOf(object metav1.Object) ledger.Quota {
	return ledger.Quota{Namespace: object.GetNamespace(), Name: object.GetName()}
}

// follow takes a batch of the cache's changes.
func (k *Keeper) follow(changes []client.Change) {
	k.locked(func() {
		limitsChanged := false
		for _, change := range changes {
			switch object := change.Latest().(type) {
			case *corev1.Namespace:
				k.followNamespace(object, change.New == nil)
			case *quotav1.ClusterResourceQuota:
				limitsChanged = k.followClusterQuota(object, change.New == nil) || limitsChanged
			case *corev1.ResourceQuota:
				limitsChanged = k.followResourceQuota(object, change.New == nil) || limitsChanged
			case *kueue.LocalQueue:
				limitsChanged = k.followLocalQueue(change) || limitsChanged
			case *corev1.LimitRange, *nodev1.RuntimeClass, *schedulingv1.PriorityClass:
				if len(k.sources) > 0 {
					k.reprice(object.GetNamespace())
				}
			}
			if len(k.sources) > 0 {
				k.followOwn(change)
			}
		}
		if limitsChanged {
			k.adjustSources()
		}
	})
}

func (k *Keeper) followNamespace(namespace *corev1.Namespace, deleted bool) {
	if deleted {
		k.mapping.DeleteNamespace(namespace.Name)
	} else {
		k.mapping.SetNamespace(namespace)
	}
}

func (k *Keeper) followClusterQuota(object *quotav1.ClusterResourceQuota, deleted bool) (limitsChanged bool) {
	quota := QuotaOf(object)
	if deleted {
		delete(k.quotas, quota)
		k.mapping.DeleteQuota(quota.Name)
		return k.ledger.DeleteQuota(quota)
	}
	old := k.quotas[quota]
	if k.quotas[quota] = object; old != nil && old.GetGeneration() == object.Generation {
		return false
	}
	selects, err := object.Spec.Selector.Matcher()
	if err != nil {
		k.log.Error(err, "A stored selector is not valid, and selects nothing", "quota", quota)
		selects = func(metav1.Object) bool { return false }
	}
	limitsChanged = k.ledger.SetQuota(quota, ledger.Limits{Hard: object.Spec.Quota.Hard, Scopes: evaluator.ScopesOf(&object.Spec.Quota)})
	k.mapping.SetQuota(quota.Name, selects)
	return limitsChanged
}

func (k *Keeper) followResourceQuota(object *corev1.ResourceQuota, deleted bool) (limitsChanged bool) {
	quota := QuotaOf(object)
	limits := ledger.Limits{Hard: object.Spec.Hard, Scopes: evaluator.ScopesOf(&object.Spec), HostsPods: k.config.Cluster != nil}
	if limits.HostsPods {
		limits.Hard = k.sluicesPart(object)
	}
	if k.quotas[quota] = object; deleted {
		delete(k.quotas, quota)
	}
	if deleted || len(limits.Hard) == 0 {
		return k.ledger.DeleteQuota(quota)
	}
	limitsChanged = k.ledger.SetQuota(quota, limits)
	k.ledger.Join(quota, quota.Namespace)
	if limits.HostsPods {
		k.ledger.SetHostUsed(quota, object.Status.Used)
	}
	return limitsChanged
}

// sluicesPart is the limits of one of the host's ResourceQuotas that Sluice needs: those on its own objects, which
// the host cannot enforce, and where a Workload could be admitted, those on Pods.
func (k *Keeper) sluicesPart(object *corev1.ResourceQuota) corev1.ResourceList {
	hard := maps.Clone(object.Spec.Hard)
	maps.DeleteFunc(hard, func(name corev1.ResourceName, _ resource.Quantity) bool {
		counted, _ := evaluator.ResourceOf(name)
		return k.config.Own[counted] == nil && (counted != evaluator.Pods() || k.localQueues[object.Namespace] == 0)
	})
	return hard
}

func (k *Keeper) followLocalQueue(change client.Change) (limitsChanged bool) {
	namespace := change.Latest().GetNamespace()
	switch {
	case change.Old == nil:
		k.localQueues[namespace]++
	case change.New != nil:
		return false
	case k.localQueues[namespace] > 1:
		k.localQueues[namespace]--
	default:
		delete(k.localQueues, namespace)
	}
	// The cache can be ahead by the rest of this batch, which will bring the others.
	for _, cached := range client.List[*corev1.ResourceQuota](k.config.Cache, namespace) {
		if known, ok := k.quotas[QuotaOf(cached)].(*corev1.ResourceQuota); ok {
			limitsChanged = k.followResourceQuota(known, false) || limitsChanged
		}
	}
	return limitsChanged
}

// followOwn counts Sluice's own objects, and the reservations of its Workloads.
func (k *Keeper) followOwn(change client.Change) {
	latest := change.Latest()
	if w, ok := latest.(*kueue.Workload); ok {
		k.followWorkload(w, change.New == nil)
	}
	resource, isOwn := k.resources[client.KeyOf(latest).Type]
	switch {
	case !isOwn || k.sources[resource] == nil:
	case change.New == nil:
		k.ledger.Forget(keyOf(resource, latest), latest.GetUID())
	default:
		k.ledger.Observe(evaluate(resource, latest))
	}
}

func keyOf(resource schema.GroupResource, object metav1.Object) ledger.Key {
	return ledger.Key{Resource: resource, Namespace: object.GetNamespace(), Name: object.GetName()}
}

func evaluate(resource schema.GroupResource, object client.Object) ledger.Object {
	cost := new(evaluator.For(resource).Cost(object))
	if !cost.Until.IsZero() && time.Now().After(cost.Until) {
		cost = cost.Ended()
	}
	return ledger.Object{Key: keyOf(resource, object), UID: object.GetUID(), Version: object.GetResourceVersion(), Cost: cost}
}
