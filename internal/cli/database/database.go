// Package database has the commands that back up, restore and repair what Sluice stores.
package database

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"sluice.dev/sluice/internal/cli/output"
	"sluice.dev/sluice/internal/users"
	"sluice.dev/sluice/master"
	"sluice.dev/sluice/storage"
)

// NewCommands returns backup, restore and db.
func NewCommands() []*cobra.Command {
	db := &cobra.Command{
		Use: "db", Short: "Check, shrink or move the database of a stopped server",
		Example: "  sluice db check\n" +
			"  sluice db defrag\n" +
			"  sluice db copy --to etcd --etcd-servers http://127.0.0.1:2379",
	}
	db.AddCommand(newCheckCommand(), newDefragCommand(), newCopyCommand())
	return []*cobra.Command{newBackupCommand(), newRestoreCommand(), db}
}

// withDataDir gives a command the flag of `sluice serve`, and runs it with that flag's value.
func withDataDir(command *cobra.Command, run func(out io.Writer, dir string, args []string) error) *cobra.Command {
	dir := command.Flags().String("data-dir", master.NewOptions().DataDir, "The server's data directory. The server must be stopped.")
	command.RunE = func(command *cobra.Command, args []string) error {
		if *dir == "" {
			return errors.New("--data-dir is empty")
		}
		return run(command.OutOrStdout(), *dir, args)
	}
	return command
}

func newRestoreCommand() *cobra.Command {
	var etcd storage.Etcd
	command := &cobra.Command{
		Use:   "restore FILE",
		Short: "Replace the database of a stopped server with a backup",
		Long: "Replace the database of a stopped server with a backup, which is verified first.\n" +
			"The former database is kept aside. Its certificate authority and its users stay in force, if they can be read.\n" +
			"With --etcd-servers it restores to etcd instead, under a prefix that must be empty.",
		Example: "  sluice restore sluice.backup --data-dir /var/lib/sluice\n" +
			"  sluice restore sluice.backup --etcd-servers http://127.0.0.1:2379 --etcd-prefix /sluice-2",
		Args: cobra.ExactArgs(1),
	}
	etcd.AddFlags(command.Flags())
	return withDataDir(command, func(out io.Writer, dir string, args []string) error {
		if err := etcd.Check(); err != nil {
			return err
		} else if len(etcd.Servers) > 0 {
			return restoreToEtcd(command, args[0], etcd)
		}
		restored, err := storage.Restore(args[0], dir)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "Restored %s into %s, which is now at revision %d.\n", describe(restored.Backup), dir, restored.Revision)
		if restored.Aside != "" {
			fmt.Fprintf(out, "The former database is %s.\n", restored.Aside)
		}
		reportIdentity(out, restored)
		return nil
	})
}

// checked is what `sluice db check` prints for programs.
type checked struct {
	Path     string `json:"path"`
	Keys     int    `json:"keys"`
	Revision int64  `json:"revision"`
	// Taken is only a backup's, and the rest only a database's.
	Taken     time.Time `json:"taken,omitzero"`
	Format    int64     `json:"format,omitempty"`
	UsedBytes int64     `json:"usedBytes,omitempty"`
	SizeBytes int64     `json:"sizeBytes,omitempty"`
}

// reportIdentity says whose kubeconfigs work after a restore.
func reportIdentity(out io.Writer, restored storage.Restored) {
	switch {
	case slices.Contains(restored.Revived, users.RosterName):
		fmt.Fprintln(out, "The users are the backup's, because no later ones could be read.\n"+
			"Anybody who was removed since the backup is back: see `sluice user list`.")
	case len(restored.Revived) == 0 && restored.KeptIdentity:
		fmt.Fprintln(out, "Its certificate authority and its users stay in force.")
	}
	switch {
	case slices.Contains(restored.Revived, users.AuthorityName):
		fmt.Fprintln(out, "The certificate authority is the backup's, because no later one could be read.")
	case slices.Contains(restored.Overruled, users.AuthorityName):
		fmt.Fprintln(out, "The backup has another certificate authority, so no kubeconfig from its time works.\n"+
			"To bring back that authority and its users, move sluice.db away and restore again.")
	}
}

func newCheckCommand() *cobra.Command {
	var format output.Format
	command := withDataDir(&cobra.Command{
		Use:   "check [BACKUP]",
		Short: "Verify the database of a stopped server, or a backup",
		Example: "  sluice db check --data-dir /var/lib/sluice\n" +
			"  sluice db check sluice.backup -o json",
		Args: cobra.MaximumNArgs(1),
	}, func(out io.Writer, dir string, args []string) error {
		if len(args) == 1 {
			return checkBackup(out, format, args[0])
		}
		report, err := storage.Check(dir)
		if err != nil {
			return err
		}
		if report.LostMeta {
			return fmt.Errorf("%s has an unreadable meta page, so its last commit may be lost; all through revision %d is whole, and a start goes on from there",
				report.Path, report.Revision)
		}
		result := checked{Path: report.Path, Keys: report.Keys, Revision: report.Revision, Format: report.Format, UsedBytes: report.Used, SizeBytes: report.Size}
		return format.Print(out, result, func(t *output.Terminal) {
			t.Printf("%s is whole: format version %d, %d keys at revision %d, %s of %s in use.\n",
				report.Path, report.Format, report.Keys, report.Revision, size(report.Used), size(report.Size))
		})
	})
	format.AddFlag(command)
	command.PreRunE = func(command *cobra.Command, args []string) error {
		if len(args) == 1 && command.Flags().Changed("data-dir") {
			return errors.New("name a backup or --data-dir, not both")
		}
		return nil
	}
	return command
}

func checkBackup(out io.Writer, format output.Format, path string) error {
	info, err := storage.CheckBackup(path)
	if err != nil {
		return err
	}
	return format.Print(out, checked{Path: path, Keys: info.Keys, Revision: info.Revision, Taken: info.Taken.UTC()}, func(t *output.Terminal) {
		t.Printf("%s is whole: %s.\n", path, describe(info))
	})
}

func newDefragCommand() *cobra.Command {
	return withDataDir(&cobra.Command{
		Use:     "defrag",
		Short:   "Give the free pages of a stopped server's database back to the disk",
		Long:    "Give the free pages of a stopped server's database back to the disk. It needs room for a copy of the pages in use.",
		Example: "  sluice db defrag --data-dir /var/lib/sluice",
		Args:    cobra.NoArgs,
	}, func(out io.Writer, dir string, _ []string) error {
		before, after, err := storage.Defragment(dir)
		if err != nil {
			return err
		}
		if before.LostMeta {
			fmt.Fprintln(out, "A meta page was unreadable, so the last commit may be lost.")
		}
		fmt.Fprintf(out, "%s went from %s to %s.\n", after.Path, size(before.Size), size(after.Size))
		return nil
	})
}

func describe(backup storage.BackupInfo) string {
	return fmt.Sprintf("%d keys of revision %d, taken %s", backup.Keys, backup.Revision, backup.Taken.UTC().Format(time.RFC3339))
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
