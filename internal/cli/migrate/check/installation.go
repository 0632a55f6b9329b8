package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	cliflag "k8s.io/component-base/cli/flag"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/cli/admin"
	"sluice.dev/sluice/internal/host"
	"sluice.dev/sluice/internal/yamlfile"
)

// ConfigurationKey is the file in Kueue's ConfigMap.
const ConfigurationKey = "controller_manager_config.yaml"

// IsSluices tells Sluice's Deployment and the like from Kueue's, whose names and labels the chart can give them.
func IsSluices(labels map[string]string) bool {
	return labels["app.kubernetes.io/part-of"] == host.Name
}

// installation is what a setup says of how Kueue is started.
type installation struct {
	configurations []configuration
	// gates are those of flags, and gatesFrom is who gives them.
	gates     map[string]bool
	gatesFrom string
	// versions are the tags of its image and chart.
	versions []string
}

// takeInstallation reports whether the object is a part of Kueue's installation.
func (r *review) takeInstallation(o Object) bool {
	group, labels := o.GroupVersionKind().Group, o.GetLabels()
	text, hasConfiguration, _ := unstructured.NestedString(o.Object, "data", ConfigurationKey)
	switch {
	case o.GetKind() == "Configuration" && (group == "config.kueue.x-k8s.io" || group == "sluice.dev"):
		r.configurations = append(r.configurations, configuration{o.String(), o.Object})
	case hasConfiguration && (strings.Contains(text, "kueue") || strings.Contains(o.GetName(), "kueue")):
		r.takeConfiguration(o.String(), text)
	case IsSluices(labels):
	case o.GetKind() == admin.CRD.Kind && admin.Text(o.Unstructured, "spec", "group") == kueue.GroupVersion.Group, labels["app.kubernetes.io/name"] == "kueue" && !isServed(o):
		r.takeManifest(o)
	case o.GetKind() == "Kueue" && group == "kueue.openshift.io":
		r.Add(Differs, o.String(), "It has an operator install Kueue", "Remove the operator, and give Sluice's chart the Configuration in the operator's ConfigMap kueue-manager-config")
	case o.GetKind() == "HelmRelease":
		return r.takeHelmRelease(o)
	case o.GetKind() == "Application" && group == "argoproj.io":
		return r.takeApplication(o)
	case o.GetKind() == "" && o.GetAPIVersion() == "":
		// A chart that has Kueue's as a dependency gives it values under its name.
		values, isNested := o.Object["kueue"].(map[string]any)
		if !isNested {
			values = o.Object
		}
		isValues := slices.ContainsFunc([]string{"managerConfig", "controllerManager", "enablePrometheus"}, func(key string) bool { return values[key] != nil })
		if isValues {
			r.takeValues(o.String(), values)
		}
		return isValues
	default:
		return false
	}
	return true
}

func (r *review) takeManifest(o Object) {
	r.Add(Differs, o.String(), "It is a part of Kueue's installation", installSluice)
	marks := slices.Concat(slices.Collect(maps.Keys(o.GetLabels())), slices.Collect(maps.Keys(o.GetAnnotations())))
	if o.Source == "" && slices.ContainsFunc(marks, func(key string) bool {
		return strings.HasSuffix(key, ".toolkit.fluxcd.io/name") || strings.HasPrefix(key, "argocd.argoproj.io/")
	}) {
		r.Add(Differs, o.String(), "Flux or Argo CD manages it, and would bring Kueue back during the migration", "Suspend that first, as docs/gitops.md describes")
	}
	for _, container := range admin.Items(o.Unstructured, "spec", "template", "spec", "containers") {
		if admin.Text(container, "name") != "manager" {
			continue
		}
		image, _, _ := strings.Cut(admin.Text(container, "image"), "@")
		r.versions = append(r.versions, image[strings.LastIndex(image, ":")+1:])
		args, _, _ := unstructured.NestedStringSlice(container.Object, "args")
		for i, arg := range args {
			if gates, found := strings.CutPrefix(arg, "--feature-gates="); found {
				r.takeGates(o.String(), gates)
			} else if i > 0 && args[i-1] == "--feature-gates" {
				r.takeGates(o.String(), arg)
			}
		}
	}
}

func (r *review) takeGates(subject, flag string) {
	var gates map[string]bool
	if err := cliflag.NewMapStringBool(&gates).Set(flag); err != nil {
		r.Add(Unchecked, subject, "Its feature gates cannot be read: "+err.Error(), "")
		return
	}
	if r.gates == nil {
		r.gates = map[string]bool{}
	}
	maps.Copy(r.gates, gates)
	r.gatesFrom = subject
	r.Add(Differs, subject, "Feature gates are given to Kueue beside its Configuration", "Give them to Sluice too: as featureGates in the Configuration, or as --feature-gates under the chart's extraArgs")
}

func (r *review) takeHelmRelease(o Object) bool {
	chart := cmp.Or(admin.Text(o.Unstructured, "spec", "chart", "spec", "chart"), admin.Text(o.Unstructured, "spec", "chartRef", "name"))
	if !isKueuesChart(chart) {
		return false
	}
	r.Add(Differs, o.String(), installsKueue, installSluice)
	r.versions = append(r.versions, admin.Text(o.Unstructured, "spec", "chart", "spec", "version"))
	values, _, _ := unstructured.NestedMap(o.Object, "spec", "values")
	r.takeValues(o.String(), values)
	if len(admin.Items(o.Unstructured, "spec", "valuesFrom")) > 0 {
		r.Add(Unchecked, o.String(), "It has values in other objects", "Check them as a file of values")
	}
	return true
}

func (r *review) takeApplication(o Object) (installs bool) {
	sources := admin.Items(o.Unstructured, "spec", "sources")
	if source, found, _ := unstructured.NestedMap(o.Object, "spec", "source"); found {
		sources = append(sources, &unstructured.Unstructured{Object: source})
	}
	for _, source := range sources {
		place := admin.Text(source, "repoURL") + "/" + admin.Text(source, "path")
		if !isKueuesChart(admin.Text(source, "chart")) && !strings.Contains(place, "charts/kueue") {
			continue
		}
		installs, r.versions = true, append(r.versions, admin.Text(source, "targetRevision"))
		r.Add(Differs, o.String(), installsKueue, installSluice)
		values, found, _ := unstructured.NestedMap(source.Object, "helm", "valuesObject")
		if !found {
			values = r.parse(o.String(), admin.Text(source, "helm", "values"))
		}
		r.takeValues(o.String(), values)
		helm, _ := source.Object["helm"].(map[string]any)
		if helm["valueFiles"] != nil || helm["parameters"] != nil {
			r.Add(Unchecked, o.String(), "It has values in files or parameters", "Check them as a file of values")
		}
	}
	return installs
}

// isKueuesChart takes a chart's name or path, or the name of the Flux source that has it.
func isKueuesChart(name string) bool {
	return slices.Contains([]string{"kueue", "kueue-chart"}, name[strings.LastIndex(name, "/")+1:])
}

// parse reads YAML that an object has as text. It returns nil if there is none.
func (r *review) parse(subject, text string) map[string]any {
	documents, err := yamlfile.Parse("its text", []byte(text))
	if err == nil && len(documents) == 0 {
		return nil
	}
	if err == nil {
		if content, isObject := documents[0].Content.(map[string]any); isObject && len(documents) == 1 {
			return content
		}
		err = fmt.Errorf("%s is not the one object that it should be", documents[0].Source)
	}
	r.Add(Fails, subject, "It holds YAML that cannot be read: "+err.Error(), "Correct it")
	return nil
}
