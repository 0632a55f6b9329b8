package jobs

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"

	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/internal/host"
)

// maxOwnerDepth also ends a ring of owners.
const maxOwnerDepth = 10

// Scope says which of the host's objects Sluice manages. The webhooks and the reconciler share it, so that they agree.
type Scope struct {
	host       *host.Host
	settings   *config.Settings
	adapters   []Adapter
	namespaces labels.Selector
	metadata   metadata.Interface
}

// NewScope takes the adapters of the frameworks that are turned on.
func NewScope(h *host.Host, settings *config.Settings, adapters []Adapter) (_ *Scope, err error) {
	s := &Scope{host: h, settings: settings, adapters: adapters, namespaces: labels.Everything()}
	if settings.ManagedJobsNamespaceSelector != nil {
		if s.namespaces, err = metav1.LabelSelectorAsSelector(settings.ManagedJobsNamespaceSelector); err != nil {
			return nil, fmt.Errorf("managedJobsNamespaceSelector: %w", err)
		}
	}
	s.metadata, err = metadata.NewForConfig(h.Config)
	return s, err
}

func (s *Scope) selects(namespace *corev1.Namespace) bool {
	return namespace != nil && namespace.Name != metav1.NamespaceSystem && namespace.Name != s.host.Namespace && s.namespaces.Matches(labels.Set(namespace.Labels))
}

// asksForQueue reports whether an object is managed, given that its namespace is and that it is nobody's child.
func asksForQueue(kind Kind, object metav1.Object, settings *config.Settings) bool {
	_, labelled := object.GetLabels()[QueueLabel]
	return labelled || kind.marks(object) || settings.ManageJobsWithoutQueueName
}

// queuerOf returns the adapter for an owner, or nil.
func (s *Scope) queuerOf(owner *metav1.OwnerReference) Queuer {
	if owner == nil {
		return nil
	}
	kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
	for _, adapter := range s.adapters {
		if queuer, ok := adapter.(Queuer); ok && adapter.Kind().GroupKind() == kind {
			return queuer
		}
	}
	return nil
}

// mayBeChild is false for an object that was once queued itself, so that no owner added later gets it out of line.
func (s *Scope) mayBeChild(kind Kind, object metav1.Object) bool {
	parent := s.queuerOf(metav1.GetControllerOfNoCopy(object))
	return parent != nil && !parent.Kind().Childless && stampOf(object) == "" && !kind.marks(object)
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
	for depth := 0; depth < maxOwnerDepth && s.mayBeChild(kind, object); depth++ {
		reference := metav1.GetControllerOfNoCopy(object)
		kind = s.queuerOf(reference).Kind()
		owner, err := s.metadata.Resource(kind.resource()).Namespace(namespace).Get(ctx, reference.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) || err == nil && owner.UID != reference.UID {
			break
		}
		if err != nil {
			return a, fmt.Errorf("reading the owner %s %s: %w", reference.Kind, reference.Name, err)
		}
		if a.owned, object = true, owner; asksForQueue(kind, owner, s.settings) {
			a.managed = owner
		}
	}
	return a, nil
}
