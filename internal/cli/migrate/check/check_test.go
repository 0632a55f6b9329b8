package check

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"sluice.dev/sluice/internal/cli/output"
)

func checked(t *testing.T, stdin string, paths ...string) string {
	setup, err := ReadFiles(paths, strings.NewReader(stdin))
	if err != nil {
		return "error: " + err.Error()
	}
	report, err := setup.Check(t.Context())
	require.NoError(t, err)
	var text strings.Builder
	report.Print(output.NewTerminal(&text))
	assert.Equal(t, strings.Contains(text.String(), "Would not work: 0. Not checked: 0."), report.IsClear())
	return strings.ReplaceAll(text.String(), "\n\n", "\n")
}

// TestSetups runs testdata/. "file NAME" writes a file, and "check PATH..." prints the report. -rewrite accepts new output.
func TestSetups(t *testing.T) {
	testdata, err := filepath.Abs("testdata")
	require.NoError(t, err)
	datadriven.Walk(t, testdata, func(t *testing.T, path string) {
		t.Chdir(t.TempDir())
		scratch := t.TempDir()
		t.Setenv("TMPDIR", scratch)
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			var paths []string
			for _, arg := range d.CmdArgs {
				paths = append(paths, arg.Key)
			}
			if d.Cmd == "check" {
				return checked(t, d.Input, paths...)
			}
			require.NoError(t, os.MkdirAll(filepath.Dir(paths[0]), 0o700))
			require.NoError(t, os.WriteFile(paths[0], []byte(d.Input), 0o600))
			return ""
		})
		left, err := os.ReadDir(scratch)
		require.NoError(t, err)
		assert.Empty(t, left)
	})
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	for name, clean := range map[string]string{
		"install.sh":  "set -e\nkubectl wait \\\n  crd/workloads.kueue.x-k8s.io\n",
		"values.yaml": "enableKueueViz: true\nmanagerConfig:\n  controllerManagerConfigYaml: |\n    kind: Configuration\n    apiVersion: config.kueue.x-k8s.io/v1beta2\n    tls: {}\n",
	} {
		folder := t.TempDir()
		report := func(text string) string {
			require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
			return checked(t, "", folder)
		}
		want := report(clean)
		require.Contains(t, want, "Would not work: 1.")
		wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
		require.NoError(t, err)
		for _, text := range []string{"\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), wide} {
			assert.Equal(t, want, report(text))
		}
	}
}
