package provisioningcheck

import (
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/provisioning"
	"sluice.dev/sluice/internal/workload"
)

const (
	checkAnnotation = "sluice.dev/admission-check"
	// orderAnnotation tells an object from an earlier one of its name, made for another reservation or config.
	orderAnnotation = "sluice.dev/order"
)

// order is what one check of one Workload needs on the host.
type order struct {
	check     kueue.AdmissionCheckReference
	request   *provisioning.Request
	templates []*corev1.PodTemplate
	// podSets are all that the request covers. Merged ones share a template.
	podSets []kueue.PodSetReference
}

func checkOf(made metav1.Object) kueue.AdmissionCheckReference {
	return kueue.AdmissionCheckReference(made.GetAnnotations()[checkAnnotation])
}

func isCopy(made, wanted metav1.Object) bool {
	return made.GetName() == wanted.GetName() && made.GetAnnotations()[orderAnnotation] == wanted.GetAnnotations()[orderAnnotation]
}

// orderFor returns nil if no pod needs what the config manages.
func (f facts) orderFor(state kueue.AdmissionCheckState, config *kueue.ProvisioningRequestConfig) (*order, error) {
	placements, err := jobs.PlacementsOf(withoutChecks(f.w), f.flavor)
	if err != nil {
		return nil, err
	}
	digest, err := f.digest(config)
	if err != nil {
		return nil, err
	}
	meta := func(name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{
			Namespace: f.w.Namespace, Name: objectName(name), Labels: map[string]string{workload.ManagedLabel: "true"},
			Annotations: map[string]string{provisioning.WorkloadAnnotation: f.w.Name, checkAnnotation: string(state.Name), orderAnnotation: digest},
		}
	}
	o := &order{check: state.Name, request: &provisioning.Request{
		ObjectMeta: meta(fmt.Sprintf("%s-%s-%d", f.w.Name, state.Name, int64(ptr.Deref(state.RetryCount, 0))+1)),
		Spec:       provisioning.Spec{ClassName: config.Spec.ProvisioningClassName, Parameters: parameters(f.w, config)},
	}}
	var leaders []*kueue.PodSet
	for i := range f.w.Spec.PodSets {
		set := &f.w.Spec.PodSets[i]
		placement := placements[set.Name]
		if placement.Count == 0 || !usesAny(&set.Template.Spec, config.Spec.ManagedResources) {
			continue
		}
		o.podSets = append(o.podSets, set.Name)
		if same := slices.IndexFunc(leaders, func(leader *kueue.PodSet) bool { return f.mayMerge(leader, set, config) }); same >= 0 {
			o.request.Spec.PodSets[same].Count += placement.Count
			continue
		}
		template := &corev1.PodTemplate{ObjectMeta: meta(fmt.Sprintf("ppt-%s-%s", o.request.Name, set.Name)), Template: *set.Template.DeepCopy()}
		pod := &template.Template
		if err := placement.Apply(&pod.ObjectMeta, &pod.Spec); err != nil {
			return nil, err
		}
		// A template gets none of what the host adds to a Pod. The scheduler admits no Workload with a flaw.
		pod.Spec, _ = workload.CompletePod(&pod.Spec, f.runtimeClass(ptr.Deref(pod.Spec.RuntimeClassName, "")), workload.Limits(f.limitRanges))
		leaders, o.templates = append(leaders, set), append(o.templates, template)
		o.request.Spec.PodSets = append(o.request.Spec.PodSets, provisioning.PodSet{Template: provisioning.TemplateRef{Name: template.Name}, Count: placement.Count})
	}
	if o.podSets == nil {
		return nil, nil
	}
	return o, nil
}

// withoutChecks keeps the answers to a request out of its own templates.
func withoutChecks(w *kueue.Workload) *kueue.Workload {
	w = workload.Edit(w)
	w.Status.AdmissionChecks = nil
	return w
}

// digest changes with what would make a request the wrong one.
func (f facts) digest(config *kueue.ProvisioningRequestConfig) (string, error) {
	asked := config.Spec
	asked.RetryStrategy, asked.PodSetUpdates = nil, nil
	reserved := ptr.Deref(workload.ConditionIf(f.w, kueue.WorkloadQuotaReserved, metav1.ConditionTrue), metav1.Condition{})
	text, err := json.Marshal(struct {
		Workload  types.UID
		Admission *kueue.Admission
		Reserved  metav1.Time
		Config    kueue.ProvisioningRequestConfigSpec
	}{f.w.UID, f.w.Status.Admission, reserved.LastTransitionTime, asked})
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:8]), err
}

// objectName shortens a long name as Kueue does.
func objectName(full string) string {
	const kept = 247
	if len(full) <= kept {
		return full
	}
	sum := sha1.Sum([]byte(full))
	return strings.TrimSuffix(full[:kept], ".") + "-" + hex.EncodeToString(sum[:])[:5]
}

// parameters lets the Workload's annotations win over the config.
func parameters(w *kueue.Workload, config *kueue.ProvisioningRequestConfig) map[string]string {
	all := map[string]string{}
	for name, value := range config.Spec.Parameters {
		all[name] = string(value)
	}
	for key, value := range w.Annotations {
		if name, isParameter := strings.CutPrefix(key, provisioning.ParameterPrefix); isParameter {
			all[name] = value
		}
	}
	return all
}

// usesAny is true for an empty list.
func usesAny(pod *corev1.PodSpec, managed []corev1.ResourceName) bool {
	cost, _ := workload.PodCost(pod, nil, nil)
	return len(managed) == 0 || slices.ContainsFunc(managed, func(name corev1.ResourceName) bool {
		_, used := cost[name]
		return used
	})
}

// mayMerge never joins sets on different flavors, since they need different nodes.
func (f facts) mayMerge(a, b *kueue.PodSet, config *kueue.ProvisioningRequestConfig) bool {
	if config.Spec.PodSetMergePolicy == nil || !maps.Equal(f.flavorsOf(a.Name), f.flavorsOf(b.Name)) {
		return false
	}
	if *config.Spec.PodSetMergePolicy == kueue.IdenticalPodTemplates {
		return equality.Semantic.DeepEqual(a.Template, b.Template)
	}
	return equality.Semantic.DeepEqual(schedulingRequirements(&a.Template.Spec), schedulingRequirements(&b.Template.Spec))
}

func (f facts) flavorsOf(set kueue.PodSetReference) map[corev1.ResourceName]kueue.ResourceFlavorReference {
	for _, assignment := range f.w.Status.Admission.PodSetAssignments {
		if assignment.Name == set {
			return assignment.Flavors
		}
	}
	return nil
}

func schedulingRequirements(given *corev1.PodSpec) corev1.PodSpec {
	pod, _ := workload.CompletePod(given, nil, nil)
	requests := func(containers []corev1.Container) (bare []corev1.Container) {
		for _, c := range containers {
			bare = append(bare, corev1.Container{Resources: corev1.ResourceRequirements{Requests: c.Resources.Requests}})
		}
		return bare
	}
	return corev1.PodSpec{
		Containers: requests(pod.Containers), InitContainers: requests(pod.InitContainers), Resources: pod.Resources,
		NodeSelector: pod.NodeSelector, Tolerations: pod.Tolerations, Affinity: pod.Affinity, ResourceClaims: pod.ResourceClaims,
	}
}
