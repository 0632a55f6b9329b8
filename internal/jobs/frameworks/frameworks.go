// Package frameworks is the table of adapters.
package frameworks

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/clock"

	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/jobs/batchjob"
	"sluice.dev/sluice/internal/jobs/deployment"
	"sluice.dev/sluice/internal/jobs/pod"
)

// All returns every adapter that Sluice has.
func All() []jobs.Adapter { return adapters(nil) }

func adapters(enabled []string) []jobs.Adapter {
	batchJobs := batchjob.Adapter{}
	return []jobs.Adapter{
		batchJobs,
		pod.Adapter{Clock: clock.RealClock{}, JobsAreQueued: slices.Contains(enabled, batchJobs.Kind().Framework)},
		deployment.Adapter{},
	}
}

// Enabled returns the adapters of the frameworks that are named. A Deployment is queued by its Pods.
func Enabled(names []string) []jobs.Adapter {
	return slices.DeleteFunc(adapters(names), func(adapter jobs.Adapter) bool {
		name := adapter.Kind().Framework
		return !slices.Contains(names, name) && (name != "pod" || !slices.Contains(names, "deployment"))
	})
}

// Portable returns the adapters of the kinds that can run on member clusters.
func Portable() (portable []jobs.Portable) {
	for _, adapter := range All() {
		if p, ok := adapter.(jobs.Portable); ok {
			portable = append(portable, p)
		}
	}
	return portable
}

// HasAdapter reports whether Sluice can look after a Workload with an owner of that kind.
func HasAdapter(owner schema.GroupKind) bool {
	return slices.ContainsFunc(All(), func(adapter jobs.Adapter) bool {
		_, queues := adapter.(jobs.Queuer)
		return queues && adapter.Kind().GroupKind() == owner
	})
}
