package frameworks

import (
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"

	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/internal/jobs"
)

type resource struct{ groupVersion, name string }

// withoutAdapter is the rest of Kueue's frameworks.
func withoutAdapter() map[string]resource {
	return map[string]resource{
		"jobset.x-k8s.io/jobset":                   {"jobset.x-k8s.io/v1alpha2", "jobsets"},
		"kubeflow.org/jaxjob":                      {"kubeflow.org/v1", "jaxjobs"},
		"kubeflow.org/mpijob":                      {"kubeflow.org/v2beta1", "mpijobs"},
		"kubeflow.org/paddlejob":                   {"kubeflow.org/v1", "paddlejobs"},
		"kubeflow.org/pytorchjob":                  {"kubeflow.org/v1", "pytorchjobs"},
		"kubeflow.org/tfjob":                       {"kubeflow.org/v1", "tfjobs"},
		"kubeflow.org/xgboostjob":                  {"kubeflow.org/v1", "xgboostjobs"},
		"leaderworkerset.x-k8s.io/leaderworkerset": {"leaderworkerset.x-k8s.io/v1", "leaderworkersets"},
		"ray.io/raycluster":                        {"ray.io/v1", "rayclusters"},
		"ray.io/rayjob":                            {"ray.io/v1", "rayjobs"},
		"ray.io/rayservice":                        {"ray.io/v1", "rayservices"},
		"sparkoperator.k8s.io/sparkapplication":    {"sparkoperator.k8s.io/v1beta2", "sparkapplications"},
		"statefulset":                              {"apps/v1", "statefulsets"},
		"trainer.kubeflow.org/trainjob":            {"trainer.kubeflow.org/v1alpha1", "trainjobs"},
		"workload.codeflare.dev/appwrapper":        {"workload.codeflare.dev/v1beta2", "appwrappers"},
	}
}

// Missing warns of the frameworks that are named in vain. One that the host does not serve needs no adapter.
func Missing(host discovery.ServerResourcesInterface, names []string) (warnings config.Warnings) {
	for _, name := range names {
		if slices.ContainsFunc(All(), func(adapter jobs.Adapter) bool { return adapter.Kind().Framework == name }) {
			continue
		}
		if reason := whyMissed(host, name); reason != "" {
			warnings = append(warnings, config.Warning{Setting: "integrations.frameworks[" + name + "]", Reason: reason})
		}
	}
	return warnings
}

func whyMissed(host discovery.ServerResourcesInterface, name string) string {
	wanted, known := withoutAdapter()[name]
	if !known {
		return "there is no framework of that name"
	}
	served, err := host.ServerResourcesForGroupVersion(wanted.groupVersion)
	switch {
	case apierrors.IsNotFound(err):
	case err != nil:
		return fmt.Sprintf("Sluice has no adapter for it yet, and could not tell whether the host serves %s: %v", wanted.name, err)
	case slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == wanted.name }):
		return fmt.Sprintf("Sluice has no adapter for it yet, so the host's %s are not queued", wanted.name)
	}
	return ""
}
