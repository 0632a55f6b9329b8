package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// This is `make run`, and then what it suggests.
func TestMakeRunExamples(t *testing.T) {
	t.Parallel()
	example := func(name string) string { return filepath.Join("../examples", name) }
	s := serve(t, "--manifests", example("queues.yaml"), "--manifests", example("quotas.yaml"), "--manifests", example("workloads.yaml"))
	s.Await("workload/second", waitMessage, "couldn't assign flavors to pod set main: insufficient unused quota for cpu in flavor default, 2 more needed")
	s.Await("clusterresourcequota/vision", "{.status.total.hard.pods} {.status.namespaces[*].namespace}", "20 vision-serving vision-training")

	suggestions, err := os.ReadFile(example("try.txt"))
	require.NoError(t, err)
	var output strings.Builder
	for _, command := range regexp.MustCompile(`(?m)^  kubectl ([^#\n]*)`).FindAllStringSubmatch(string(suggestions), -1) {
		output.WriteString(s.Kubectl(strings.Fields(command[1])...))
	}
	assert.Regexp(t, `(?s)/shared .*/first .*2 more needed.*"first" deleted.*vision .*pods`, output.String())
	s.awaitAdmitted("second")
}
