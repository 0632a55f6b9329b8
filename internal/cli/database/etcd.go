package database

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"sluice.dev/sluice/storage"
)

func newCopyCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "copy --to etcd|bbolt",
		Short: "Copy the database from a data directory to etcd, or back",
		Long: "Copy the database from a data directory to etcd, or back. All servers must be stopped, and the target must be empty.\n" +
			"Objects keep all but their resource versions, and kubeconfigs stay valid. The copy is read back and compared\n" +
			"before any server can open it. The source stays as it is.",
		Example: "  sluice db copy --to etcd --data-dir /var/lib/sluice --etcd-servers http://127.0.0.1:2379\n" +
			"  sluice db copy --to bbolt --data-dir /var/lib/sluice-2 --etcd-servers http://127.0.0.1:2379",
		Args: cobra.NoArgs,
	}
	var etcd storage.Etcd
	etcd.AddFlags(command.Flags())
	to := command.Flags().String("to", "", "Where the copy goes: etcd, or bbolt for the data directory.")
	return withDataDir(command, func(out io.Writer, dir string, _ []string) (err error) {
		if len(etcd.Servers) == 0 {
			return errors.New("--etcd-servers is missing")
		} else if err := etcd.Check(); err != nil {
			return err
		}
		var copied storage.Copied
		progress, next := keyMeter(command.ErrOrStderr()), ""
		switch *to {
		case "etcd":
			copied, err = storage.CopyToEtcd(command.Context(), dir, etcd, progress)
			next = "with the same --etcd flags"
		case "bbolt":
			copied, err = storage.CopyFromEtcd(command.Context(), etcd, dir, progress)
			next = "on " + dir + ", without --etcd-servers"
		default:
			return errors.New("--to must be etcd or bbolt")
		}
		if err == nil {
			fmt.Fprintf(out, "Copied and verified %d keys, which are now at revision %d. Start Sluice %s.\n", copied.Keys, copied.Revision, next)
		}
		return err
	})
}

// keyMeter reports at intervals, and at the end.
func keyMeter(out io.Writer) func(done, total int) {
	next := time.Now().Add(progressInterval)
	return func(done, total int) {
		if now := time.Now(); now.After(next) || done == total {
			next = now.Add(progressInterval)
			fmt.Fprintf(out, "Copied %d of %d keys (%d%%).\n", done, total, 100*done/total)
		}
	}
}

func restoreToEtcd(command *cobra.Command, path string, etcd storage.Etcd) error {
	if command.Flags().Changed("data-dir") {
		return errors.New("name --data-dir or --etcd-servers, not both")
	}
	restored, err := storage.RestoreToEtcd(command.Context(), path, etcd)
	if err != nil {
		return err
	}
	fmt.Fprintf(command.OutOrStdout(), "Restored %s into etcd, which is now at revision %d.\n", describe(restored.Backup), restored.Revision)
	reportIdentity(command.OutOrStdout(), restored)
	return nil
}
