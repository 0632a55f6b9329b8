// Package try is the command that says what submitting a file would do.
package try

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/cli/connect"
	"sluice.dev/sluice/internal/cli/exit"
	"sluice.dev/sluice/internal/cli/explain"
	"sluice.dev/sluice/internal/cli/output"
)

// The statuses rise with how bad the news is. 1 is any error, a refusal included.
const (
	statusEvicts exit.Status = iota + 3
	statusWaits
	statusNever
)

// NewCommand returns `sluice try`.
func NewCommand() *cobra.Command {
	var files []string
	command := &cobra.Command{
		Use:   "try -f FILE",
		Short: "Say what submitting a Workload or Job, or editing a queue, would do",
		Long: "Say what would happen if the objects in a file were applied now, in their order. Nothing is written.\n" +
			"The file may have Workloads, Jobs, ClusterQueues, LocalQueues, Cohorts and ResourceFlavors.\n\n" +
			"The exit status is the highest of these that applies:\n" +
			"  0  all would be admitted at once, and nothing evicted\n" +
			"  3  something would be evicted\n" +
			"  4  something would wait\n" +
			"  5  something would never start, as things are configured\n" +
			"It is 1 if there is no answer, or if an object would be refused.",
		Example: "  # Would this Job start now?\n" +
			"  sluice try -f job.yaml\n\n" +
			"  # What would this edit of a queue admit or evict?\n" +
			"  sluice try -f queues.yaml\n\n" +
			"  # Submit only if it starts at once, and evicts nobody\n" +
			"  sluice try -f job.yaml && kubectl create -f job.yaml",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 || len(files) == 0 {
				return errors.New("name what to try with -f FILE, or with -f - for the standard input")
			}
			return nil
		},
	}
	command.Flags().StringArrayVarP(&files, "filename", "f", nil, "Try the objects in this `FILE` or folder, or with - in the standard input. Repeat it for several.")
	utilruntime.Must(command.MarkFlagFilename("filename", "yaml", "yml", "json"))
	flags := connect.AddFlags(command)
	var format output.Format
	format.AddFlag(command)
	command.RunE = flags.RunE(func(command *cobra.Command, server *connect.Server, _ []string) error {
		ctx, warnings := command.Context(), output.NewTerminal(command.ErrOrStderr())
		objects, err := read(files, command.InOrStdin(), server, warnings)
		if err != nil {
			return err
		}
		for _, o := range objects {
			if err := o.rehearse(ctx, server, objects, warnings); err != nil {
				return fmt.Errorf("%s: %w", o.Source, err)
			}
		}
		trial, err := ask(ctx, server, objects)
		if err != nil {
			return err
		}
		if err := format.Print(command.OutOrStdout(), trial, func(t *output.Terminal) { report(t, trial) }); err != nil {
			return err
		}
		return statusOf(trial.Status)
	})
	return command
}

func ask(ctx context.Context, server *connect.Server, objects []*object) (*v1alpha1.Trial, error) {
	trial, namespace := &v1alpha1.Trial{TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.APIVersion, Kind: "Trial"}}, server.Namespace
	for _, o := range slices.Backward(objects) {
		trial.Spec.Objects = slices.Insert(trial.Spec.Objects, 0, runtime.RawExtension{Object: o.Object})
		// The caller may have no rights in the namespace of their context, and this one may not exist yet.
		if o.isSubmission() && o.wasRehearsed {
			namespace = o.Object.GetNamespace()
		}
	}
	body, err := json.Marshal(trial)
	if err != nil {
		return nil, err
	}
	answer := new(v1alpha1.Trial)
	err = explain.Ask(ctx, server.Config, answer, func(c rest.Interface) *rest.Request {
		return c.Post().Namespace(namespace).Resource("trials").SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body)
	})
	if failure, ok := errors.AsType[*apierrors.StatusError](err); ok {
		for i, o := range objects {
			if rest, found := strings.CutPrefix(failure.ErrStatus.Message, fmt.Sprintf("spec.objects[%d]", i)); found {
				return nil, errors.New(o.Source + rest)
			}
		}
	}
	return answer, err
}

func statusOf(trial v1alpha1.TrialStatus) (status exit.Status) {
	if trial.Evicted.Total > 0 {
		status = statusEvicts
	}
	for _, s := range trial.Submissions {
		switch s.Outlook.Outcome {
		case v1alpha1.OutcomeAdmitted:
		case v1alpha1.OutcomePreempting:
			status = max(status, statusEvicts)
		case v1alpha1.OutcomeNever:
			status = max(status, statusNever)
		default:
			status = max(status, statusWaits)
		}
	}
	return status
}

func report(t *output.Terminal, trial *v1alpha1.Trial) {
	status := trial.Status
	r := explain.Report{Terminal: t, Now: trial.CreationTimestamp.Time, Namespace: trial.Namespace, IsUnborn: func(c v1alpha1.Change) bool {
		return slices.ContainsFunc(status.Submissions, func(s v1alpha1.Submission) bool {
			return s.Namespace == c.Namespace && s.Name == c.Name && strings.HasPrefix(c.Resource, strings.ToLower(s.Kind))
		})
	}}
	var victims int32
	for i, s := range status.Submissions {
		if victims += s.Outlook.Victims.Total; i > 0 {
			t.Printf("\n")
		}
		r.Outlook(strings.ToLower(s.Kind)+"/"+s.Name, s.Outlook)
	}
	if len(status.Submissions) == 0 {
		t.Printf("%s\n", output.Bold(fmt.Sprintf("This edit would admit %d and evict %d.", status.Admitted.Total, status.Evicted.Total)))
	}
	r.Workloads("Admitted as a result", status.Admitted)
	if status.Evicted.Total != victims {
		r.Workloads("Evicted as a result", status.Evicted)
	}
}
