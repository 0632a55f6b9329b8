package config

// Reasons that a block shares with its later fields.
const (
	noCustomLabels  = "Sluice's metrics have no custom labels yet"
	noDRA           = "Sluice has no dynamic resource allocation yet"
	onlyKubeconfigs = "Sluice reaches members by kubeconfigs, and runs no program for their credentials"
)

// unusedSettings is all of Kueue's Configuration that newSettings leaves out, by dotted path.
func unusedSettings() Warnings {
	const onePort = "it is served with the API, on --bind-address and --secure-port"
	return Warnings{
		{"clientConnection", "the controllers and the scheduler run inside the server, and are not throttled; --kube-api-qps and --kube-api-burst limit requests to a host"},
		{"controller", "Sluice's controllers have a fixed number of workers, and one cache"},
		{"health", onePort},
		{"integrations.podOptions", "Kueue has dropped it too; managedJobsNamespaceSelector selects namespaces"},
		{"internalCertManagement", "Sluice has a certificate authority of its own"},
		{"leaderElection", "the lock on the data directory is the election, and on etcd the --leader-elect flags set it"},
		{"metrics.bindAddress", onePort},
		{"metrics.customLabels", noCustomLabels},
		{"multiKueue.clusterProfile", onlyKubeconfigs},
		{"multiKueue.externalFrameworks", "Sluice carries only the kinds that it has an adapter for"},
		{"queueVisibility", "Kueue has dropped it too; the group visibility.kueue.x-k8s.io lists pending Workloads"},
		{"resources.deviceClassMappings", noDRA},
		{"tls", "Sluice serves TLS 1.2 and later, with Go's default cipher suites"},
		{"visibilityServer", onePort},
		{"webhook", "defaults and validation are built into the server"},
	}
}

// unusedIn names what a well-formed file sets in vain.
func unusedIn(document map[string]any) (warnings Warnings) {
	for _, unused := range unusedSettings() {
		if valueAt(document, unused.Setting) != nil {
			warnings = append(warnings, unused)
		}
	}
	warnings = append(warnings, unusedLaterIn(document)...)
	switched := []string{"metrics.localQueueMetrics"}
	if document["apiVersion"] == kueueV1beta1 {
		switched = append(switched, "fairSharing", "waitForPodsReady")
	}
	warnIfOff := func(setting, key string) {
		// A lone "enable: false" does what it says.
		if block, ok := valueAt(document, setting).(map[string]any); ok && block[key] != true && (block[key] == nil || len(block) > 1) {
			warnings.add(setting, "the block turns its feature off unless it has "+key+": true")
		}
	}
	for _, setting := range switched {
		warnIfOff(setting, "enable")
	}
	warnIfOff("clusterAutoscaler", "enabled")
	return warnings
}
