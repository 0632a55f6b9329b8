package jobs

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"

	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/internal/host"
)

// Scope says which of the host's objects Sluice manages. The webhooks and the reconciler share it, so that they agree.
type Scope struct {
	host       *host.Host
	settings   *config.Settings
	adapters   []Adapter
	namespaces labels.Selector
	metadata   metadata.Interface
	// owners are the kinds through which an object's ancestry is followed.
	owners map[schema.GroupKind]*ownerKind
}

// NewScope takes the adapters of the frameworks that are turned on.
func NewScope(h *host.Host, settings *config.Settings, adapters []Adapter) (_ *Scope, err error) {
	s := &Scope{host: h, settings: settings, adapters: adapters, owners: ownerKinds(adapters, settings), namespaces: labels.Everything()}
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
	return (labelled || kind.marks(object) || settings.ManageJobsWithoutQueueName) && !kind.exempts(object)
}

// queuerOf returns the adapter for an owner, or nil.
func (s *Scope) queuerOf(owner *metav1.OwnerReference) Queuer {
	if owner == nil {
		return nil
	}
	if kind := s.owners[kindOf(*owner)]; kind != nil {
		queuer, _ := kind.adapter.(Queuer)
		return queuer
	}
	return nil
}

func kindOf(owner metav1.OwnerReference) schema.GroupKind {
	return schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
}
