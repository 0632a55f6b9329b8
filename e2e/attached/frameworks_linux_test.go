package attached

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var idleStarts = flag.Int("idle-starts", 0, "how often to measure idle memory with all frameworks named, and with Jobs alone")

// TestIdleMemory is a benchmark, on a host that has none of the frameworks.
func TestIdleMemory(t *testing.T) {
	if *idleStarts == 0 {
		t.Skip("it is a benchmark: run `make bench`")
	}
	c, config := bareCluster(t), filepath.Join(t.TempDir(), "config.yaml")
	for range *idleStarts {
		// An empty list stands for all.
		for _, frameworks := range []string{"[batch/job]", "[]"} {
			require.NoError(t, os.WriteFile(config, []byte("{apiVersion: sluice.dev/v1alpha1, kind: Configuration, integrations: {frameworks: "+frameworks+"}}"), 0o600))
			c.attach("--config", config)
			time.Sleep(5 * time.Second) // As the probe's idle phase does.
			status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.sluice.PID()))
			require.NoError(t, err)
			t.Logf("frameworks %s: %s", frameworks, regexp.MustCompile(`VmRSS:.*`).Find(status))
		}
	}
}
