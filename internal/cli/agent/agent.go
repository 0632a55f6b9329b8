// Package agent is `sluice agent`, which brings work to a member cluster that its manager cannot reach.
package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	kueueconfig "sigs.k8s.io/kueue/apis/config/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/cli/connect"
	sluiceconfig "sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/internal/host"
	"sluice.dev/sluice/internal/multikueue/courier"
	"sluice.dev/sluice/internal/survey"
)

// minReportInterval paces the reports that changes on the member set off.
const minReportInterval = time.Second

type options struct {
	cluster, managerKubeconfig, origin, configFile string
	frequency, gcInterval                          time.Duration
}

// NewCommand returns `sluice agent`.
func NewCommand() *cobra.Command {
	var o options
	command := &cobra.Command{
		Use:   "agent --cluster-name NAME --manager-kubeconfig FILE",
		Short: "Fetch a member cluster's work from its manager",
		Long: "Connect outward to a manager, create on this cluster the work that it has for it, and report status, capacity and a heartbeat.\n" +
			"The manager needs a MemberCluster of that name with syncMode Pull. The member is the server that kubectl would reach, or the pod's cluster.\n" +
			"Work that runs carries on while the agent is cut off or stopped. Logs go to standard error.",
		Example: "  # On a standalone manager.\n" +
			"  sluice user add edge --agent-of edge\n\n" +
			"  # On the member.\n" +
			"  sluice agent --cluster-name edge --manager-kubeconfig edge.kubeconfig",
		Args: cobra.NoArgs,
	}
	flags := command.Flags()
	flags.StringVar(&o.cluster, "cluster-name", "", "`NAME` of this cluster's MemberCluster on the manager.")
	flags.StringVar(&o.managerKubeconfig, "manager-kubeconfig", "", "`FILE` with the agent's credentials for the manager.")
	flags.StringVar(&o.origin, "origin", kueueconfig.DefaultMultiKueueOrigin, "`VALUE` of the origin label on what the agent creates. It touches nothing else.")
	flags.StringVar(&o.configFile, "config", "", "`FILE` with the manager's Configuration, of which only jobKinds is used: further kinds to carry.")
	flags.DurationVar(&o.frequency, "cluster-status-update-frequency", 10*time.Second, "Time between heartbeats.")
	flags.DurationVar(&o.gcInterval, "gc-interval", kueueconfig.DefaultMultiKueueGCInterval, "Time between removals of copies that the manager does not know and that never started; 0 for none.")
	command.MarkFlagsRequiredTogether("cluster-name", "manager-kubeconfig")
	command.MarkFlagsOneRequired("cluster-name")
	command.RunE = connect.AddServerFlags(command).RunE(func(command *cobra.Command, member *connect.Server, _ []string) error {
		ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		return o.run(ctx, member.Config)
	})
	return command
}

func (o options) validate() error {
	if faults := validation.IsDNS1123Subdomain(o.cluster); len(faults) > 0 {
		return fmt.Errorf("--cluster-name: %q is not the name of a MemberCluster: %s", o.cluster, strings.Join(faults, "; "))
	}
	switch {
	case o.managerKubeconfig == "":
		return errors.New("--manager-kubeconfig is empty")
	case o.origin == "" || len(validation.IsValidLabelValue(o.origin)) > 0:
		return fmt.Errorf("--origin: %q cannot be the value of a label", o.origin)
	case o.frequency <= 0:
		return fmt.Errorf("--cluster-status-update-frequency: %s is not positive", o.frequency)
	case o.gcInterval < 0:
		return fmt.Errorf("--gc-interval: %s is negative", o.gcInterval)
	}
	return nil
}

func (o options) run(ctx context.Context, member *rest.Config) error {
	if err := o.validate(); err != nil {
		return err
	}
	// The warnings are the manager's to give.
	settings, _, err := sluiceconfig.Options{File: o.configFile}.Load()
	if err != nil {
		return err
	}
	kinds := settings.JobKinds
	config, err := clientcmd.BuildConfigFromFlags("", o.managerKubeconfig)
	if err != nil {
		return fmt.Errorf("--manager-kubeconfig: %w", err)
	}
	m, err := newManager(config, o.cluster)
	if err != nil {
		return fmt.Errorf("--manager-kubeconfig: %w", err)
	}
	if err := m.awaitMembership(ctx, o.frequency); err != nil || ctx.Err() != nil {
		return err
	}
	var running sync.WaitGroup
	defer running.Wait()
	c := &courier.Courier{Cluster: o.cluster, Origin: o.origin, Orders: m, Kinds: kinds, ProbeInterval: o.frequency, CollectInterval: o.gcInterval}
	if err := m.watch(ctx, &running, c.Notify); err != nil || ctx.Err() != nil {
		return err
	}
	changed := host.NewSignal()
	var connected atomic.Bool
	reached := logChanges(ctx, "Connected to the member", "Cannot reach the member; sending no heartbeat")
	running.Go(func() {
		c.Run(ctx, member, func(err error) {
			reached(err)
			connected.Store(err == nil)
			changed.Raise()
		})
	})
	capacity := survey.New(member, changed.Raise, kinds...)
	defer capacity.Close()
	surveyed := logChanges(ctx, "Following the member's capacity", "Cannot read the member's capacity; the last report stands")
	beaten := logChanges(ctx, "Reporting to the manager", "Cannot report to the manager; work that runs carries on")
	for ctx.Err() == nil {
		// A heartbeat promises that work gets through, and no more.
		if connected.Load() {
			report, err := reportOf(ctx, capacity)
			surveyed(err)
			beaten(m.beat(ctx, report))
		}
		pause(ctx, min(minReportInterval, o.frequency), nil)
		pause(ctx, o.frequency-minReportInterval, changed)
	}
	return nil
}

// reportOf is nil after an error.
func reportOf(ctx context.Context, capacity *survey.Surveyor) (*v1alpha1.MemberReport, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	report, err := capacity.Report(ctx)
	if err != nil {
		return nil, err
	}
	return &report, nil
}

func pause(ctx context.Context, length time.Duration, cutShort <-chan struct{}) {
	select {
	case <-time.After(length):
	case <-cutShort:
	case <-ctx.Done():
	}
}

// logChanges returns a function that logs the result of an attempt, unless the last one had the same.
func logChanges(ctx context.Context, success, failure string) func(error) {
	last := ""
	return func(err error) {
		switch result := fmt.Sprint(err); {
		case result == last || ctx.Err() != nil:
		case err == nil:
			klog.FromContext(ctx).Info(success)
		default:
			klog.FromContext(ctx).Error(err, failure)
		}
		last = fmt.Sprint(err)
	}
}
