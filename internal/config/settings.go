// Package config reads Kueue's Configuration and Sluice's, and gives the parts their settings.
package config

import (
	"io"
	"reflect"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	kueueconfig "sigs.k8s.io/kueue/apis/config/v1beta2"
	"sigs.k8s.io/yaml"

	"sluice.dev/sluice/apis/v1alpha1"
)

// Settings is the effective configuration: checked, with the defaults filled in. It is never changed.
// A block that is nil turns its feature off. What Sluice does not act on is left empty.
type Settings struct {
	v1alpha1.Configuration
	Gates Gates
	// IgnoreUndeclared admits requests for resources that a ClusterQueue does not list, and charges nothing for them.
	IgnoreUndeclared bool
}

// Default is the settings without a file or flags.
func Default() *Settings { return newSettings(new(v1alpha1.Configuration)) }

// newSettings fills in the defaults, and keeps what Sluice acts on. The table in unused.go names the rest.
func newSettings(file *v1alpha1.Configuration) *Settings {
	// Kueue's defaults for these name its own namespace, and leave Pods out.
	namespace, selector, integrations := file.Namespace, file.ManagedJobsNamespaceSelector, integrationsOf(&file.Configuration)
	if ready := file.WaitForPodsReady; ready != nil && ready.Timeout.Duration == 0 {
		ready.Timeout.Duration = podsReadyTimeout
	}
	kueueconfig.SetDefaults_Configuration(&file.Configuration)
	s := &Settings{Gates: Gates{PartialAdmission: true, VisibilityOnDemand: true}}
	s.TypeMeta = metav1.TypeMeta{APIVersion: v1alpha1.APIVersion, Kind: kind}
	s.Namespace, s.ManagedJobsNamespaceSelector, s.Integrations = namespace, selector, integrations
	s.ManageJobsWithoutQueueName = file.ManageJobsWithoutQueueName
	s.NodeFit, s.JobKinds = file.NodeFit, file.JobKinds
	s.ClusterAutoscaler = autoscalerOf(file.ClusterAutoscaler)
	s.WaitForPodsReady = file.WaitForPodsReady
	s.FairSharing = file.FairSharing
	// Kueue has this default only in v1beta1.
	if s.FairSharing != nil && len(s.FairSharing.PreemptionStrategies) == 0 {
		s.FairSharing.PreemptionStrategies = bothStrategies()
	}
	s.AdmissionFairSharing = file.AdmissionFairSharing
	s.MultiKueue = multiKueueOf(file.MultiKueue)
	s.ObjectRetentionPolicies = file.ObjectRetentionPolicies
	s.Metrics.EnableClusterQueueResources = file.Metrics.EnableClusterQueueResources
	s.Metrics.LocalQueueMetrics = file.Metrics.LocalQueueMetrics
	if r := file.Resources; r != nil && len(r.ExcludeResourcePrefixes)+len(r.Transformations) > 0 {
		s.Resources = &kueueconfig.Resources{ExcludeResourcePrefixes: r.ExcludeResourcePrefixes, Transformations: r.Transformations}
	}
	// "0" is Kueue's other way to say none.
	if file.PprofBindAddress != "0" {
		s.PprofBindAddress = file.PprofBindAddress
	}
	return s
}

// NeedingHost warns of the settings that mean nothing to a Sluice that stands alone.
func (s *Settings) NeedingHost() (warnings Warnings) {
	const reason = "Sluice queues Jobs and Pods only when it is attached to a cluster"
	if s.Namespace != nil {
		warnings.add("namespace", "Sluice has a namespace only when it is attached to a cluster")
	}
	if !reflect.DeepEqual(s.Integrations, Default().Integrations) {
		warnings.add("integrations", reason)
	}
	if len(s.JobKinds) > 0 {
		warnings.add("jobKinds", reason)
	}
	if s.ManageJobsWithoutQueueName {
		warnings.add("manageJobsWithoutQueueName", reason)
	}
	if s.ManagedJobsNamespaceSelector != nil {
		warnings.add("managedJobsNamespaceSelector", reason)
	}
	if s.ClusterAutoscaler != nil {
		warnings.add("clusterAutoscaler", "Sluice scales nodes only when it is attached to a cluster")
	}
	return warnings
}

func bothStrategies() []kueueconfig.PreemptionStrategy {
	return []kueueconfig.PreemptionStrategy{kueueconfig.LessThanOrEqualToFinalShare, kueueconfig.LessThanInitialShare}
}

// Print writes a Configuration file that gives the same settings.
func (s *Settings) Print(w io.Writer) error {
	document, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&s.Configuration)
	if err != nil {
		return err
	}
	for _, unused := range unusedSettings() {
		unstructured.RemoveNestedField(document, strings.Split(unused.Setting, ".")...)
	}
	gates := s.Gates.switches()
	if s.Gates.IgnoreTopology {
		gates[gateTopology] = new(false)
	}
	document["featureGates"] = gates
	if s.IgnoreUndeclared {
		if err := unstructured.SetNestedField(document, ignoreUndeclared, "resources", "quotaCheckStrategy"); err != nil {
			return err
		}
	}
	// Kueue's types leave out a switch that is off.
	metrics := document["metrics"].(map[string]any)
	metrics["enableClusterQueueResources"] = s.Metrics.EnableClusterQueueResources
	metrics["localQueueMetrics"].(map[string]any)["enable"] = s.Metrics.LocalQueueMetrics.Enable

	text, err := yaml.Marshal(document)
	if err != nil {
		return err
	}
	_, err = w.Write(text)
	return err
}
