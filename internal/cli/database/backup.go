package database

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/cli/connect"
	"sluice.dev/sluice/internal/cli/output"
	"sluice.dev/sluice/storage"
)

const progressInterval = time.Second

func newBackupCommand() *cobra.Command {
	var timeout time.Duration
	command := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save a consistent copy of all that a running server stores",
		Long: "Save a consistent copy of all that a running server stores, standalone or attached. Only an administrator may.\n" +
			"The file holds the server's keys, so only its owner can read it. Progress goes to standard error.",
		Example: "  sluice backup sluice.backup",
		Args:    cobra.ExactArgs(1),
		PreRunE: func(_ *cobra.Command, args []string) error {
			if args[0] == "-" {
				return errors.New("a backup goes to a file, where it is verified, and not to standard output")
			} else if timeout <= 0 {
				return errors.New("--timeout must be more than 0")
			}
			return nil
		},
	}
	command.Flags().DurationVar(&timeout, "timeout", 30*time.Minute, "How long the backup may take.")
	command.RunE = connect.AddServerFlags(command).RunE(func(command *cobra.Command, server *connect.Server, args []string) error {
		// An interrupt must not leave half a file of keys behind.
		ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		info, err := storage.SaveBackup(args[0], func(file io.Writer) error { return download(ctx, server.Config, file, command.ErrOrStderr()) })
		if err == nil {
			fmt.Fprintf(command.OutOrStdout(), "Saved and verified %s: %s.\n", output.Safe(args[0]), describe(info))
		}
		return err
	})
	return command
}

func download(ctx context.Context, config *rest.Config, file, progress io.Writer) error {
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return err
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, server.JoinPath(v1alpha1.BackupPath).String()+"?watch=true", nil)
	if err != nil {
		return err
	}
	fmt.Fprintf(progress, "Asking %s for a backup.\n", server)
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s gave no backup: %s", server, refusal(response))
	}
	received := &meter{out: progress, total: response.ContentLength, next: time.Now().Add(progressInterval)}
	if _, err := io.Copy(io.MultiWriter(file, received), response.Body); err != nil {
		return fmt.Errorf("the backup broke off after %s: %w", size(received.bytes), err)
	}
	received.report()
	return nil
}

func refusal(response *http.Response) string {
	var status metav1.Status
	switch err := json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&status); {
	case response.StatusCode == http.StatusNotFound:
		return "it is no Sluice, and has none attached that takes backups"
	case err != nil || status.Message == "":
		return response.Status
	}
	return status.Message
}

// meter reports how much has been written to it.
type meter struct {
	out io.Writer
	// total is negative if a proxy has dropped the length.
	bytes, total int64
	next         time.Time
}

func (m *meter) Write(data []byte) (int, error) {
	m.bytes += int64(len(data))
	if now := time.Now(); now.After(m.next) {
		m.next = now.Add(progressInterval)
		m.report()
	}
	return len(data), nil
}

func (m *meter) report() {
	if m.total <= 0 {
		fmt.Fprintf(m.out, "Received %s.\n", size(m.bytes))
		return
	}
	fmt.Fprintf(m.out, "Received %s of %s (%d%%).\n", size(m.bytes), size(m.total), 100*m.bytes/m.total)
}
