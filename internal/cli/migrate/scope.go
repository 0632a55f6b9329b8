package migrate

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"sluice.dev/sluice/internal/cli/admin"
	"sluice.dev/sluice/internal/cli/migrate/check"
	"sluice.dev/sluice/internal/config"
)

// scope is the part of Kueue's Configuration that says what it queues. Both of its versions have these fields.
type scope struct {
	ManageJobsWithoutQueueName   bool                  `json:"manageJobsWithoutQueueName"`
	ManagedJobsNamespaceSelector *metav1.LabelSelector `json:"managedJobsNamespaceSelector"`
	Integrations                 struct {
		Frameworks         []string `json:"frameworks"`
		ExternalFrameworks []string `json:"externalFrameworks"`
	} `json:"integrations"`

	// source is nil if no Configuration was found. The defaults are then Sluice's.
	source *admin.Ref
}

// isExternal reports whether a controller other than Kueue makes the Workloads of a kind.
func (s scope) isExternal(kind schema.GroupKind) bool {
	return slices.ContainsFunc(s.Integrations.ExternalFrameworks, func(name string) bool {
		named, _ := schema.ParseKindArg(name)
		return named != nil && named.GroupKind() == kind
	})
}

// readScope finds the Configuration by Kueue's Deployment, which the migration leaves in place.
func (m *migration) readScope(ctx context.Context) (s scope, _ error) {
	for _, ref := range m.kueue.configurations {
		configMap, err := m.Find(ctx, ref)
		if err != nil {
			return s, err
		}
		if configMap == nil {
			continue
		}
		if err := yaml.Unmarshal([]byte(admin.Text(configMap, "data", check.ConfigurationKey)), &s); err != nil {
			return s, fmt.Errorf("reading Kueue's Configuration in %s: %w", ref, err)
		}
		s.source = &ref
	}
	if len(s.Integrations.Frameworks) == 0 {
		s.Integrations.Frameworks = config.Default().Integrations.Frameworks
	}
	return s, nil
}

// listedNamespaces are those in which Kueue queues an object without a label.
func (m *migration) listedNamespaces(ctx context.Context) (names []string, err error) {
	selector := labels.Everything()
	if given := m.scope.ManagedJobsNamespaceSelector; given != nil {
		if selector, err = metav1.LabelSelectorAsSelector(given); err != nil {
			return nil, fmt.Errorf("managedJobsNamespaceSelector in %s: %w", m.scope.source, err)
		}
	}
	selected, err := m.Typed.CoreV1().Namespaces().List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
	if err != nil {
		return nil, fmt.Errorf("listing namespaces: %w", err)
	}
	withDefaultQueue := namespacesWithDefaultQueue(m.objects)
	for _, namespace := range selected.Items {
		if m.scope.ManageJobsWithoutQueueName || slices.Contains(withDefaultQueue, namespace.Name) {
			names = append(names, namespace.Name)
		}
	}
	return names, nil
}

func namespacesWithDefaultQueue(objects []*unstructured.Unstructured) (namespaces []string) {
	for _, object := range objects {
		if object.GetKind() == "LocalQueue" && object.GetName() == "default" {
			namespaces = append(namespaces, object.GetNamespace())
		}
	}
	return namespaces
}
