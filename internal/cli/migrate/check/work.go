package check

import (
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/cli/admin"
	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/jobs/frameworks"
	"sluice.dev/sluice/internal/workload"
)

// queuedKind is the kind that has to be queued for an object's labels to count. It is empty if it names no queue.
func queuedKind(o Object) schema.GroupKind {
	var labelled bool
	visit(o.Object, "labels", func(labels map[string]any) { labelled = labelled || labels[jobs.QueueLabel] != nil })
	own, _, _ := unstructured.NestedFieldNoCopy(o.Object, "metadata", "labels", jobs.QueueLabel)
	switch kind := o.GroupVersionKind().GroupKind(); {
	case !labelled || kind.Kind == "":
		return schema.GroupKind{}
	case kind.Kind == "CronJob":
		return batchv1.SchemeGroupVersion.WithKind("Job").GroupKind()
	case own == nil:
		return corev1.SchemeGroupVersion.WithKind("Pod").GroupKind()
	default:
		return kind
	}
}

// checkWork looks at an object without a label too if its kind can be queued, for which a default LocalQueue is enough.
func (r *review) checkWork(o Object) {
	kind, enabled := queuedKind(o), frameworks.Enabled(r.settings.Integrations.Frameworks, r.settings.JobKinds...)
	if kind.Empty() {
		if adapterFor(enabled, o.GroupVersionKind().GroupKind()) != nil {
			r.checkPods(o)
		}
		return
	}
	isExternal := slices.ContainsFunc(r.settings.ExternalFrameworks(), func(external schema.GroupVersionKind) bool { return external.GroupKind() == kind })
	switch adapter, known := adapterFor(enabled, kind), adapterFor(frameworks.All(), kind); {
	case adapter != nil:
		r.Add(Works, o.String(), "Work that is queued as "+kind.String(), "")
		r.checkRulesOfKind(o, adapter)
	case isExternal:
		r.Add(Works, o.String(), "Work that its own controller queues", "")
	case known != nil:
		r.Add(Fails, o.String(), fmt.Sprintf("%s would run with no quota, because the Configuration does not name its framework", kind),
			fmt.Sprintf("Add %s to integrations.frameworks", known.Kind().Framework))
	default:
		r.Add(Differs, o.String(), fmt.Sprintf("Sluice does not queue %s. Unless it hands its label on to Jobs or Pods, it runs with no quota", kind),
			"Describe the kind under jobKinds in the Configuration. If a controller of its own makes its Workloads, name it under integrations.externalFrameworks")
	}
	r.checkPods(o)
}

func adapterFor(adapters []jobs.Adapter, kind schema.GroupKind) jobs.Adapter {
	if i := slices.IndexFunc(adapters, func(adapter jobs.Adapter) bool { return adapter.Kind().GroupKind() == kind }); i >= 0 {
		return adapters[i]
	}
	return nil
}

// checkRulesOfKind asks a custom kind's webhook. Those of Kubernetes' own kinds count on defaults that a file lacks.
func (r *review) checkRulesOfKind(o Object, adapter jobs.Adapter) {
	kind := adapter.Kind()
	if !kind.Custom || kind.GroupKind() != o.GroupVersionKind().GroupKind() || kind.Exempt != nil && kind.Exempt(o.Unstructured) {
		return
	}
	object := o.DeepCopy()
	adapter.Prepare(object, nil)
	for _, err := range adapter.Validate(object, nil) {
		r.Add(Fails, o.String(), fmt.Sprintf("Sluice refuses to queue such a %s: %s", kind.Kind, err), "Change that; see docs/frameworks.md")
	}
}

// checkPods looks at what any of an object's templates asks for, unless it has finished.
func (r *review) checkPods(o Object) {
	if slices.ContainsFunc(admin.Items(o.Unstructured, "status", "conditions"), func(c *unstructured.Unstructured) bool {
		return slices.Contains([]string{kueue.WorkloadFinished, "Complete", "Failed"}, admin.Text(c, "type")) && admin.Text(c, "status") == string(metav1.ConditionTrue)
	}) {
		return
	}
	visit(o.Object, "topologyRequest", func(content map[string]any) {
		set := kueue.PodSet{TopologyRequest: new(kueue.PodSetTopologyRequest)}
		if runtime.DefaultUnstructuredConverter.FromUnstructured(content, set.TopologyRequest) == nil {
			r.checkTopology(o, &set)
		}
	})
	visit(o.Object, "annotations", func(annotations map[string]any) {
		var set kueue.PodSet
		for key, value := range annotations {
			metav1.SetMetaDataAnnotation(&set.Template.ObjectMeta, key, fmt.Sprint(value))
			if name, isKueues := strings.CutPrefix(key, "kueue.x-k8s.io/"); isKueues && remedyForAnnotation(name) != "" {
				r.Add(Differs, o.String(), "The annotation "+key+" has no effect", remedyForAnnotation(name))
			}
		}
		r.checkTopology(o, &set)
	})
	visit(o.Object, "resourceClaims", func(claims []any) {
		if len(claims) > 0 {
			r.Add(Differs, o.String(), "Devices of resourceClaims are not charged to any quota", "Request them as extended resources, such as nvidia.com/gpu")
		}
	})
}

func remedyForAnnotation(name string) string {
	return map[string]string{
		"elastic-job":        "Do not scale it while it is admitted",
		"admission-gated-by": "Hold its Workload with an AdmissionCheck",
	}[name]
}

func (r *review) checkTopology(o Object, set *kueue.PodSet) {
	switch {
	case r.settings.Gates.IgnoreTopology:
	case workload.RequiredTopology(set) != "":
		r.Add(Fails, o.String(), workload.NoTopology+": work that requires one waits, unless MultiKueue sends it to a cluster that does",
			"Ask with "+kueue.PodSetPreferredTopologyAnnotation+", and use a pod affinity. Or set the feature gate TopologyAwareScheduling=false, which admits it anyway")
	case workload.PreferredTopology(set) != "":
		r.Add(Differs, o.String(), workload.NoTopology+": work that prefers one is admitted without it", "Give its pods a pod affinity")
	}
}
