package config

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	kueueconfig "sigs.k8s.io/kueue/apis/config/v1beta2"

	"sluice.dev/sluice/internal/jobs/description"
)

// allFrameworks is the default, so that no labelled job runs without quota. One that is not installed costs nothing.
func allFrameworks() []string {
	return []string{
		"batch/job", "pod", "deployment", "statefulset", "leaderworkerset.x-k8s.io/leaderworkerset", "jobset.x-k8s.io/jobset",
		"kubeflow.org/pytorchjob", "kubeflow.org/tfjob", "kubeflow.org/xgboostjob", "kubeflow.org/paddlejob", "kubeflow.org/jaxjob",
		"kubeflow.org/mpijob", "trainer.kubeflow.org/trainjob", "ray.io/raycluster", "ray.io/rayjob", "ray.io/rayservice",
		"workload.codeflare.dev/appwrapper", "sparkoperator.k8s.io/sparkapplication",
	}
}

func integrationsOf(file *kueueconfig.Configuration) *kueueconfig.Integrations {
	given := ptr.Deref(file.Integrations, kueueconfig.Integrations{})
	if len(given.Frameworks) == 0 {
		given.Frameworks = allFrameworks()
	}
	return &kueueconfig.Integrations{Frameworks: given.Frameworks, ExternalFrameworks: given.ExternalFrameworks, LabelKeysToCopy: given.LabelKeysToCopy}
}

// ExternalFrameworks are the kinds that outside controllers queue.
func (s *Settings) ExternalFrameworks() (kinds []schema.GroupVersionKind) {
	for _, name := range s.Integrations.ExternalFrameworks {
		if kind, _ := schema.ParseKindArg(name); kind != nil {
			kinds = append(kinds, *kind)
		}
	}
	return kinds
}

func (s *Settings) validateIntegrations() (errs field.ErrorList) {
	var seen []schema.GroupKind
	once := func(kind schema.GroupKind, path *field.Path) {
		if slices.Contains(seen, kind) {
			errs = append(errs, field.Duplicate(path, kind.String()))
		}
		seen = append(seen, kind)
	}
	for i, kind := range s.JobKinds {
		path := field.NewPath("jobKinds").Index(i)
		_, flaws := description.Compile(kind, path)
		if errs = append(errs, flaws...); len(kind.PodSets) == 0 {
			errs = append(errs, field.Required(path.Child("podSets"), "say where the kind's pod templates are"))
		}
		once(schema.FromAPIVersionAndKind(kind.APIVersion, kind.Kind).GroupKind(), path)
	}
	for i, name := range s.Integrations.ExternalFrameworks {
		path := field.NewPath("integrations", "externalFrameworks").Index(i)
		kind, _ := schema.ParseKindArg(name)
		if kind == nil || kind.Kind == "" || kind.Version == "" {
			errs = append(errs, field.Invalid(path, name, "must be Kind.version.group, such as PipelineRun.v1.tekton.dev"))
			continue
		}
		if framework := kind.Group + "/" + strings.ToLower(kind.Kind); slices.Contains(s.Integrations.Frameworks, framework) {
			errs = append(errs, field.Invalid(path, name, "Sluice queues this kind itself; write integrations.frameworks without "+framework))
		}
		once(kind.GroupKind(), path)
	}
	return errs
}
