package scheduler

import (
	"fmt"
	"slices"
	"strings"

	"sluice.dev/sluice/scheduler/internal/plugins/tenantquota"
	"sluice.dev/sluice/scheduler/plugin"
)

// table has all plugins, in the order in which they are asked.
func (c Config) table() []plugin.Registration {
	builtIn := []plugin.Registration{
		tenantquota.Registration(c.Quotas),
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

func (s *Scheduler) addPlugins(c Config) error {
	for _, r := range c.table() {
		if !slices.Contains(c.Plugins, r.Name) {
			continue
		}
		if err := s.state.AddPlugin(r, func(step func()) { s.inbox.put(step) }); err != nil {
			return fmt.Errorf("plugin %s: %w", r.Name, err)
		}
	}
	return nil
}
