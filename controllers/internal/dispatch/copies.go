package dispatch

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/host"
	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/multikueue"
	"sluice.dev/sluice/internal/workload"
)

// deliver queues a copy for each share, and withdraws all others. A share without an ID is a mere nomination.
func (r *round) deliver(shares []v1alpha1.Share) {
	r.keepOnly(func(d *delivery) bool {
		return slices.ContainsFunc(shares, func(share v1alpha1.Share) bool {
			// Without a scheduler to hear of it, a copy that ended before its start is just made again.
			return isOf(share, d) && isShare(d) == r.isSpread() && (share.ID != 0 || d.Status.Phase != v1alpha1.DeliveryStopped)
		})
	})
	for _, share := range shares {
		if deliveryOf(share, r.kept) != nil {
			continue
		}
		copied := r.copyFor(share)
		name := multikueue.DeliveryName(copied.Cluster, copied.Namespace, copied.Name)
		if slices.ContainsFunc(r.deliveries, func(d *delivery) bool { return d.Name == name }) {
			continue
		}
		d := &delivery{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.DeliverySpec{
			Copy: copied, Action: v1alpha1.DeliveryReserve, ActionTime: metav1.NewTime(r.now), Workload: r.manifestFor(copied),
		}}
		if r.owner.Adapter != nil {
			// The kind is enough for a member to say that it could not run the job.
			kind := r.owner.Adapter.Kind()
			d.Spec.Job = encode(metav1.TypeMeta{APIVersion: kind.GroupVersion().String(), Kind: kind.Kind})
		}
		r.plan.create = append(r.plan.create, d)
	}
}

// refresh carries an edit of the Workload over, such as a new priority. It also claims a copy that was found.
func (r *round) refresh(d *delivery) {
	if wanted := r.manifestFor(d.Spec.Copy); d.Spec.Workload == nil || !bytes.Equal(wanted.Raw, d.Spec.Workload.Raw) {
		r.edit(d).Spec.Workload = wanted
	}
}

// manifestFor encodes the Workload once for all the members that get the same.
func (r *round) manifestFor(copied v1alpha1.DeliveredCopy) *runtime.RawExtension {
	if copied.Cluster = ""; r.manifests[copied] == nil {
		r.manifests[copied] = encode(r.workloadFor(copied))
	}
	return r.manifests[copied]
}

func (r *round) start(d *delivery, share v1alpha1.Share) {
	d = r.order(d, v1alpha1.DeliveryRun, true)
	if r.owner.Object != nil {
		d.Spec.Job = encode(r.jobFor(d.Spec.Copy, share))
	}
}

func (f facts) copyFor(share v1alpha1.Share) v1alpha1.DeliveredCopy {
	copied := v1alpha1.DeliveredCopy{
		Cluster: share.Cluster, Namespace: f.w.Namespace, Workload: f.w.Name, UID: f.uid(), Evictions: workload.Evictions(f.w),
		Share: v1alpha1.DeliveredShare{ID: share.ID},
	}
	switch {
	case !f.isSpread():
	case f.placement.Spec.Type == v1alpha1.PlacementDivided:
		copied.Share.Divided, copied.Share.Parts, copied.Share.Total = true, share.Replicas, f.placement.Spec.Replicas
	default:
		copied.Share.Parts, copied.Share.Total = 1, int32(len(f.placement.Spec.Shares))
	}
	limit := validation.DNS1123SubdomainMaxLength
	if f.owner.Adapter != nil {
		// A job names its Workload in a label.
		limit = validation.LabelValueMaxLength
	}
	copied.Name = nameFor(f.w.Name, copied.Share, limit)
	return copied
}

// nameFor is the original's name where that will do. After a failover a member can have two shares of one job.
func nameFor(original string, share v1alpha1.DeliveredShare, limit int) string {
	name := original
	if share.Divided {
		name = fmt.Sprintf("%s-share-%d", original, share.ID)
	}
	if len(name) <= limit {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	suffix := fmt.Sprintf("-%x", sum[:5])
	return strings.TrimRight(name[:limit-len(suffix)], ".-") + suffix
}

func (f facts) workloadFor(copied v1alpha1.DeliveredCopy) *kueue.Workload {
	w := &kueue.Workload{
		TypeMeta:   metav1.TypeMeta{APIVersion: kueue.GroupVersion.String(), Kind: "Workload"},
		ObjectMeta: metadataFor(f.w, copied.Name), Spec: f.w.Spec,
	}
	w.Spec.PodSets = slices.Clone(w.Spec.PodSets)
	for i := range w.Spec.PodSets {
		// A member gives no more than the manager has reserved.
		set := &w.Spec.PodSets[i]
		if set.Count = multikueue.Count(f.w, i); copied.Share.Divided {
			set.Count = copied.Share.Parts
		}
		if copied.Share.Divided || ptr.Deref(set.MinCount, 0) >= set.Count {
			set.MinCount = nil
		}
	}
	return w
}

func (f facts) jobFor(copied v1alpha1.DeliveredCopy, share v1alpha1.Share) *unstructured.Unstructured {
	job := f.owner.Adapter.Copy(f.owner.Object, jobs.Portion{
		PodSets: f.workloadFor(copied).Spec.PodSets, Divided: copied.Share.Divided, First: share.FirstReplica, Total: copied.Share.Total,
	})
	name := job.GetName()
	if copied.Share.Divided {
		name = nameFor(name, copied.Share, validation.LabelValueMaxLength)
	}
	metadata := metadataFor(job, name)
	metav1.SetMetaDataLabel(&metadata, jobs.PrebuiltLabel, copied.Name)
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(job)
	if err != nil {
		panic(err) // No API object fails to convert.
	}
	manifest := &unstructured.Unstructured{Object: content}
	manifest.SetGroupVersionKind(f.owner.Adapter.Kind().GroupVersionKind)
	content["metadata"] = metadata
	return manifest
}

// metadataFor leaves out what is true only of the original, on the manager.
func metadataFor(original metav1.Object, name string) metav1.ObjectMeta {
	without := func(entries map[string]string) map[string]string {
		entries = maps.Clone(entries)
		maps.DeleteFunc(entries, func(key, _ string) bool { return slices.Contains(localKeys(), key) })
		return entries
	}
	return metav1.ObjectMeta{Namespace: original.GetNamespace(), Name: name, Labels: without(original.GetLabels()), Annotations: without(original.GetAnnotations())}
}

func localKeys() []string {
	return []string{jobs.UIDLabel, jobs.RecordAnnotation, workload.QueuedAtAnnotation, host.NamespaceUIDAnnotation, v1alpha1.StartLabel}
}

func encode[T any](object T) *runtime.RawExtension {
	text, err := json.Marshal(object)
	if err != nil {
		panic(err) // No API object fails to encode.
	}
	return &runtime.RawExtension{Raw: text}
}
