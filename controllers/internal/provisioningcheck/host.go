package provisioningcheck

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/host"
	"sluice.dev/sluice/internal/inform"
	"sluice.dev/sluice/internal/provisioning"
	"sluice.dev/sluice/internal/workload"
)

const byWorkload = "workload"

// onHost is the requests and templates that the check has made.
type onHost struct {
	host    *host.Host
	changed func(namespace, workload string)
	// launch runs the informers, so that the term waits for their end.
	launch func(func())

	starting sync.Mutex
	// watched is nil until watch has succeeded.
	watched atomic.Pointer[watched]
}

type watched struct {
	client              *provisioning.Client
	requests, templates cache.SharedIndexInformer
}

// watch installs ProvisioningRequests if the host lacks them, and follows the check's objects until ctx ends.
func (h *onHost) watch(ctx context.Context) error { return h.start(ctx, true) }

// watchIfServed installs nothing.
func (h *onHost) watchIfServed(ctx context.Context) error { return h.start(ctx, false) }

func (h *onHost) start(ctx context.Context, install bool) error {
	h.starting.Lock()
	defer h.starting.Unlock()
	if h.watched.Load() != nil {
		return nil
	}
	requests, err := provisioning.NewClient(h.host.Config)
	if err != nil {
		return err
	}
	served := true
	if install {
		err = requests.Install(ctx)
	} else {
		served, err = requests.Served(ctx)
	}
	if err != nil || !served {
		return err
	}
	const selector = workload.ManagedLabel + "=true"
	w := &watched{client: requests, requests: requests.NewInformer(selector)}
	w.templates = coreinformers.NewFilteredPodTemplateInformer(h.host.Client, metav1.NamespaceAll, 0, cache.Indexers{},
		func(options *metav1.ListOptions) { options.LabelSelector = selector })
	if err := errors.Join(h.follow(ctx, w.requests), h.follow(ctx, w.templates)); err != nil {
		return err
	}
	h.watched.Store(w)
	return nil
}

func (h *onHost) follow(ctx context.Context, informer cache.SharedIndexInformer) error {
	err := inform.OnChange(informer, func(old, now client.Object) {
		if owner := workloadOf(cmp.Or(now, old)); owner.Name != "" {
			h.changed(owner.Namespace, owner.Name)
		}
	})
	err = errors.Join(err, informer.AddIndexers(cache.Indexers{byWorkload: func(object any) ([]string, error) { return []string{workloadOf(object).String()}, nil }}))
	if err != nil {
		return err
	}
	h.launch(func() { informer.RunWithContext(ctx) })
	cache.WaitFor(ctx, "", informer.HasSyncedChecker())
	return ctx.Err()
}

func workloadOf(object any) cache.ObjectName {
	made := object.(metav1.Object)
	return cache.NewObjectName(made.GetNamespace(), made.GetAnnotations()[provisioning.WorkloadAnnotation])
}

func (h *onHost) madeFor(key client.Key) (requests []*provisioning.Request, templates []*corev1.PodTemplate) {
	w := h.watched.Load()
	if w == nil {
		return nil, nil
	}
	return indexed[*provisioning.Request](w.requests, key), indexed[*corev1.PodTemplate](w.templates, key)
}

func (h *onHost) hasAnyFor(key client.Key) bool {
	requests, templates := h.madeFor(key)
	return len(requests)+len(templates) > 0
}

func indexed[T client.Object](informer cache.SharedIndexInformer, key client.Key) (objects []T) {
	// The only error is for an index that does not exist.
	found, _ := informer.GetIndexer().ByIndex(byWorkload, cache.NewObjectName(key.Namespace, key.Name).String())
	for _, object := range found {
		objects = append(objects, object.(T))
	}
	return objects
}

// isConsumed reports whether a Pod that has not ended runs on one of a namespace's requests.
func (h *onHost) isConsumed(ctx context.Context, namespace string, requests []*provisioning.Request) (consumed bool, err error) {
	provisioned := sets.New[string]()
	for _, r := range requests {
		if r.Is(provisioning.Provisioned) {
			provisioned.Insert(r.Name)
		}
	}
	if len(provisioned) == 0 {
		return false, nil
	}
	pods := pager.New(inform.ListWatch(h.host.Client.CoreV1().Pods(namespace)).ListWithContext)
	err = pods.EachListItem(ctx, metav1.ListOptions{FieldSelector: "status.phase!=Succeeded,status.phase!=Failed"}, func(item runtime.Object) error {
		pod := item.(*corev1.Pod)
		consumed = consumed || pod.DeletionTimestamp == nil && provisioned.Has(pod.Annotations[provisioning.ConsumeAnnotation])
		return nil
	})
	return consumed, err
}

func (h *onHost) remove(ctx context.Context, objects []client.Object) (err error) {
	for _, object := range objects {
		remove := h.host.Client.CoreV1().PodTemplates(object.GetNamespace()).Delete
		if _, isRequest := object.(*provisioning.Request); isRequest {
			remove = h.watched.Load().client.In(object.GetNamespace()).Delete
		}
		failure := remove(ctx, object.GetName(), *metav1.NewPreconditionDeleteOptions(string(object.GetUID())))
		if !apierrors.IsNotFound(failure) && !apierrors.IsConflict(failure) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

// place makes what is missing of an order. The templates come first, since an autoscaler may refuse a request without them.
func (h *onHost) place(ctx context.Context, o order) (createdRequest bool, _ error) {
	w, templates := h.watched.Load(), h.host.Client.CoreV1().PodTemplates(o.request.Namespace)
	var made []*corev1.PodTemplate
	for _, wanted := range o.templates {
		template, _, err := ensure(ctx, w.templates, templates, wanted)
		if err != nil {
			return false, fmt.Errorf("creating the PodTemplate %s: %w", wanted.Name, err)
		}
		made = append(made, template)
	}
	request, createdRequest, err := ensure(ctx, w.requests, w.client.In(o.request.Namespace), o.request)
	if err != nil {
		return false, fmt.Errorf("creating the ProvisioningRequest %s: %w", o.request.Name, err)
	}
	for _, template := range made {
		if metav1.IsControlledBy(template, request) {
			continue
		}
		owner := metav1.OwnerReference{APIVersion: provisioning.Resource().GroupVersion().String(), Kind: provisioning.Kind, Name: request.Name, UID: request.UID, Controller: new(true)}
		patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{UID: template.UID, OwnerReferences: []metav1.OwnerReference{owner}}})
		if err == nil {
			_, err = templates.Patch(ctx, template.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		}
		if err != nil {
			return createdRequest, fmt.Errorf("handing the PodTemplate %s to its request: %w", template.Name, err)
		}
	}
	return createdRequest, nil
}

type resource[T client.Object] interface {
	Create(context.Context, T, metav1.CreateOptions) (T, error)
	Get(context.Context, string, metav1.GetOptions) (T, error)
}

// ensure returns the object as the host has it.
func ensure[T client.Object](ctx context.Context, informer cache.SharedIndexInformer, r resource[T], wanted T) (_ T, created bool, _ error) {
	if known, found, _ := informer.GetStore().Get(wanted); found && isCopy(known.(T), wanted) {
		return known.(T), false, nil
	}
	made, err := r.Create(ctx, wanted, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		return made, err == nil, err
	}
	if made, err = r.Get(ctx, wanted.GetName(), metav1.GetOptions{}); err == nil && !isCopy(made, wanted) {
		err = errors.New("another object has that name")
	}
	return made, false, err
}
