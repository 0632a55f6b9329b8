// Package frameworks is the table of adapters.
package frameworks

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/clock"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/jobs/batchjob"
	"sluice.dev/sluice/internal/jobs/described"
	"sluice.dev/sluice/internal/jobs/pod"
	"sluice.dev/sluice/internal/jobs/serving"
)

// All returns every adapter that Sluice has.
func All() []jobs.Adapter { return adapters(nil) }

func adapters(enabled []string) []jobs.Adapter {
	batchJobs := batchjob.Adapter{}
	return append([]jobs.Adapter{
		batchJobs,
		pod.Adapter{Clock: clock.RealClock{}, JobsAreQueued: slices.Contains(enabled, batchJobs.Kind().Framework)},
		serving.Deployment{},
		serving.StatefulSet{},
		serving.LeaderWorkerSet{},
	}, described.Builtin()...)
}

// Enabled returns the adapters of the frameworks that are named, and of the kinds that a Configuration describes.
// A description takes the place of Sluice's own for that kind.
func Enabled(names []string, kinds ...v1alpha1.JobKind) (enabled []jobs.Adapter) {
	for _, kind := range kinds {
		enabled = append(enabled, described.New(kind))
	}
	all := adapters(names)
	// A kind that gets no Workload itself is queued by its Pods.
	needsPods := slices.ContainsFunc(all, func(adapter jobs.Adapter) bool {
		_, queues := adapter.(jobs.Queuer)
		return !queues && slices.Contains(names, adapter.Kind().Framework)
	})
	for _, adapter := range all {
		name := adapter.Kind().Framework
		if (slices.Contains(names, name) || name == "pod" && needsPods) && !has(enabled, name) {
			enabled = append(enabled, adapter)
		}
	}
	return enabled
}

func has(adapters []jobs.Adapter, framework string) bool {
	return slices.ContainsFunc(adapters, func(adapter jobs.Adapter) bool { return adapter.Kind().Framework == framework })
}

// Unknown warns of the frameworks that are named in vain.
func Unknown(names []string) (warnings config.Warnings) {
	all := All()
	for _, name := range names {
		if !has(all, name) {
			warnings = append(warnings, config.Warning{
				Setting: "integrations.frameworks[" + name + "]", Reason: "Sluice knows no framework of that name; jobKinds can describe one",
			})
		}
	}
	return warnings
}

// Portable returns the adapters of the kinds that can run on member clusters.
func Portable(kinds ...v1alpha1.JobKind) (portable []jobs.Portable) {
	for _, adapter := range Enabled(config.Default().Integrations.Frameworks, kinds...) {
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
		_, isParent := adapter.(jobs.Parent)
		return (queues || isParent) && adapter.Kind().GroupKind() == owner
	})
}
