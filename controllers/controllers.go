// Package controllers is the table of Sluice's reconcilers.
//
// Its exported names are for package master. Programs start Sluice through that.
package controllers

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/klog/v2"

	"sluice.dev/sluice/controllers/internal/admissioncheck"
	"sluice.dev/sluice/controllers/internal/clusterqueue"
	"sluice.dev/sluice/controllers/internal/cohort"
	"sluice.dev/sluice/controllers/internal/collector"
	"sluice.dev/sluice/controllers/internal/dispatch"
	"sluice.dev/sluice/controllers/internal/localqueue"
	"sluice.dev/sluice/controllers/internal/multikueuecheck"
	"sluice.dev/sluice/controllers/internal/multikueuecluster"
	"sluice.dev/sluice/controllers/internal/namespace"
	"sluice.dev/sluice/controllers/internal/nodegroup"
	"sluice.dev/sluice/controllers/internal/placement"
	"sluice.dev/sluice/controllers/internal/priorityclass"
	"sluice.dev/sluice/controllers/internal/provisioningcheck"
	"sluice.dev/sluice/controllers/internal/quota"
	"sluice.dev/sluice/controllers/internal/reconcile"
	"sluice.dev/sluice/controllers/internal/resourceflavor"
	"sluice.dev/sluice/controllers/internal/run"
	"sluice.dev/sluice/controllers/internal/topology"
	"sluice.dev/sluice/controllers/internal/upstreamautoscaler"
	"sluice.dev/sluice/controllers/internal/workload"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/internal/events"
	"sluice.dev/sluice/internal/host"
	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/metrics"
	"sluice.dev/sluice/internal/multikueue"
	"sluice.dev/sluice/internal/queuestatus"
)

type controller struct {
	name string
	// start registers the controller's listeners, which fill the queue, and returns what to do for each key.
	start func(reconcile.Env, *reconcile.Queue) reconcile.Func
	needs need
}

// need says why a controller cannot run with that host, which may be nil. It is empty if it can.
type need func(*host.Host) (unmet string)

func nothing(*host.Host) string { return "" }

func aHost(h *host.Host) string {
	if h == nil {
		return "it works on a cluster, and Sluice stands alone"
	}
	return ""
}

// ownNamespaces is for a controller that must see all that a namespace holds.
func ownNamespaces(h *host.Host) string {
	if h != nil {
		return "Namespaces are the host's, and its own controller does this work"
	}
	return ""
}

func ownQuotaGroup(h *host.Host) string {
	if h != nil && h.OwnsQuotaGroup {
		return "the host serves ClusterResourceQuotas itself"
	}
	return ""
}

func table() []controller {
	return []controller{
		{"admissioncheck", admissioncheck.Start, nothing},
		{"clusterqueue", clusterqueue.Start, nothing},
		{"clusterresourcequota", quota.StartCluster, ownQuotaGroup},
		{"cohort", cohort.Start, nothing},
		{"garbagecollector", collector.Start, ownNamespaces},
		{"localqueue", localqueue.Start, nothing},
		{"multikueue", dispatch.Start, nothing},
		{"multikueuecheck", multikueuecheck.Start, nothing},
		{"multikueuecluster", multikueuecluster.Start, nothing},
		{"namespace", namespace.Start, ownNamespaces},
		{"nodegroup", nodegroup.Start, aHost},
		{"placement", placement.Start, nothing},
		{"provisioningcheck", provisioningcheck.Start, aHost},
		{"resourceflavor", resourceflavor.Start, nothing},
		{"resourcequota", quota.StartNamespaced, nothing},
		{"run", run.Start, nothing},
		{"topology", topology.Start, nothing},
		{"upstreamautoscaler", upstreamautoscaler.Start, aHost},
		{"workload", workload.Start, nothing},
		{"workloadpriorityclass", priorityclass.Start, nothing},
	}
}

// Names lists all controllers.
func Names() (names []string) {
	for _, c := range table() {
		names = append(names, c.name)
	}
	return names
}

// Select resolves a list as kube-controller-manager does: "*" stands for all, "name" turns one on, and "-name" off.
func Select(patterns []string) ([]string, error) {
	for _, pattern := range patterns {
		name := strings.TrimPrefix(pattern, "-")
		if pattern != "*" && !slices.Contains(Names(), name) {
			return nil, fmt.Errorf("unknown controller %q; the controllers are %s", name, strings.Join(Names(), ", "))
		}
		if name != pattern && slices.Contains(patterns, name) {
			return nil, fmt.Errorf("controller %q is turned both on and off", name)
		}
		if name != pattern && !slices.Contains(patterns, "*") {
			return nil, fmt.Errorf("%q turns off what nothing turns on; for all the others, write *,%s", pattern, pattern)
		}
	}
	return slices.DeleteFunc(Names(), func(name string) bool {
		on := slices.Contains(patterns, "*") || slices.Contains(patterns, name)
		return !on || slices.Contains(patterns, "-"+name)
	}), nil
}

// Quotas is what the controllers of tenant quotas work with.
type Quotas = reconcile.Quotas

// Config is what the controllers work with.
type Config struct {
	// Names is the result of Select.
	Names       []string
	RateLimiter config.RateLimiter
	Settings    *config.Settings
	Client      client.Client
	Cache       *client.Cache
	Events      *events.Recorder
	Queues      queuestatus.Source
	Quotas      Quotas
	Autoscaling *metrics.Autoscaling
	Placement   config.Placement
	// Plugins names those that are on.
	Plugins []string
	// KubeconfigDir is the absolute path under which members' kubeconfigs may be read. It is empty if there is none.
	KubeconfigDir string
	// Host and Jobs are nil when Sluice stands alone.
	Host *host.Host
	Jobs *jobs.Reconciler
}

// Run runs the controllers until ctx ends.
func (c Config) Run(ctx context.Context) error {
	c.start(ctx).Wait()
	<-ctx.Done()
	return nil
}

// start returns once all controllers listen.
func (c Config) start(ctx context.Context) *sync.WaitGroup {
	env := reconcile.Env{
		Settings: c.Settings, Client: c.Client, Cache: c.Cache, Events: c.Events, Queues: c.Queues, Quotas: c.Quotas, Autoscaling: c.Autoscaling,
		Members: new(multikueue.Connections), Placement: c.Placement, Plugins: c.Plugins, KubeconfigDir: c.KubeconfigDir, Host: c.Host, Jobs: c.Jobs,
	}
	running := new(sync.WaitGroup)
	for _, controller := range table() {
		log := klog.FromContext(ctx).WithValues("controller", controller.name)
		if !slices.Contains(c.Names, controller.name) {
			log.Info("Controller is turned off")
			continue
		}
		if unmet := controller.needs(c.Host); unmet != "" {
			log.Info("Controller is skipped", "reason", unmet)
			continue
		}
		queue := reconcile.NewQueue(c.RateLimiter)
		work := controller.start(env, queue)
		running.Go(func() { queue.Run(klog.NewContext(ctx, log), work) })
	}
	return running
}
