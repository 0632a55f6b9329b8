package evaluator

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	resourcehelpers "k8s.io/component-helpers/resource"

	"sluice.dev/sluice/internal/workload"
)

const requestsPrefix, limitsPrefix = corev1.DefaultResourceRequestsPrefix, "limits."

// Pods is the resource that compute limits count.
func Pods() schema.GroupResource { return corev1.Resource("pods") }

func isCompute(name corev1.ResourceName) bool {
	return name == corev1.ResourceCPU || name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage
}

func isHugePages(name corev1.ResourceName) bool {
	return strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}

func isExtended(name corev1.ResourceName) bool {
	text := string(name)
	return strings.HasPrefix(text, resourcev1.ResourceDeviceClassPrefix) ||
		strings.Contains(text, "/") && !strings.Contains(text, corev1.ResourceDefaultNamespacePrefix)
}

func isPodName(name corev1.ResourceName) bool {
	if requested, found := strings.CutPrefix(string(name), requestsPrefix); found {
		name = corev1.ResourceName(requested)
		return isCompute(name) || isHugePages(name) || isExtended(name)
	}
	return name == corev1.ResourcePods || isHugePages(name) || isCompute(corev1.ResourceName(strings.TrimPrefix(string(name), limitsPrefix)))
}

func podCost(pod *corev1.Pod) Cost {
	cost := Cost{
		Usage: corev1.ResourceList{}, Scopes: podScopes(pod), Gang: workload.GangOf(pod),
		ClassScope: corev1.ResourceQuotaScopePriorityClass, Classes: classes(pod.Spec.PriorityClassName),
	}
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return cost
	}
	// While a resize is under way, the Pod costs the most of what it had and what it asks for.
	pod, options := withoutOldRefusal(pod), resourcehelpers.PodResourcesOptions{UseStatusResources: true}
	cost.Usage = computeUsage(resourcehelpers.PodRequests(pod, options), resourcehelpers.PodLimits(pod, options))
	cost.Usage[corev1.ResourcePods] = number(1)
	if pod.DeletionTimestamp != nil && pod.DeletionGracePeriodSeconds != nil {
		// The timestamp is already the end of the grace period. The host's own quotas give the node as long again
		// to report, and so does this: a Workload admitted any sooner would have its pods refused there.
		cost.Until = pod.DeletionTimestamp.Add(time.Duration(*pod.DeletionGracePeriodSeconds) * time.Second)
	}
	return cost
}

// withoutOldRefusal drops the kubelet's word that a resize is infeasible, if that was about an earlier spec.
// An infeasible spec costs nothing, so the next resize could otherwise have any size.
func withoutOldRefusal(pod *corev1.Pod) *corev1.Pod {
	if !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodResizePending && 0 < c.ObservedGeneration && c.ObservedGeneration < pod.Generation
	}) {
		return pod
	}
	edited := *pod
	edited.Status.Conditions = nil
	return &edited
}

// computeUsage puts requests and limits under the names that quotas have for them.
func computeUsage(requests, limits corev1.ResourceList) corev1.ResourceList {
	usage := corev1.ResourceList{}
	for name, quantity := range requests {
		if isCompute(name) || isHugePages(name) {
			usage[name], usage[requestsPrefix+name] = quantity, quantity
		} else if isExtended(name) {
			usage[requestsPrefix+name] = quantity
		}
	}
	for name, quantity := range limits {
		if isCompute(name) {
			usage[limitsPrefix+name] = quantity
		}
	}
	return usage
}

// Unstated names, for each of a Pod's omissions, the containers that have it. A quota that limits CPU or memory
// refuses a Pod that does not say how much it takes.
type Unstated map[corev1.ResourceName][]string

// UnstatedBy is empty for a Pod that gives its resources as a whole.
func UnstatedBy(pod *corev1.Pod) Unstated {
	if resourcehelpers.IsPodLevelResourcesSet(pod) {
		return nil
	}
	unstated := Unstated{}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			c := &containers[i]
			for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
				if _, stated := c.Resources.Requests[name]; !stated {
					unstated[name] = append(unstated[name], c.Name)
					unstated[requestsPrefix+name] = append(unstated[requestsPrefix+name], c.Name)
				}
				if _, stated := c.Resources.Limits[name]; !stated {
					unstated[limitsPrefix+name] = append(unstated[limitsPrefix+name], c.Name)
				}
			}
		}
	}
	return unstated
}

// Under words the omissions that some limits do not allow, as Kubernetes does. It is empty if there are none.
func (u Unstated) Under(hard corev1.ResourceList) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(u)) {
		if _, limited := hard[name]; limited {
			parts = append(parts, string(name)+" for: "+strings.Join(slices.Sorted(slices.Values(u[name])), ","))
		}
	}
	return strings.Join(parts, "; ")
}

func podScopes(pod *corev1.Pod) []corev1.ResourceQuotaScope {
	scopes := []corev1.ResourceQuotaScope{corev1.ResourceQuotaScopeNotTerminating, corev1.ResourceQuotaScopeNotBestEffort}
	if deadline := pod.Spec.ActiveDeadlineSeconds; deadline != nil && *deadline >= 0 {
		scopes[0] = corev1.ResourceQuotaScopeTerminating
	}
	if isBestEffort(pod) {
		scopes[1] = corev1.ResourceQuotaScopeBestEffort
	}
	if slices.ContainsFunc(affinityTerms(pod.Spec.Affinity), crossesNamespaces) {
		scopes = append(scopes, corev1.ResourceQuotaScopeCrossNamespacePodAffinity)
	}
	return scopes
}

func isBestEffort(pod *corev1.Pod) bool {
	if pod.Status.QOSClass != "" {
		return pod.Status.QOSClass == corev1.PodQOSBestEffort
	}
	asks := func(r *corev1.ResourceRequirements) bool {
		return !r.Requests.Cpu().IsZero() || !r.Requests.Memory().IsZero() || !r.Limits.Cpu().IsZero() || !r.Limits.Memory().IsZero()
	}
	if resourcehelpers.IsPodLevelResourcesSet(pod) {
		return !asks(pod.Spec.Resources)
	}
	containerAsks := func(c corev1.Container) bool { return asks(&c.Resources) }
	return !slices.ContainsFunc(pod.Spec.InitContainers, containerAsks) && !slices.ContainsFunc(pod.Spec.Containers, containerAsks)
}

func affinityTerms(affinity *corev1.Affinity) (terms []corev1.PodAffinityTerm) {
	if affinity == nil {
		return nil
	}
	for _, a := range []*corev1.PodAffinity{affinity.PodAffinity, (*corev1.PodAffinity)(affinity.PodAntiAffinity)} {
		if a == nil {
			continue
		}
		terms = append(terms, a.RequiredDuringSchedulingIgnoredDuringExecution...)
		for _, weighted := range a.PreferredDuringSchedulingIgnoredDuringExecution {
			terms = append(terms, weighted.PodAffinityTerm)
		}
	}
	return terms
}

func crossesNamespaces(term corev1.PodAffinityTerm) bool {
	return len(term.Namespaces) > 0 || term.NamespaceSelector != nil
}
