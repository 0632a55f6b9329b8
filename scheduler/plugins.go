package scheduler

import (
	"fmt"
	"os"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	quotav1 "sluice.dev/sluice/apis/quota/v1"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/nodefit"
	"sluice.dev/sluice/internal/placement/pipeline"
	"sluice.dev/sluice/scheduler/internal/plugins/tenantquota"
	"sluice.dev/sluice/scheduler/plugin"
)

// table has all plugins, in the order in which they are asked.
func (c Config) table() []plugin.Registration {
	builtIn := []plugin.Registration{
		tenantquota.Registration(c.Quotas),
	}
	// addPlugins logs the warning.
	forNodes, _ := nodefit.Plugins(os.Getenv)
	for _, p := range forNodes {
		builtIn = append(builtIn, plugin.Registration{Name: p.Name, New: func(plugin.Handle) (plugin.Plugin, error) { return p, nil }})
	}
	// The placement controller runs these, so they have no factory. TaintToleration judges nodes and clusters.
	for _, p := range pipeline.Plugins() {
		if !slices.ContainsFunc(builtIn, func(r plugin.Registration) bool { return r.Name == p.Name }) {
			builtIn = append(builtIn, plugin.Registration{Name: p.Name})
		}
	}
	return slices.Concat(builtIn, c.ExtraPlugins)
}

// PluginNames lists the built-in plugins, and then the extra ones.
func PluginNames(extra []plugin.Registration) (names []string) {
	for _, r := range (Config{ExtraPlugins: extra}).table() {
		names = append(names, r.Name)
	}
	return names
}

// SelectPlugins resolves a list as Karmada's scheduler does. It starts with all if there is a "*", and else with
// none. Then, from left to right, "name" adds one and "-name" removes it. The list sets no order.
func SelectPlugins(patterns []string, extra []plugin.Registration) ([]string, error) {
	names := PluginNames(extra)
	for _, r := range extra {
		switch {
		case r.Name == "" || r.Name[0] == '-' || strings.ContainsAny(r.Name, "*, "):
			return nil, fmt.Errorf("%q cannot be the name of a plugin", r.Name)
		case slices.Contains(names[slices.Index(names, r.Name)+1:], r.Name):
			return nil, fmt.Errorf("two plugins are named %q", r.Name)
		case r.New == nil:
			return nil, fmt.Errorf("plugin %q has no factory", r.Name)
		}
		for _, example := range r.Reads {
			if _, err := kindOf(example); err != nil {
				return nil, fmt.Errorf("plugin %s: %w", r.Name, err)
			}
		}
	}
	isOn := map[string]bool{}
	for _, pattern := range patterns {
		name, off := strings.CutPrefix(pattern, "-")
		if pattern != "*" && !slices.Contains(names, name) {
			return nil, fmt.Errorf("unknown plugin %q; the plugins are %s", name, strings.Join(names, ", "))
		}
		isOn[name] = !off
	}
	return slices.DeleteFunc(names, func(name string) bool {
		on, named := isOn[name]
		return !on && (named || !isOn["*"])
	}), nil
}

// remark is a line for the log.
type remark struct {
	message string
	details []any
}

func (s *Scheduler) remark(message string, details ...any) {
	s.remarks = append(s.remarks, remark{message, details})
}

func (s *Scheduler) addPlugins(c Config) error {
	if _, warning := nodefit.Plugins(os.Getenv); warning != nil {
		s.remark("Volume limits keep their defaults", "reason", warning)
	}
	for _, r := range c.table() {
		if !slices.Contains(c.Plugins, r.Name) {
			s.remark("Plugin is turned off", "plugin", r.Name)
		} else if err := s.addPlugin(r, c.Cache); err != nil {
			return fmt.Errorf("plugin %s: %w", r.Name, err)
		}
	}
	return nil
}

func (s *Scheduler) addPlugin(r plugin.Registration, cache *client.Cache) error {
	if r.New == nil {
		return nil
	}
	var fromHost []schema.GroupVersionResource
	for _, example := range r.Reads {
		kind, err := kindOf(example)
		if err != nil {
			return err
		}
		switch resource, _ := meta.UnsafeGuessKindToResource(kind); {
		case cache.Has(kind.GroupKind()), cache.Mirrors(example):
		case s.feeds != nil && s.feeds.sources[resource].client != nil:
			fromHost = append(fromHost, resource)
		default:
			s.remark("Plugin is skipped", "plugin", r.Name, "reason", "the scheduler has no "+resource.GroupResource().String()+" to show it")
			return nil
		}
	}
	made, err := s.state.AddPlugin(r, func(step func()) { s.inbox.put(step) })
	if err != nil || s.feeds == nil {
		return err
	}
	switch made := made.(type) {
	case nodefit.Plugin:
		s.feeds.forNodeFit.Insert(made.Reads...)
	case plugin.NodeFilter:
		s.feeds.forNodeFit.Insert(fromHost...).Insert(nodesResource(), podsResource())
	}
	if _, ok := made.(plugin.WorkloadFilter); ok {
		s.feeds.always.Insert(fromHost...)
	}
	return nil
}

// kindOf knows the types of which the scheduler can have objects. Of Pods it keeps too little to show.
func kindOf(example plugin.Object) (schema.GroupVersionKind, error) {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(corev1.SchemeGroupVersion, new(corev1.Namespace), new(corev1.LimitRange), new(corev1.ResourceQuota),
		new(corev1.Node), new(corev1.PersistentVolume), new(corev1.PersistentVolumeClaim))
	scheme.AddKnownTypes(storagev1.SchemeGroupVersion, new(storagev1.CSIDriver), new(storagev1.CSINode), new(storagev1.StorageClass), new(storagev1.VolumeAttachment))
	scheme.AddKnownTypes(nodev1.SchemeGroupVersion, new(nodev1.RuntimeClass))
	scheme.AddKnownTypes(schedulingv1.SchemeGroupVersion, new(schedulingv1.PriorityClass))
	scheme.AddKnownTypes(quotav1.GroupVersion, new(quotav1.ClusterResourceQuota))
	scheme.AddKnownTypes(kueue.GroupVersion, new(kueue.AdmissionCheck), new(kueue.ClusterQueue), new(kueue.Cohort), new(kueue.LocalQueue),
		new(kueue.ResourceFlavor), new(kueue.Workload), new(kueue.WorkloadPriorityClass))
	kinds, _, err := scheme.ObjectKinds(example)
	if err != nil {
		return schema.GroupVersionKind{}, fmt.Errorf("it reads %T, which the scheduler cannot show to a plugin", example)
	}
	return kinds[0], nil
}
