// Package cancel is `sluice cancel`.
package cancel

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/cli/connect"
	"sluice.dev/sluice/internal/cli/output"
	"sluice.dev/sluice/internal/runs"
	"sluice.dev/sluice/internal/workload"
)

const (
	pollInterval = 200 * time.Millisecond
	// quietPeriod is how long a wait lasts before the user is told what it is for.
	quietPeriod = time.Second
)

// NewCommand returns `sluice cancel`.
func NewCommand() *cobra.Command {
	var c canceller
	command := &cobra.Command{
		Use:   "cancel (WORKLOAD | job/NAME | pod/NAME)...",
		Short: "End a Workload, whether it runs or waits",
		Long: "End the work for good, and wait until its quota is free.\n" +
			"A Job is deleted, with its pods and their logs. If you may not delete it, or its owner would make another, its Workload is deactivated instead. Any other Workload is deleted, which ends its Pods or its command.",
		Example: "  sluice cancel train-x7k2p\n" +
			"  sluice cancel job/train job/evaluate --namespace vision",
		Args: cobra.MinimumNArgs(1),
		PreRunE: func(*cobra.Command, []string) error {
			if c.timeout <= 0 {
				return errors.New("--timeout must be more than 0; to return at once, pass --wait=false")
			}
			return nil
		},
	}
	command.Flags().BoolVar(&c.waits, "wait", true, "Wait until the work has stopped.")
	command.Flags().DurationVar(&c.timeout, "timeout", 2*time.Minute, "How long to wait.")
	command.Flags().BoolVar(&c.force, "force", false, "Free the quota of a 'sluice run' at once, as when its machine is gone. Its command may still be running.")
	flags := connect.AddFlags(command)
	command.ValidArgsFunction = flags.Workloads
	command.RunE = flags.RunE(func(command *cobra.Command, server *connect.Server, args []string) error {
		c.server, c.out, c.progress = server, output.NewTerminal(command.OutOrStdout()), output.NewTerminal(command.ErrOrStderr())
		return errors.Join(c.run(command.Context(), args), c.out.Err())
	})
	return command
}

type canceller struct {
	waits, force bool
	timeout      time.Duration

	server        *connect.Server
	out, progress *output.Terminal
}

// run goes on after an error, so that one mistyped name does not keep the others running.
func (c *canceller) run(ctx context.Context, references []string) error {
	workloads, errs := c.find(ctx, references)
	type ending struct {
		w    *kueue.Workload
		deed string
	}
	var endings []ending
	for _, w := range workloads {
		if deed, err := c.end(ctx, w); err != nil {
			errs = append(errs, c.server.Explain(fmt.Errorf("%s is not cancelled: %w", w.Name, err)))
		} else {
			endings = append(endings, ending{w, deed})
		}
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	for _, e := range endings {
		if !c.waits {
			c.out.Printf("Cancelling %s%s.\n", e.w.Name, e.deed)
		} else if err := c.await(ctx, e.w); err != nil {
			errs = append(errs, err)
		} else {
			c.out.Printf("Cancelled %s%s.\n", e.w.Name, e.deed)
		}
	}
	return errors.Join(errs...)
}

// find puts those that wait first. Otherwise one of them would start on the quota that another gives back.
func (c *canceller) find(ctx context.Context, references []string) (workloads []*kueue.Workload, errs []error) {
	for _, reference := range references {
		found, err := c.server.FindWorkloads(ctx, reference)
		if none, ok := errors.AsType[connect.NoWorkloadError](err); ok {
			if job := c.jobBeforeItsWorkload(ctx, none.Owner); job != nil {
				if err = c.deleteJob(ctx, job); err == nil {
					c.out.Printf("Deleted the Job %s, which had no Workload yet.\n", job.Name)
					continue
				}
			}
		}
		if err != nil {
			errs = append(errs, c.server.Explain(err))
			continue
		}
		found = slices.DeleteFunc(found, func(w kueue.Workload) bool { return workload.Is(&w, kueue.WorkloadFinished) })
		if len(found) == 0 {
			c.out.Printf("%s has finished already.\n", reference)
		}
		for i := range found {
			switch {
			case slices.ContainsFunc(workloads, func(w *kueue.Workload) bool { return w.UID == found[i].UID }):
			case workload.HoldsQuota(&found[i]):
				workloads = append(workloads, &found[i])
			default:
				workloads = slices.Insert(workloads, 0, &found[i])
			}
		}
	}
	return workloads, errs
}

// await polls, which unlike a watch needs no care when the server restarts.
func (c *canceller) await(ctx context.Context, w *kueue.Workload) error {
	start, told := time.Now(), false
	// The last look must be made even if another Workload has used up the time.
	var failure error
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		var now *kueue.Workload
		now, failure = c.workloads().Get(ctx, w.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(failure) || failure == nil && (now.UID != w.UID || hasStopped(now)) {
			return true, nil
		}
		if !told && time.Since(start) > quietPeriod {
			c.progress.Printf("Waiting for %s to stop.\n", w.Name)
			told = true
		}
		return false, nil
	})
	switch {
	case err == nil:
		return nil
	case failure != nil:
		return c.server.Explain(fmt.Errorf("%s is cancelled, but may not have stopped: %w", w.Name, failure))
	case runs.IsHeld(w):
		return fmt.Errorf("%s is cancelled, but its 'sluice run' has not stopped it within %s; if that machine is gone for good, pass --force", w.Name, c.timeout)
	default:
		return fmt.Errorf("%s is cancelled, but has not stopped within %s, and keeps its quota until it has; see 'kubectl describe workload %[1]s'", w.Name, c.timeout)
	}
}

// hasStopped is about a Workload that is still there. One that waits could yet be admitted.
func hasStopped(w *kueue.Workload) bool {
	isOut := w.DeletionTimestamp != nil || w.Spec.Active != nil && !*w.Spec.Active || workload.Is(w, kueue.WorkloadFinished)
	return isOut && !workload.HoldsQuota(w)
}
