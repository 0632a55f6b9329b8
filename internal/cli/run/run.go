// Package run is `sluice run`, which queues a command and runs it on this machine.
//
// A run is three processes, each in a process group of its own. The front is the one that the user started: it
// passes on signals and the terminal. Its child, the supervisor, keeps the Workload and is the command's parent.
// Each of the two ends the run when the other dies, and an eviction is obeyed while the front is suspended.
package run

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"sluice.dev/sluice/internal/cli/connect"
	"sluice.dev/sluice/internal/cli/exit"
	"sluice.dev/sluice/internal/limits"
)

// The statuses that are not the command's own are those of timeout(1) and the shell.
const (
	statusTimedOut      = 124
	statusFailed        = 125
	statusCannotExecute = 126
	statusNotFound      = 127
	statusSignalled     = 128
)

// supervisorFlag makes the process a supervisor, and names the descriptor of its link.
const supervisorFlag = "supervisor"

type options struct {
	name, queue, priorityClass string
	cpu, memory                quantity
	gpus                       uint16
	time, grace                time.Duration
	requeue, detach            bool
	log                        string
	link                       int
}

// NewCommand returns `sluice run`.
func NewCommand() *cobra.Command {
	o := &options{cpu: quantity(resource.MustParse("1"))}
	command := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARGUMENT...]",
		Short: "Queue a command, and run it on this machine when its turn comes",
		Long: "Queue a command, and run it on this machine when its turn comes. It gets your input, output, signals,\n" +
			"directory and environment, and its exit status is that of 'sluice run'. No shell reads the arguments.\n" +
			"CPU and memory are accounted for, not enforced. GPUs are handed out in CUDA_VISIBLE_DEVICES.",
		Example: `  # Wait for 4 CPUs and a GPU, and give up after 8 hours of running.
  sluice run --cpu 4 --memory 16Gi --gpu 1 --time 8h -- python train.py

  # Leave it to the queue: it outlives the terminal, and starts again if it is preempted.
  sluice run --detach --requeue -- ./sweep.sh

  # Pipes and redirections inside the job need a shell of their own.
  sluice run -- sh -c 'sort big.csv | uniq >clean.csv'`,
	}
	flags := command.Flags()
	// What follows the command's name is the command's, with or without "--".
	flags.SetInterspersed(false)
	flags.StringVarP(&o.queue, "queue", "q", "", "The LocalQueue `NAME` to wait in. (default \"default\", or the namespace's only one)")
	flags.Var(&o.cpu, "cpu", "CPUs to ask for, such as 4 or 500m.")
	flags.Var(&o.memory, "memory", "Memory to ask for, such as 16Gi.")
	flags.Uint16Var(&o.gpus, "gpu", 0, "Ask for `N` GPUs. Without any, the command sees none.")
	flags.StringVar(&o.priorityClass, "priority-class", "", "`NAME` of a WorkloadPriorityClass.")
	flags.DurationVar(&o.time, "time", 0, "Stop the command once it has run for this long, such as 90m. (default no limit)")
	flags.DurationVar(&o.grace, "grace", 30*time.Second, "Time between SIGTERM and SIGKILL when the command is stopped.")
	flags.BoolVar(&o.requeue, "requeue", false, "After an eviction, wait and run the command again.")
	flags.BoolVarP(&o.detach, "detach", "d", false, "Print the Workload's name and return. The output goes to a file.")
	flags.StringVar(&o.log, "log", "", "With --detach, the `FILE` to append the output to. (default sluice-NAME.out)")
	flags.StringVar(&o.name, "name", "", "`NAME` of the Workload. (default the command's, with a random ending)")
	flags.IntVar(&o.link, supervisorFlag, 0, "")
	utilruntime.Must(flags.MarkHidden(supervisorFlag))

	server := connect.AddFlags(command)
	connect.CompleteFlag(command, "queue", server.LocalQueues)
	connect.CompleteFlag(command, "priority-class", server.PriorityClasses)
	command.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return exit.With(statusFailed, command.Parent().FlagErrorFunc()(command, err))
	})
	command.RunE = func(command *cobra.Command, args []string) error {
		dial := &dialer{flags: server, command: command}
		if o.link != 0 {
			return supervise(command.Context(), o, args, dial)
		}
		if err := o.check(args); err != nil {
			return exit.With(statusFailed, err)
		}
		if _, err := find(args[0]); err != nil {
			return exit.With(statusOfStart(err), err)
		}
		w, err := prepare(command.Context(), o, args, dial)
		if err != nil {
			return exit.With(statusFailed, err)
		}
		return launch(command.Context(), o, w, dial)
	}
	return command
}

func (o *options) check(args []string) error {
	memory := resource.Quantity(o.memory)
	switch {
	case len(args) == 0:
		return errors.New("name a command, as in: sluice run -- python train.py")
	case o.time < 0 || o.time > math.MaxInt32*time.Second:
		return fmt.Errorf("--time is %s, and must be between 0 and 68 years", o.time)
	case o.grace < 0:
		return errors.New("--grace must not be negative")
	case o.log != "" && !o.detach:
		return errors.New("--log has no effect without --detach; redirect the output instead")
	case !memory.IsZero() && memory.CmpInt64(1<<20) < 0:
		return fmt.Errorf("--memory %s is less than a mebibyte; give it a unit, as in 512Mi or 16Gi", &memory)
	}
	return nil
}

// quantity is a flag for an amount of a resource.
type quantity resource.Quantity

func (q *quantity) Type() string   { return "AMOUNT" }
func (q *quantity) String() string { return (*resource.Quantity)(q).String() }

func (q *quantity) Set(text string) error {
	if problem := limits.QuantityProblem(text); problem != "" {
		return errors.New(problem)
	}
	parsed, err := resource.ParseQuantity(text)
	if err != nil || parsed.Sign() < 0 {
		return errors.New("want an amount such as 2, 500m, 512Mi or 16Gi")
	}
	*q = quantity(parsed)
	return nil
}
