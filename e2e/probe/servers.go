package main

import (
	"context"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"sluice.dev/sluice/e2e/internal/lab"
)

// These are relative to the repository, where make runs the probe.
const (
	sluiceBinary       = "bin/sluice"
	kueueBinary        = "bin/lab/kueue"
	kubernetesPrograms = "bin/kubernetes"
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

// server runs use against a fresh server, given the ids of its processes. That of Sluice or Kueue itself comes last.
type server func(ctx context.Context, use func(*rest.Config, []int) error) error

func (s *servers) sluiceFlags() []string {
	if s.configuration == "" {
		return nil
	}
	return []string{"--config", s.configuration}
}

func (s *servers) withSluice(ctx context.Context, use func(*rest.Config, []int) error) error {
	return inTemporaryDirectory(func(dir string) error {
		sluice, err := lab.StartSluice(ctx, sluiceBinary, dir, s.sluiceFlags()...)
		if err != nil {
			return err
		}
		defer sluice.Kill()
		return use(sluice.Config, []int{sluice.PID()})
	})
}

// withSluiceOnEtcd has one replica, on an etcd like Kueue's.
func (s *servers) withSluiceOnEtcd(ctx context.Context, use func(*rest.Config, []int) error) error {
	return inTemporaryDirectory(func(dir string) error {
		etcd, err := lab.StartEtcd(ctx, filepath.Join(kubernetesPrograms, "etcd"), dir, 1)
		if err != nil {
			return err
		}
		defer etcd.Stop()
		sluice, err := lab.StartSluice(ctx, sluiceBinary, dir, append(s.sluiceFlags(), "--etcd-servers", etcd.Servers())...)
		if err != nil {
			return err
		}
		defer sluice.Kill()
		return use(sluice.Config, []int{etcd.Members[0].PID(), sluice.PID()})
	})
}

func (s *servers) withKueue(ctx context.Context, use func(*rest.Config, []int) error) error {
	return withInstalled(ctx, s.installKueue, use)
}

func (s *servers) withAttachedSluice(ctx context.Context, use func(*rest.Config, []int) error) error {
	return withInstalled(ctx, s.attachSluice, use)
}

func withInstalled(ctx context.Context, install func(context.Context, *lab.ControlPlane) error, use func(*rest.Config, []int) error) error {
	return withControlPlane(ctx, func(plane *lab.ControlPlane) error {
		if err := install(ctx, plane); err != nil {
			return err
		}
		return use(plane.Config, plane.PIDs())
	})
}

func (s *servers) installKueue(ctx context.Context, plane *lab.ControlPlane) error {
	kueue := lab.Kueue{Program: kueueBinary, Frameworks: []string{"batch/job"}}
	if s.configuration != "" {
		kueue.Configurations = []string{s.configuration}
	}
	_, err := kueue.Start(ctx, plane)
	return err
}

func (s *servers) attachSluice(ctx context.Context, plane *lab.ControlPlane) error {
	sluice, err := plane.LaunchSluice(ctx, sluiceBinary, 0, s.sluiceFlags()...)
	if err != nil {
		return err
	}
	return plane.AwaitSluice(ctx, sluice)
}

func withControlPlane(ctx context.Context, use func(*lab.ControlPlane) error) error {
	return inTemporaryDirectory(func(dir string) error {
		plane, err := lab.Kubernetes{Programs: kubernetesPrograms, Etcd: filepath.Join(kubernetesPrograms, "etcd")}.Start(ctx, dir)
		if err != nil {
			return err
		}
		defer plane.Stop()
		return use(plane)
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
