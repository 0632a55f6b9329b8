package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"sluice.dev/sluice/e2e/internal/lab"
)

const (
	runnerBinary = "bin/lab/runner"
	// baselineCohorts is how the runner's configuration gives their number.
	baselineCohorts = "className: cohort\n    count: 5\n"
)

// summary is what is read of the runner's.
type summary struct {
	WorkloadClasses map[string]struct{ Count, TotalEvictions, AverageTimeToAdmissionMs int }
}

func baselineCommand() *cobra.Command {
	command := &cobra.Command{Use: "baseline", Short: "Run Kueue's own benchmark against Sluice and then Kueue", Args: cobra.NoArgs}
	cohorts := command.Flags().Int("cohorts", 5, "cohorts, each with 6 queues and 3,000 Workloads")
	withKueue := command.Flags().Bool("kueue", true, "measure Kueue too")
	start := serversOf(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		if *cohorts < 1 {
			return fmt.Errorf("--cohorts must be at least 1, not %d", *cohorts)
		}
		subjects := []subject{{name: "Sluice", with: start.withSluice}}
		if *withKueue {
			subjects = append(subjects, subject{name: "Kueue", with: start.withKueue})
		}
		fmt.Println("| | Workloads | Evictions | Time, s | Mean wait of large, s | medium | small |\n|---|---|---|---|---|---|---|")
		for _, s := range subjects {
			err := s.with(command.Context(), func(config *rest.Config, _ []int) error {
				return inTemporaryDirectory(func(dir string) error { return runBaseline(command.Context(), s.name, config, dir, *cohorts) })
			})
			if err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
		}
		return nil
	}
	return command
}

func runBaseline(ctx context.Context, name string, config *rest.Config, dir string, cohorts int) error {
	source, err := lab.KueueSource(ctx)
	if err != nil {
		return err
	}
	generator, kubeconfig := filepath.Join(dir, "generator.yaml"), filepath.Join(dir, "kubeconfig")
	if err := writeGenerator(generator, source, cohorts); err != nil {
		return err
	}
	if err := lab.WriteKubeconfig(kubeconfig, config); err != nil {
		return err
	}
	runner := exec.CommandContext(ctx, runnerBinary, "-o", dir, "--generatorConfig", generator, "--qps", "1000", "--burst", "2000", "--timeout", "2h", "--zap-log-level", "error")
	// Outside Kueue's tree it needs to be told where that is.
	runner.Env = append(os.Environ(), "PROJECT_DIR="+source+"/.", "KUBECONFIG="+kubeconfig)
	began := time.Now()
	if output, err := runner.CombinedOutput(); err != nil {
		return fmt.Errorf("the runner: %w\n%s", err, output[max(0, len(output)-4000):])
	}
	return printBaseline(name, filepath.Join(dir, "summary.yaml"), began)
}

func writeGenerator(path, source string, cohorts int) error {
	stock, err := os.ReadFile(filepath.Join(source, "test/performance/scheduler/configs/baseline/generator.yaml"))
	if err != nil {
		return err
	}
	if !bytes.Contains(stock, []byte(baselineCohorts)) {
		return fmt.Errorf("the baseline no longer has %q", baselineCohorts)
	}
	return os.WriteFile(path, bytes.Replace(stock, []byte(baselineCohorts), fmt.Appendf(nil, "className: cohort\n    count: %d\n", cohorts), 1), 0o600)
}

// printBaseline stops the clock at the summary. The runner then goes on to delete what it made.
func printBaseline(name, path string, began time.Time) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var result summary
	if err := yaml.Unmarshal(text, &result); err != nil {
		return err
	}
	var count, evictions int
	var waits strings.Builder
	for _, size := range []string{"large", "medium", "small"} {
		class := result.WorkloadClasses[size]
		count, evictions = count+class.Count, evictions+class.TotalEvictions
		fmt.Fprintf(&waits, " %.1f |", float64(class.AverageTimeToAdmissionMs)/1000)
	}
	fmt.Printf("| %s | %d | %d | %.0f |%s\n", name, count, evictions, info.ModTime().Sub(began).Seconds(), &waits)
	return nil
}
