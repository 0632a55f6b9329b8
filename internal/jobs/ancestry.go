package jobs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"sluice.dev/sluice/internal/config"
)

// maxOwnerDepth also ends a ring of owners.
const maxOwnerDepth = 10

var errOwner = errors.New("reading the owner")

// ownerKind is a kind through which ancestry is followed.
type ownerKind struct {
	Kind
	// adapter is nil for a ReplicaSet, and for an outside controller's kind.
	adapter Adapter
	// covers means that the Workload of a managed object stands for all below it. The other kinds are only passed.
	covers bool
	// discovered is the resource of an outside controller's kind, which the Configuration does not name.
	discovered atomic.Pointer[string]
}

func ownerKinds(adapters []Adapter, settings *config.Settings) map[schema.GroupKind]*ownerKind {
	kinds := map[schema.GroupKind]*ownerKind{}
	for _, gvk := range settings.ExternalFrameworks() {
		kinds[gvk.GroupKind()] = &ownerKind{Kind: Kind{GroupVersionKind: gvk, Custom: true}, covers: true}
	}
	for _, adapter := range adapters {
		kind := adapter.Kind()
		_, queues := adapter.(Queuer)
		kinds[kind.GroupKind()] = &ownerKind{Kind: kind, adapter: adapter, covers: queues && !kind.Childless}
		if kind.GroupVersionKind == appsv1.SchemeGroupVersion.WithKind("Deployment") {
			sets := Kind{GroupVersionKind: appsv1.SchemeGroupVersion.WithKind("ReplicaSet"), Resource: "replicasets"}
			kinds[sets.GroupKind()] = &ownerKind{Kind: sets}
		}
	}
	return kinds
}

func hasParentAnnotation(object metav1.Object) bool {
	_, has := object.GetAnnotations()[ParentAnnotation]
	return has
}

// ownerKindOf is nil if an object cannot be a child. That holds for one that was once queued itself, so that no owner
// added later gets it out of line.
func (s *Scope) ownerKindOf(kind Kind, object metav1.Object) *ownerKind {
	reference := metav1.GetControllerOfNoCopy(object)
	if reference == nil || stampOf(object) != "" || kind.marks(object) {
		return nil
	}
	owner := s.owners[kindOf(*reference)]
	if owner == nil || !owner.covers && hasParentAnnotation(object) {
		return nil
	}
	// No webhook has seen a ReplicaSet, so its owner may be forged. A Deployment disowns one that is not its own.
	if kind.Kind == "ReplicaSet" && owner.Kind.Kind != "Deployment" || kind.Kind != "Pod" && owner.Kind.Kind == "Pod" {
		return nil
	}
	return owner
}

func (s *Scope) mayBeChild(kind Kind, object metav1.Object) bool {
	return s.ownerKindOf(kind, object) != nil
}

// ancestry is what stands above an object.
type ancestry struct {
	// owned means that its controller exists, and is of a kind that can be queued.
	owned bool
	// managed is the topmost owner that is managed, or nil.
	managed metav1.Object
}

// ancestryOf reads the owners live. One that has the right name and another UID is no owner.
func (s *Scope) ancestryOf(ctx context.Context, kind Kind, namespace string, object metav1.Object) (a ancestry, _ error) {
	throughPod := false
	for depth := range maxOwnerDepth {
		above := s.ownerKindOf(kind, object)
		if above == nil || throughPod && !above.PodsMakePods {
			break
		}
		reference := metav1.GetControllerOfNoCopy(object)
		owner, err := s.readOwner(ctx, above, namespace, reference.Name)
		if err != nil {
			return a, fmt.Errorf("%w %s %s: %w", errOwner, reference.Kind, reference.Name, err)
		}
		if owner == nil || owner.GetUID() != reference.UID {
			break
		}
		kind, object, throughPod = above.Kind, owner, above.Childless
		if a.owned = a.owned || depth == 0 && above.covers; above.covers && asksForQueue(kind, owner, s.settings) {
			a.managed = owner
		}
	}
	return a, nil
}

// readOwner returns nil if there is none.
func (s *Scope) readOwner(ctx context.Context, kind *ownerKind, namespace, name string) (metav1.Object, error) {
	if kind.Resource != "" {
		owner, err := s.metadata.Resource(kind.resource()).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return nil, ignoreNotFound(err)
		}
		return owner, nil
	}
	resource, err := s.resourceOf(ctx, kind)
	if err != nil {
		return nil, ignoreNotFound(err)
	}
	// The role for counting allows a list of any kind, and no get.
	list, err := s.metadata.Resource(kind.GroupVersion().WithResource(resource)).Namespace(namespace).List(ctx, Alone{}.Select(name))
	if err != nil || len(list.Items) == 0 {
		return nil, ignoreNotFound(err)
	}
	return &list.Items[0], nil
}

func (s *Scope) resourceOf(ctx context.Context, kind *ownerKind) (string, error) {
	if kind.Resource != "" {
		return kind.Resource, nil
	}
	if known := kind.discovered.Load(); known != nil {
		return *known, nil
	}
	served, err := s.host.Client.Discovery().ServerResourcesForGroupVersionWithContext(ctx, kind.GroupVersion().String())
	if err != nil {
		return "", err
	}
	for _, r := range served.APIResources {
		if r.Kind == kind.Kind.Kind && !strings.Contains(r.Name, "/") {
			kind.discovered.Store(&r.Name)
			return r.Name, nil
		}
	}
	return "", apierrors.NewNotFound(schema.GroupResource{Group: kind.Group}, kind.Kind.Kind)
}

// provenAncestry believes an owner reference only from that owner's controller, since anybody can copy the UID of a job
// that runs. An object that was queued keeps a stamp, and so needs no proof later. One that hands its queue on has none.
func (h *Webhooks) provenAncestry(ctx context.Context, r review, subject Object, arrives bool) (ancestry, error) {
	claimed, err := h.ancestryOf(ctx, r.adapter.Kind(), r.namespace, subject)
	if _, queues := r.adapter.(Queuer); err != nil || queues && !arrives || !claimed.owned && claimed.managed == nil {
		return claimed, err
	}
	if genuine, err := h.controls(ctx, r, metav1.GetControllerOfNoCopy(subject)); err != nil || !genuine {
		return ancestry{}, err
	}
	return claimed, nil
}

// controls reports whether the author of a write may write an owner's status, or is that very Pod.
func (h *Webhooks) controls(ctx context.Context, r review, owner *metav1.OwnerReference) (bool, error) {
	if slices.Contains(r.user.Extra[serviceaccount.PodUIDKey], string(owner.UID)) {
		return true, nil
	}
	kind, extra := h.owners[kindOf(*owner)], map[string]authorizationv1.ExtraValue{}
	for key, values := range r.user.Extra {
		extra[key] = authorizationv1.ExtraValue(values)
	}
	resource, err := h.resourceOf(ctx, kind)
	if err != nil {
		return false, err
	}
	// An operator's role may have only one of the two.
	for _, verb := range []string{"update", "patch"} {
		answer, err := h.host.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: r.user.Username, UID: r.user.UID, Groups: r.user.Groups, Extra: extra,
			ResourceAttributes: &authorizationv1.ResourceAttributes{
				Verb: verb, Group: kind.Group, Resource: resource, Subresource: "status", Namespace: r.namespace, Name: owner.Name,
			},
		}}, metav1.CreateOptions{})
		if err != nil || answer.Status.Allowed {
			return err == nil, err
		}
	}
	return false, nil
}
