package check

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/version"

	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/internal/jobs/frameworks"
)

type configuration struct {
	subject  string
	document map[string]any
}

func (r *review) takeConfiguration(subject, text string) {
	if document := r.parse(subject, text); document != nil {
		r.configurations = append(r.configurations, configuration{subject, document})
	}
}

// checkConfigurations also chooses the settings by which all else is judged.
func (r *review) checkConfigurations() {
	for _, err := range config.ValidateGates(r.gates, "--feature-gates") {
		r.Add(Fails, r.gatesFrom, "Sluice would not start: "+err.Error(), "Take the gate out")
	}
	if r.configurations == nil {
		r.configurations = []configuration{{r.gatesFrom, map[string]any{"apiVersion": config.Default().APIVersion, "kind": config.Default().Kind}}}
	}
	for _, c := range r.configurations {
		settings, warnings, errs := config.Parse(c.document, r.gates)
		for _, err := range errs {
			r.Add(Fails, c.subject, "Sluice would not start: "+err.Error(), "Correct the Configuration; sluice config print --config FILE tries it")
		}
		if len(errs) > 0 {
			continue
		}
		if r.settings == nil {
			r.settings = settings
		}
		if c.subject != "" {
			r.checkSettings(c, settings, warnings)
		}
	}
	if r.settings == nil {
		r.settings = config.Default()
	}
}

// isPlumbing reports whether a setting is about how Kueue's process runs, and not about what it decides.
func isPlumbing(setting string) bool {
	return slices.Contains([]string{
		"clientConnection", "controller", "health", "internalCertManagement", "leaderElection", "metrics.bindAddress", "visibilityServer", "webhook",
	}, setting)
}

func (r *review) checkSettings(c configuration, settings *config.Settings, warnings config.Warnings) {
	r.Add(Works, "all other settings in "+c.subject, "The Configuration", "")
	for _, warning := range warnings {
		if isPlumbing(warning.Setting) {
			r.Add(Works, warning.Setting+" in "+c.subject, "Settings that Sluice does not need, and names in its log", "")
		} else {
			r.Add(Differs, c.subject, fmt.Sprintf("%s has no effect: %s", warning.Setting, warning.Reason), "Make sure that nothing depends on it, and take it out")
		}
	}
	for _, unknown := range frameworks.Unknown(settings.Integrations.Frameworks) {
		r.Add(Fails, c.subject, fmt.Sprintf("Sluice does not know %s, whose work would run with no quota", unknown.Setting),
			"Correct the name, or describe the kind under jobKinds; see docs/frameworks.md")
	}
	if settings.Namespace != nil {
		r.Add(Differs, c.subject, "The Configuration has the namespace "+*settings.Namespace, "Install Sluice there, or take the field out")
	}
	_, turnedOff, _ := unstructured.NestedBool(c.document, "featureGates", "DisableWaitForPodsReady")
	if _, byFlag := r.gates["DisableWaitForPodsReady"]; settings.WaitForPodsReady == nil && !turnedOff && !byFlag && r.waitsByDefault() {
		r.Add(Differs, c.subject, "From v0.19, Kueue evicts a Workload whose pods are not ready in 30 minutes without being asked to, and Sluice does not",
			"Add waitForPodsReady: {} to the Configuration")
	}
}

func (r *review) waitsByDefault() bool {
	return slices.ContainsFunc(r.versions, func(tag string) bool {
		v, err := version.ParseGeneric(tag)
		return err == nil && v.AtLeast(version.MajorMinor(0, 19))
	})
}
