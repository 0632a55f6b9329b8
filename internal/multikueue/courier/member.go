package courier

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	kueueclient "sigs.k8s.io/kueue/client-go/clientset/versioned/typed/kueue/v1beta2"

	"sluice.dev/sluice/internal/jobs"
)

const copyIndex = "copy"

// errKindsChanged ends a session, and the next begins at once.
var errKindsChanged = errors.New("the member serves other kinds than when it was connected")

// member is one connection to a member cluster, and a cache of what has the origin's label there.
type member struct {
	origin    string
	kueue     *kueueclient.KueueV1beta2Client
	workloads cache.SharedIndexInformer
	// kinds are the portable ones that the member serves.
	kinds   []kind
	objects *dynamic.DynamicClient
}

type kind struct {
	adapter  jobs.Portable
	client   dynamic.NamespaceableResourceInterface
	informer cache.SharedIndexInformer
}

// connect fails unless the member answers.
func connect(ctx context.Context, config *rest.Config, transport *http.Client, origin string, portable []jobs.Portable) (_ *member, err error) {
	m := &member{origin: origin}
	if m.kueue, err = kueueclient.NewForConfigAndClient(config, transport); err != nil {
		return nil, err
	}
	if m.objects, err = dynamic.NewForConfigAndClient(config, transport); err != nil {
		return nil, err
	}
	if err := m.probe(ctx); err != nil {
		return nil, err
	}
	ours := func(options *metav1.ListOptions) { options.LabelSelector = kueue.MultiKueueOriginLabel + "=" + origin }
	m.workloads = cache.NewSharedIndexInformer(cache.NewFilteredListWatchFromClient(m.kueue.RESTClient(), "workloads", metav1.NamespaceAll, ours), new(kueue.Workload), 0, nil)
	for _, adapter := range portable {
		if served, err := m.serves(ctx, adapter); err != nil {
			return nil, err
		} else if !served {
			continue
		}
		byCopy := cache.Indexers{copyIndex: func(object any) ([]string, error) { return []string{keyOf(object).String()}, nil }}
		informer := dynamicinformer.NewFilteredDynamicInformer(m.objects, resourceOf(adapter), metav1.NamespaceAll, 0, byCopy, ours).Informer()
		m.kinds = append(m.kinds, kind{adapter: adapter, client: m.objects.Resource(resourceOf(adapter)), informer: informer})
	}
	return m, nil
}

func resourceOf(adapter jobs.Portable) schema.GroupVersionResource {
	return adapter.Kind().GroupVersion().WithResource(adapter.Kind().Resource)
}

func (m *member) serves(ctx context.Context, adapter jobs.Portable) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	switch _, err := m.objects.Resource(resourceOf(adapter)).List(ctx, metav1.ListOptions{Limit: 1}); {
	// Credentials need not reach the frameworks that nobody sends.
	case apierrors.IsNotFound(err) || apierrors.IsForbidden(err) && adapter.Kind().Custom:
		return false, nil
	case err != nil:
		return false, fmt.Errorf("listing %s: %w", resourceOf(adapter).GroupResource(), err)
	}
	return true, nil
}

// probe needs no permission that delivering does not.
func (m *member) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if _, err := m.kueue.Workloads(metav1.NamespaceAll).List(ctx, metav1.ListOptions{Limit: 1}); err != nil {
		return fmt.Errorf("listing Workloads: %w", err)
	}
	return nil
}

// keyOf names the copy that an informer's item is, or runs.
func keyOf(item any) types.NamespacedName {
	if missed, ok := item.(cache.DeletedFinalStateUnknown); ok {
		item = missed.Obj
	}
	object := item.(metav1.Object)
	if _, isCopy := object.(*kueue.Workload); isCopy {
		return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
	}
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetLabels()[jobs.PrebuiltLabel]}
}

func (m *member) informers() []cache.SharedIndexInformer {
	all := []cache.SharedIndexInformer{m.workloads}
	for _, k := range m.kinds {
		all = append(all, k.informer)
	}
	return all
}

// watch returns once the cache is filled. It calls changed for each copy then, and after each change.
func (m *member) watch(ctx context.Context, running *sync.WaitGroup, changed func(types.NamespacedName)) error {
	notice := func(item any) { changed(keyOf(item)) }
	for _, informer := range m.informers() {
		if _, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: notice, DeleteFunc: notice, UpdateFunc: func(_, now any) { notice(now) }}); err != nil {
			return err
		}
		running.Go(func() { informer.RunWithContext(ctx) })
	}
	syncing, cancel := context.WithTimeoutCause(ctx, syncTimeout, fmt.Errorf("its Workloads and jobs could not be watched within %s", syncTimeout))
	defer cancel()
	for _, informer := range m.informers() {
		select {
		case <-informer.HasSyncedChecker().Done():
		case <-syncing.Done():
			return context.Cause(syncing)
		}
	}
	return nil
}

// keys names all copies in the cache, some of them twice.
func (m *member) keys() (keys []types.NamespacedName) {
	for _, informer := range m.informers() {
		for _, item := range informer.GetStore().List() {
			keys = append(keys, keyOf(item))
		}
	}
	return keys
}

// holding is what a member has under one name.
type holding struct {
	copy *kueue.Workload
	// job is nil, or of that kind.
	job  *unstructured.Unstructured
	kind kind
}

func (m *member) cached(key types.NamespacedName) (h holding) {
	// Neither lookup can fail, with the index in place.
	item, _, _ := m.workloads.GetStore().GetByKey(key.String())
	h.copy, _ = item.(*kueue.Workload)
	for _, k := range m.kinds {
		if items, _ := k.informer.GetIndexer().ByIndex(copyIndex, key.String()); len(items) > 0 {
			h.job, h.kind = items[0].(*unstructured.Unstructured), k
		}
	}
	return h
}

// live reads the copy first, so that its job is no older than what the copy says of it.
func (m *member) live(ctx context.Context, key types.NamespacedName) (h holding, _ error) {
	if w, err := m.kueue.Workloads(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{}); err == nil {
		h.copy = w
	} else if !apierrors.IsNotFound(err) {
		return h, err
	}
	if len(validation.IsValidLabelValue(key.Name)) > 0 {
		return h, nil
	}
	selector := labels.Set{kueue.MultiKueueOriginLabel: m.origin, jobs.PrebuiltLabel: key.Name}.String()
	for _, k := range m.kinds {
		list, err := k.client.Namespace(key.Namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
			return h, errKindsChanged
		} else if err != nil {
			return h, err
		}
		if len(list.Items) > 0 {
			h.job, h.kind = &list.Items[0], k
		}
	}
	return h, nil
}

func (h holding) owner() (jobs.Owner, error) {
	if h.job == nil {
		return jobs.Owner{}, nil
	}
	typed := h.kind.adapter.New()
	return jobs.Owner{Adapter: h.kind.adapter, Object: typed}, runtime.DefaultUnstructuredConverter.FromUnstructured(h.job.Object, typed)
}

// jobStatus is nil if there is no job.
func (h holding) jobStatus() (*runtime.RawExtension, error) {
	if h.job == nil {
		return nil, nil
	}
	bare := unstructured.Unstructured{Object: map[string]any{}}
	bare.SetGroupVersionKind(h.job.GroupVersionKind())
	if status, found := h.job.Object["status"]; found {
		bare.Object["status"] = status
	}
	text, err := json.Marshal(bare.Object)
	return &runtime.RawExtension{Raw: text}, err
}
