package lab

import (
	"fmt"
	"maps"
	"os"
	"strings"

	"sigs.k8s.io/yaml"
)

// kueueConfiguration turns Kueue's client rate limit off, which is to its advantage.
const kueueConfiguration = `apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
health: {healthProbeBindAddress: "127.0.0.1:%d"}
metrics: {bindAddress: "127.0.0.1:%d"}
webhook: {host: 127.0.0.1, port: %d, certDir: %q}
leaderElection: {leaderElect: false}
internalCertManagement: {enable: false}
integrations: {frameworks: [%s]}
clientConnection: {qps: -1, burst: 100}
controller: {groupKindConcurrency: {Job.batch: 5, Workload.kueue.x-k8s.io: 5}}
`

// configuration is the lab's own settings, and from the files each top-level setting that the lab does not make.
func (k Kueue) configuration(health, metrics, webhook int, certificates string) ([]byte, error) {
	var own map[string]any
	if err := yaml.Unmarshal(fmt.Appendf(nil, kueueConfiguration, health, metrics, webhook, certificates, strings.Join(k.Frameworks, ", ")), &own); err != nil {
		return nil, err
	}
	merged := map[string]any{}
	for _, path := range k.Configurations {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		var settings map[string]any
		if err := yaml.UnmarshalStrict(text, &settings); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		if settings["apiVersion"] != own["apiVersion"] {
			return nil, fmt.Errorf("%s: the apiVersion must be %s", path, own["apiVersion"])
		}
		maps.Copy(merged, settings)
	}
	maps.Copy(merged, own)
	return yaml.Marshal(merged)
}
