package scheduler

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"sluice.dev/sluice/scheduler/plugin"
)

func named(name string, reads ...plugin.Object) plugin.Registration {
	return plugin.Registration{Name: name, Reads: reads, New: func(plugin.Handle) (plugin.Plugin, error) { return nil, nil }}
}

func TestSelectPlugins(t *testing.T) {
	extra := []plugin.Registration{named("A", new(corev1.Node)), named("B")}
	all := PluginNames(extra)
	allButA := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return name == "A" })
	for list, want := range map[string][]string{
		"*": all, "*,-A": allButA, "-A,*": allButA, "*,-A,A": all,
		"B,A,EBSLimits": {"EBSLimits", "A", "B"}, "-A": {}, "A,-A": {}, "A,B": {"A", "B"}, "-A,A": {"A"},
		"ClusterLocality,ClusterEviction,SpreadConstraint,ClusterAffinity,TaintToleration,APIEnablement": {
			"TaintToleration", "APIEnablement", "ClusterAffinity", "SpreadConstraint", "ClusterEviction", "ClusterLocality",
		},
	} {
		selected, err := SelectPlugins(strings.Split(list, ","), extra)
		require.NoError(t, err)
		require.Equal(t, want, selected, list)
	}
	for _, list := range []string{"Typo", "*,-Typo", "-*", "*,"} {
		_, err := SelectPlugins(strings.Split(list, ","), extra)
		require.ErrorContains(t, err, "unknown plugin", list)
	}
}

func TestFaultyRegistrationsAreRefused(t *testing.T) {
	for want, r := range map[string]plugin.Registration{
		`"a,b" cannot be the name`:          named("a,b"),
		`two plugins are named "EBSLimits"`: named("EBSLimits"),
		"has no factory":                    {Name: "A"},
		"plugin A: it reads *v1.Pod,":       named("A", new(corev1.Pod)),
		"plugin A: it reads *v1.ConfigMap,": named("A", new(corev1.ConfigMap)),
	} {
		_, err := SelectPlugins([]string{"*"}, []plugin.Registration{r})
		require.ErrorContains(t, err, want)
	}
}
