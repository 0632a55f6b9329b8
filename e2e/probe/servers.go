package main

import (
	"context"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"sluice.dev/sluice/e2e/internal/lab"
)

// Both are relative to the repository, where make runs the probe.
const (
	sluiceBinary = "bin/sluice"
	labTools     = "bin/lab"
)

// servers starts Sluice and Kueue with the same settings.
type servers struct {
	// configuration is the path of a Configuration of Kueue's, or empty.
	configuration string
}

// serversOf follows the command's flags.
func serversOf(command *cobra.Command) *servers {
	s := new(servers)
	command.Flags().StringVar(&s.configuration, "config", "", "a v1beta2 Configuration of Kueue's for the server, such as e2e/testdata/fair.yaml")
	return s
}

// server runs use against a fresh server, given the ids of its processes.
type server func(ctx context.Context, use func(*rest.Config, []int) error) error

func (s *servers) withSluice(ctx context.Context, use func(*rest.Config, []int) error) error {
	return inTemporaryDirectory(func(dir string) error {
		var flags []string
		if s.configuration != "" {
			flags = []string{"--config", s.configuration}
		}
		sluice, err := lab.StartSluice(ctx, sluiceBinary, dir, flags...)
		if err != nil {
			return err
		}
		defer sluice.Signal(os.Kill) //nolint:errcheck // It would only say that it was killed.
		return use(sluice.Config, []int{sluice.PID()})
	})
}

func (s *servers) withKueue(ctx context.Context, use func(*rest.Config, []int) error) error {
	return inTemporaryDirectory(func(dir string) error {
		var files []string
		if s.configuration != "" {
			files = []string{s.configuration}
		}
		plane, err := lab.Kubernetes{Programs: labTools, Etcd: filepath.Join(labTools, "etcd")}.Start(ctx, dir)
		if err != nil {
			return err
		}
		defer plane.Stop()
		kueue := lab.Kueue{Program: filepath.Join(labTools, "kueue"), Frameworks: []string{"batch/job"}, Configurations: files}
		if _, err := kueue.Start(ctx, plane); err != nil {
			return err
		}
		return use(plane.Config, plane.PIDs())
	})
}

// inTemporaryDirectory avoids /tmp, which may be in memory and make every sync free.
func inTemporaryDirectory(use func(string) error) error {
	dir, err := os.MkdirTemp("bin", "probe-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	return use(dir)
}
