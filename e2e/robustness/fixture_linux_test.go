package robustness

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"flag"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var newFixture = flag.String("new-fixture", "", "name of a folder to add to testdata/fixtures, written by this build")

// TestFixturesOpenWhole reads what earlier builds have written. A fixture is never changed or removed.
func TestFixturesOpenWhole(t *testing.T) {
	t.Parallel()
	if *newFixture != "" {
		writeFixture(t, filepath.Join("testdata", "fixtures", *newFixture))
	}
	fixtures, err := filepath.Glob("testdata/fixtures/*")
	require.NoError(t, err)
	require.NotEmpty(t, fixtures)
	stored := map[string]int{}
	for _, fixture := range fixtures {
		var want map[string][]json.RawMessage
		require.NoError(t, json.Unmarshal(readCompressed(t, filepath.Join(fixture, "objects.json.gz")), &want))
		s := newServer(t)
		require.NoError(t, os.WriteFile(filepath.Join(s.data, "sluice.db"), readCompressed(t, filepath.Join(fixture, "sluice.db.gz")), 0o600))
		commands := [][]string{{"db", "check"}}
		// The first releases took no backups.
		if filepath.Base(fixture) != "format-1-before-users" {
			commands = append(commands, []string{"restore", filepath.Join(fixture, "backup")})
		}
		for _, command := range commands {
			revision := revisionIn(t, s.run(append(command, "--data-dir", s.data)...))
			s.start()
			got := s.objectsAt(revision)
			for resource := range want {
				require.Equal(t, want[resource], got[resource], "%s after %s", resource, command)
			}
			for resource, objects := range got {
				stored[resource] += len(objects)
			}
			s.Kill()
		}
	}
	for resource, count := range stored {
		require.Positive(t, count, "no fixture has %s: add one to testdata/every-kind.yaml, and run this test with -new-fixture NAME", resource)
	}
}

func writeFixture(t *testing.T, dir string) {
	require.NoDirExists(t, dir)
	s := newServer(t, "--manifests=testdata/every-kind.yaml", "--event-ttl=876000h")
	s.start()
	s.run("user", "add", "member", "--namespace", "team", "--file", filepath.Join(s.dir, "member"))
	_, err := s.Do(t.Context(), http.MethodPost, "/api/v1/namespaces", `{"metadata":{"name":"deleted"}}`)
	require.NoError(t, err)
	_, err = s.Do(t.Context(), http.MethodDelete, "/api/v1/namespaces/deleted", "")
	require.NoError(t, err)
	var last float64
	s.await("the writes to stop", 3*time.Second, func() bool {
		before := last
		last = s.metrics("sluice_storage_revision")[0]
		return last == before
	})
	require.NoError(t, os.MkdirAll(dir, 0o755))
	revision := revisionIn(t, s.run("backup", filepath.Join(dir, "backup")))
	objects, err := json.Marshal(s.objectsAt(revision))
	require.NoError(t, err)
	require.NoError(t, s.Signal(syscall.SIGTERM))
	require.Equal(t, revision, revisionIn(t, s.run("db", "check", "--data-dir", s.data)))
	database, err := os.ReadFile(filepath.Join(s.data, "sluice.db"))
	require.NoError(t, err)
	writeCompressed(t, filepath.Join(dir, "objects.json.gz"), objects)
	writeCompressed(t, filepath.Join(dir, "sluice.db.gz"), database)
}

func writeCompressed(t *testing.T, path string, data []byte) {
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	_, err := writer.Write(data)
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	require.NoError(t, os.WriteFile(path, compressed.Bytes(), 0o644))
}

func readCompressed(t *testing.T, path string) []byte {
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	reader, err := gzip.NewReader(file)
	require.NoError(t, err)
	data, err := io.ReadAll(reader)
	require.NoError(t, err)
	return data
}
