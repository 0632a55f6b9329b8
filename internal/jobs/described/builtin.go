package described

import (
	_ "embed"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/yaml"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/jobs"
)

//go:embed kinds.yaml
var builtinKinds []byte

// layouts is for the kinds whose pods no description can find.
func layouts() map[string]layout {
	return map[string]layout{
		"AppWrapper":       appWrapper{},
		"RayCluster":       ray{cluster: "spec"},
		"RayJob":           rayJob{ray{cluster: "spec.rayClusterSpec"}},
		"RayService":       ray{cluster: "spec.rayClusterConfig"},
		"SparkApplication": spark{},
		"TrainJob":         trainJob{},
	}
}

// Builtin returns the adapters of Kueue's frameworks that can be suspended.
func Builtin() (adapters []jobs.Adapter) {
	var kinds []v1alpha1.JobKind
	utilruntime.Must(yaml.Unmarshal(builtinKinds, &kinds))
	special := layouts()
	for _, kind := range kinds {
		a := newAdapter(kind)
		if l := special[kind.Kind]; l != nil {
			a.layout = l
		}
		adapters = append(adapters, a.queuer())
	}
	return adapters
}
