package metrics

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/config"
)

// Autoscaling is the series of the built-in autoscaler. There are none before its first plan.
type Autoscaling struct {
	// byGroup is the label that tells groups apart. It is empty if they are summed.
	byGroup          []string
	decisions, moved *prometheus.CounterVec
	planDuration     *prometheus.HistogramVec
	groups           atomic.Pointer[[]*v1alpha1.NodeGroup]
}

func newAutoscaling(settings *config.Settings) *Autoscaling {
	a := new(Autoscaling)
	if options := settings.ClusterAutoscaler; options != nil && *options.EmitPerNodegroupMetrics {
		a.byGroup = []string{"node_group"}
	}
	byReason := append([]string{"reason"}, a.byGroup...)
	a.decisions = prometheus.NewCounterVec(prometheus.CounterOpts{Name: "sluice_autoscaler_decisions_total", Help: "Decisions, by the reason of their Event."}, byReason)
	a.moved = prometheus.NewCounterVec(prometheus.CounterOpts{Name: "sluice_autoscaler_decided_nodes_total", Help: "Nodes that those decisions were about."}, byReason)
	a.planDuration = prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: "sluice_autoscaler_plan_duration_seconds", Help: "Time taken by a plan."}, nil)
	return a
}

// Decided counts a decision. The group is empty for one about a request or a pending Pod.
func (a *Autoscaling) Decided(group, reason string, nodes int32) {
	values := a.values(reason, group)
	a.decisions.WithLabelValues(values...).Inc()
	if nodes > 0 {
		a.moved.WithLabelValues(values...).Add(float64(nodes))
	}
}

// Planned takes the groups that a plan was made for. Each change of their status brings another.
func (a *Autoscaling) Planned(groups []*v1alpha1.NodeGroup, took time.Duration) {
	a.groups.Store(&groups)
	a.planDuration.WithLabelValues().Observe(took.Seconds())
}

// Forget drops the gauges, at the end of a term.
func (a *Autoscaling) Forget() { a.groups.Store(nil) }

func (a *Autoscaling) values(first, group string) []string {
	return []string{first, group}[:1+len(a.byGroup)]
}

// Describe implements prometheus.Collector, and promises nothing.
func (*Autoscaling) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (a *Autoscaling) Collect(out chan<- prometheus.Metric) {
	nodes := prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "sluice_autoscaler_nodes", Help: "Nodes of the groups, and their bounds."}, append([]string{"state"}, a.byGroup...))
	groups := prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "sluice_autoscaler_groups", Help: "Groups, by the reason of their CanGrow condition."}, append([]string{"reason"}, a.byGroup...))
	if all := a.groups.Load(); all != nil {
		for _, g := range *all {
			status := &g.Status
			for state, count := range map[string]int32{
				"min": g.Spec.MinSize, "max": *g.Spec.MaxSize, "target": status.TargetSize, "ready": status.ReadyNodes, "coming": status.ComingNodes,
				"overdue": status.OverdueNodes, "unneeded": int32(len(status.UnneededNodes)), "removing": int32(len(status.Removals)),
			} {
				nodes.WithLabelValues(a.values(state, g.Name)...).Add(float64(count))
			}
			if canGrow := meta.FindStatusCondition(status.Conditions, v1alpha1.NodeGroupCanGrow); canGrow != nil {
				groups.WithLabelValues(a.values(canGrow.Reason, g.Name)...).Inc()
			}
		}
	}
	for _, c := range []prometheus.Collector{nodes, groups, a.decisions, a.moved, a.planDuration} {
		c.Collect(out)
	}
}
