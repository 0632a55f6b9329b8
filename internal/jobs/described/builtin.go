package described

import (
	_ "embed"

	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/jobs"
)

//go:embed kinds.yaml
var builtinKinds []byte

// layout is what a description cannot say of a kind.
type layout struct {
	pods
	// referred is the resources that a job's pods are described in, besides the job.
	referred []schema.GroupVersionResource
	// podsMakePods is that of jobs.Kind.
	podsMakePods bool
	// placesFirst means that the operator refuses an admission and a release in one write.
	placesFirst bool
	// guard, if set, refuses the edits to an admitted job that its operator would answer with more pods.
	guard func(now, before job) field.ErrorList
}

// layoutOf is by the name of one of Kueue's kinds.
func layoutOf(kind string) layout {
	switch kind {
	case "AppWrapper":
		return layout{pods: appWrapper{}}
	case "RayCluster":
		return layout{pods: ray{cluster: "spec"}}
	case "RayJob":
		return layout{pods: rayJob{ray{cluster: "spec.rayClusterSpec"}}}
	case "RayService":
		return layout{pods: ray{cluster: "spec.rayClusterConfig"}, guard: guardRayService}
	case "SparkApplication":
		return layout{pods: spark{}, podsMakePods: true, guard: guardSpark}
	case "TrainJob":
		return layout{pods: trainJob{}, referred: runtimeResources(), placesFirst: true, guard: guardTrainJob}
	}
	return layout{pods: templates{}}
}

// Builtin returns the adapters of Kueue's frameworks that can be suspended.
func Builtin() (adapters []jobs.Adapter) {
	var kinds []v1alpha1.JobKind
	utilruntime.Must(yaml.Unmarshal(builtinKinds, &kinds))
	for _, kind := range kinds {
		adapters = append(adapters, newAdapter(kind, layoutOf(kind.Kind)).queuer())
	}
	return adapters
}
