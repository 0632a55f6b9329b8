package visibility

import (
	"context"
	"fmt"
	"net/url"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/warning"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	visibility "sigs.k8s.io/kueue/apis/visibility/v1beta2"
)

// maxLimit is Kueue's.
const maxLimit = 100_000

// checkedParameters names the parameter that is wrong, which the stock codec does not.
type checkedParameters struct{ runtime.ParameterCodec }

func (c checkedParameters) DecodeParameters(query url.Values, from schema.GroupVersion, into runtime.Object) error {
	for _, name := range []string{"offset", "limit"} {
		for _, value := range query[name] {
			if n, err := strconv.ParseInt(value, 10, 64); err != nil || n < 0 {
				return fmt.Errorf("%s must be a 64-bit integer of 0 or more, not %q", name, value)
			}
		}
	}
	return c.ParameterCodec.DecodeParameters(query, from, into)
}

type localQueue struct {
	namespace string
	name      kueue.LocalQueueName
}

// page is a stretch of a ClusterQueue's line.
type page struct {
	offset, limit int64
	// only, unless zero, leaves out the other LocalQueues. The offset then counts within this one.
	only localQueue
}

func newPage(ctx context.Context, options *visibility.PendingWorkloadOptions) page {
	if options.Limit > maxLimit {
		warning.AddWarning(ctx, "", fmt.Sprintf("limit was lowered to %d", maxLimit))
	}
	return page{offset: options.Offset, limit: min(options.Limit, maxLimit)}
}

func (p page) of(line []*kueue.Workload) []visibility.PendingWorkload {
	items := []visibility.PendingWorkload{}
	ahead := map[localQueue]int32{}
	for position, w := range line {
		if int64(len(items)) == p.limit {
			break
		}
		queue := localQueue{w.Namespace, w.Spec.QueueName}
		if p.only != (localQueue{}) && queue != p.only {
			continue
		}
		if p.offset > 0 {
			p.offset--
		} else {
			items = append(items, visibility.PendingWorkload{
				ObjectMeta: identity(w), Priority: ptr.Deref(w.Spec.Priority, 0), LocalQueueName: queue.name,
				PositionInClusterQueue: int32(position), PositionInLocalQueue: ahead[queue],
			})
		}
		ahead[queue]++
	}
	return items
}

// identity has no labels or annotations: to see a queue is not to be allowed to read its Workloads.
func identity(w *kueue.Workload) metav1.ObjectMeta {
	meta := metav1.ObjectMeta{Name: w.Name, Namespace: w.Namespace, CreationTimestamp: w.CreationTimestamp}
	for _, owner := range w.OwnerReferences {
		meta.OwnerReferences = append(meta.OwnerReferences, metav1.OwnerReference{APIVersion: owner.APIVersion, Kind: owner.Kind, Name: owner.Name, UID: owner.UID})
	}
	return meta
}
