package migrate

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"sluice.dev/sluice/internal/cli/admin"
	"sluice.dev/sluice/internal/cli/exit"
	"sluice.dev/sluice/internal/cli/migrate/check"
	"sluice.dev/sluice/internal/cli/output"
)

const (
	defaultFile = "kueue-objects.yaml"
	// notClear tells a check's findings from a failure of the command.
	notClear exit.Status = 2
)

type options struct {
	files     []string
	onlyCheck bool
	format    output.Format
}

// NewCommand returns `sluice migrate`.
func NewCommand() *cobra.Command {
	var o options
	command := &cobra.Command{
		Use:   "migrate",
		Short: "Take a cluster from Kueue to Sluice, without stopping running work",
		Long: "Stop Kueue, save its objects to a file, remove its webhooks and CRDs, and bring the objects back under Sluice.\n" +
			"It lists what it will do and asks first, and tells you when to start Sluice. After an interruption, run it again.\n" +
			"With --check it changes nothing, and lists what works as it is, what differs and what would not work, in the\n" +
			"cluster or in files. The exit status is then 2 if something would not work, or could not be checked.",
		Example: "  sluice migrate --check\n" +
			"  sluice migrate --check -f clusters/production -f install.sh\n" +
			"  sluice migrate\n" +
			"  sluice migrate --context staging --file staging.yaml --yes",
		Args: cobra.NoArgs,
	}
	command.Flags().StringArrayVarP(&o.files, "file", "f", nil, "`FILE` to save Kueue's objects in, and to go on from after an interruption. (default "+defaultFile+")\n"+
		"With --check, a file or folder to check in place of the cluster, or - for standard input; may be repeated.")
	command.Flags().BoolVar(&o.onlyCheck, "check", false, "Change nothing, and say what a move to Sluice would need.")
	o.format.AddFlag(command)
	admin.Bind(command, func(ctx context.Context, cluster *admin.Cluster, console *admin.Console) error {
		m := &migration{Cluster: cluster, Console: console}
		if o.onlyCheck {
			return o.checkCluster(command, m)
		}
		return o.migrate(ctx, m)
	})
	onCluster := command.RunE
	command.RunE = func(command *cobra.Command, args []string) error {
		switch {
		case o.onlyCheck && len(o.files) > 0:
			return o.checkFiles(command)
		case !o.onlyCheck && !o.format.ForPeople():
			return errors.New("--output needs --check")
		}
		return onCluster(command, args)
	}
	return command
}

func (o options) migrate(ctx context.Context, m *migration) (err error) {
	if m.file = defaultFile; len(o.files) > 0 {
		m.file = o.files[len(o.files)-1]
	}
	if m.file, err = filepath.Abs(m.file); err != nil {
		return fmt.Errorf("--file: %w", err)
	}
	return m.run(ctx)
}

func (o options) checkFiles(command *cobra.Command) error {
	setup, err := check.ReadFiles(o.files, command.InOrStdin())
	if err != nil {
		return fmt.Errorf("--file: %w", err)
	}
	return o.report(command, setup, strings.Join(o.files, ", "))
}

func (o options) checkCluster(command *cobra.Command, m *migration) error {
	setup, err := m.gather(command.Context())
	if err != nil {
		return err
	}
	return o.report(command, setup, m.Address)
}

func (o options) report(command *cobra.Command, setup check.Setup, source string) error {
	// The scratch server's libraries would log, and an interruption would leave its directory behind.
	klog.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	report, err := setup.Check(ctx)
	if err != nil {
		return err
	}
	if len(report.Findings) == 0 {
		return fmt.Errorf("there is nothing to check in %s: no object, Configuration or chart values of Kueue's, and nothing that depends on its installation", source)
	}
	if err := o.format.Print(command.OutOrStdout(), report, report.Print); err != nil || report.IsClear() {
		return err
	}
	return notClear
}
