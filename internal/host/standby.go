package host

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
)

// ErrPaused is the one reason for standing by that is no fault.
var ErrPaused = errors.New("the ConfigMap " + PauseConfigMap + " exists")

func definitions() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
}

// inGroups keeps the definitions that are in the group of one of the versions. Each is named RESOURCE.GROUP.
func inGroups(names []string, versions ...schema.GroupVersion) []string {
	slices.Sort(names)
	return slices.DeleteFunc(names, func(name string) bool {
		return !slices.ContainsFunc(versions, func(v schema.GroupVersion) bool { return v.Group == schema.ParseGroupResource(name).Group })
	})
}

func ofKueue(names []string) []string { return inGroups(names, kueueVersions()...) }

func (h *Host) definitionNames(ctx context.Context) (names []string, _ error) {
	client, err := metadata.NewForConfig(h.Config)
	if err != nil {
		return nil, err
	}
	list, err := client.Resource(definitions()).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, definition := range list.Items {
		names = append(names, definition.Name)
	}
	return names, nil
}

// WatchDefinitions is Watch for all CustomResourceDefinitions, whose keys are RESOURCE.GROUP.
func (h *Host) WatchDefinitions(ctx context.Context, changed func()) (cache.Store, error) {
	return h.Watch(ctx, definitions(), "", "", changed)
}

// Standby follows the reasons for which Sluice must serve its API and decide nothing.
type Standby struct {
	// Changed is raised when Reason may have changed.
	Changed             Signal
	pauses, definitions cache.Store
}

// WatchStandby follows the host until ctx ends.
func (h *Host) WatchStandby(ctx context.Context) (s *Standby, err error) {
	s = &Standby{Changed: NewSignal()}
	if s.pauses, err = h.Watch(ctx, corev1.SchemeGroupVersion.WithResource("configmaps"), h.Namespace, PauseConfigMap, s.Changed.Raise); err != nil {
		return nil, err
	}
	s.definitions, err = h.WatchDefinitions(ctx, s.Changed.Raise)
	return s, err
}

// Reason is nil while Sluice may decide.
func (s *Standby) Reason() error {
	// They mean that Kueue is being installed. Its scheduler would work on Sluice's objects, beside Sluice's own.
	if names := ofKueue(s.definitions.ListKeys()); len(names) > 0 {
		return fmt.Errorf("the host has Kueue's CustomResourceDefinitions (%s); delete them, or run 'sluice uninstall' to go back to Kueue", strings.Join(names, ", "))
	}
	if len(s.pauses.ListKeys()) > 0 {
		return ErrPaused
	}
	return nil
}
