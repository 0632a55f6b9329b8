package pipeline

import (
	"cmp"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"

	"sluice.dev/sluice/apis/v1alpha1"
)

// Plugin is one rule about clusters. Either function may be nil.
type Plugin struct {
	Name string
	// Filter is called once for a request, and does what is the same for every cluster.
	Filter func(*Request) Filter
	// Score is from 0 to 100. The scores of all plugins are added.
	Score func(*Request, *Cluster) int64
}

// Filter returns why a cluster may not take the work, or nothing. Reasons are counted by cluster, so they name none.
type Filter func(*Cluster) (reason string)

// Plugins returns all plugins, in Karmada's order.
func Plugins() Pipeline {
	return Pipeline{
		{Name: "APIEnablement", Filter: apiEnablement},
		{Name: "TaintToleration", Filter: taintToleration},
		{Name: "ClusterAffinity", Filter: clusterAffinity},
		{Name: "SpreadConstraint", Filter: spreadConstraint},
		{Name: "ClusterEviction", Filter: clusterEviction},
		{Name: "ClusterLocality", Score: clusterLocality},
	}
}

// Only leaves out the plugins that are not named.
func (p Pipeline) Only(names []string) Pipeline {
	return slices.DeleteFunc(slices.Clone(p), func(plugin Plugin) bool { return !slices.Contains(names, plugin.Name) })
}

func apiEnablement(r *Request) Filter {
	var versions []string
	for _, kind := range r.Kinds {
		versions = append(versions, kind.GroupVersion().String())
	}
	return func(c *Cluster) string {
		for i, kind := range r.Kinds {
			serves := func(e v1alpha1.APIEnablement) bool {
				return e.GroupVersion == versions[i] && slices.Contains(e.Kinds, kind.Kind)
			}
			if r.Held[c.Name] == 0 && !slices.ContainsFunc(c.Serves, serves) {
				return "cluster(s) did not have the API resource"
			}
		}
		return ""
	}
}

// taintToleration differs from Karmada's in that it does not exempt a cluster that holds a share. That share stays
// anyway, and the exemption would let a failover add to it.
func taintToleration(r *Request) Filter {
	return func(c *Cluster) string {
		for i := range c.Spec.Taints {
			if taint := &c.Spec.Taints[i]; !corev1helpers.TolerationsTolerateTaint(logr.Discard(), r.Policy.ClusterTolerations, taint, false) {
				return "cluster(s) had untolerated taint {" + taint.ToString() + "}"
			}
		}
		return ""
	}
}

func clusterAffinity(r *Request) Filter {
	matches := matcherOf(*cmp.Or(r.Policy.ClusterAffinity, new(v1alpha1.ClusterAffinity)))
	return func(c *Cluster) string {
		if !matches(c) {
			return "cluster(s) did not match the placement cluster affinity constraint"
		}
		return ""
	}
}

func matcherOf(affinity v1alpha1.ClusterAffinity) func(*Cluster) bool {
	// The API server refuses a selector that does not convert.
	byLabels, err := metav1.LabelSelectorAsSelector(cmp.Or(affinity.LabelSelector, new(metav1.LabelSelector)))
	byFields := cmp.Or(affinity.FieldSelector, new(v1alpha1.FieldSelector)).MatchExpressions
	names, excluded := sets.New(affinity.ClusterNames...), sets.New(affinity.Exclude...)
	return func(c *Cluster) bool {
		if err != nil || excluded.Has(c.Name) || len(names) > 0 && !names.Has(c.Name) || !byLabels.Matches(labels.Set(c.Labels)) {
			return false
		}
		return !slices.ContainsFunc(byFields, func(rule corev1.NodeSelectorRequirement) bool {
			isIn := slices.ContainsFunc(c.valuesOf(v1alpha1.ClusterField(rule.Key)), func(value string) bool { return slices.Contains(rule.Values, value) })
			return isIn != (rule.Operator == corev1.NodeSelectorOpIn)
		})
	}
}

func (c *Cluster) valuesOf(field v1alpha1.ClusterField) []string {
	switch {
	case field == v1alpha1.FieldZone:
		return c.Spec.Zones
	case field == v1alpha1.FieldRegion && c.Spec.Region != "":
		return []string{c.Spec.Region}
	case field == v1alpha1.FieldProvider && c.Spec.Provider != "":
		return []string{c.Spec.Provider}
	}
	return nil
}

// groupsOf is empty for a cluster that lacks the property.
func (c *Cluster) groupsOf(constraint v1alpha1.SpreadConstraint) []string {
	if constraint.IsOnClusters() {
		return []string{c.Name}
	}
	if value, has := c.Labels[constraint.SpreadByLabel]; has {
		return []string{value}
	}
	return c.valuesOf(constraint.SpreadByField)
}

func spreadConstraint(r *Request) Filter {
	return func(c *Cluster) string {
		for _, constraint := range r.Policy.SpreadConstraints {
			switch {
			case constraint.IsOnClusters() || len(c.groupsOf(constraint)) > 0:
			case constraint.SpreadByLabel != "":
				return "cluster(s) did not have label " + constraint.SpreadByLabel
			case constraint.SpreadByField == v1alpha1.FieldZone:
				return "cluster(s) did not have zones property"
			default:
				return "cluster(s) did not have " + string(constraint.SpreadByField) + " property"
			}
		}
		return ""
	}
}

func clusterEviction(r *Request) Filter {
	return func(c *Cluster) string {
		if slices.Contains(r.Evicting, c.Name) {
			return "cluster(s) is in the process of eviction"
		}
		return ""
	}
}

// clusterLocality favours the clusters that are likely to have the work's images and data.
func clusterLocality(r *Request, c *Cluster) int64 {
	if r.Held[c.Name] > 0 || slices.Contains(r.Previous, c.Name) {
		return 100
	}
	return 0
}
