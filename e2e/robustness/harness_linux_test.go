package robustness

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice.dev/sluice/e2e/internal/disk"
	"sluice.dev/sluice/e2e/internal/lab"
	"sluice.dev/sluice/e2e/internal/traffic"
)

const (
	patience = time.Minute
	poll     = 20 * time.Millisecond
)

var (
	binary = flag.String("sluice", "", "binary to test, instead of one built from the working tree")
	seed   = flag.Uint64("seed", 1, "seed of the faults and the requests")
)

func TestMain(m *testing.M) {
	if flag.Parse(); *binary == "" {
		*binary = "../../bin/e2e/robustness/sluice"
		if err := lab.BuildSluice(context.Background(), *binary); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	}
	m.Run()
}

// server is one data directory, and the Sluice that serves it at the moment.
type server struct {
	*lab.Sluice
	*traffic.Client
	t         *testing.T
	binary    string
	dir, data string
	flags     []string
	// disk is nil for the real one.
	disk *disk.Disk
}

func newServer(t *testing.T, flags ...string) *server {
	s := &server{t: t, binary: *binary, dir: t.TempDir(), flags: flags}
	s.data = filepath.Join(s.dir, "data")
	require.NoError(t, os.Mkdir(s.data, 0o700))
	t.Cleanup(func() {
		if s.Sluice != nil {
			if s.Kill(); t.Failed() {
				t.Log(s.Output())
			}
		}
		if s.disk != nil {
			require.NoError(t, s.disk.Close())
		}
	})
	return s
}

func (s *server) start() {
	var started *lab.Sluice
	var err error
	start := func() { started, err = lab.StartSluice(s.t.Context(), s.binary, s.dir, s.flags...) }
	if s.disk != nil {
		s.disk.Start(start)
	} else {
		start()
	}
	require.NoError(s.t, err)
	s.Sluice = started
	s.Client, err = traffic.NewClient(s.Config)
	require.NoError(s.t, err)
}

func (s *server) get(path string) []byte {
	s.t.Helper()
	body, err := s.Do(s.t.Context(), http.MethodGet, path, "")
	require.NoError(s.t, err)
	return body
}

// metrics reads some that have no labels.
func (s *server) metrics(names ...string) (values []float64) {
	text := s.get("/metrics")
	for _, name := range names {
		line := regexp.MustCompile(`(?m)^` + name + ` (.*)$`).FindSubmatch(text)
		require.NotNil(s.t, line, name)
		value, err := strconv.ParseFloat(string(line[1]), 64)
		require.NoError(s.t, err)
		values = append(values, value)
	}
	return values
}

// await takes a condition that may fail the test.
func (s *server) await(what string, interval time.Duration, condition func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(interval) {
		require.True(s.t, time.Now().Before(deadline), "waiting for "+what)
	}
}

// try runs another command of the binary, and returns all that it prints.
func (s *server) try(args ...string) (string, error) {
	command := exec.CommandContext(s.t.Context(), *binary, args...)
	command.Env = append(os.Environ(), "KUBECONFIG="+filepath.Join(s.data, "admin.kubeconfig"))
	output, err := command.CombinedOutput()
	return string(output), err
}

func (s *server) run(args ...string) string {
	s.t.Helper()
	output, err := s.try(args...)
	require.NoError(s.t, err, output)
	return output
}

func (s *server) refused(args ...string) string {
	s.t.Helper()
	output, err := s.try(args...)
	require.Error(s.t, err, output)
	return output
}
