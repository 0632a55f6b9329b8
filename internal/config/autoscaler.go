package config

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/api/resource"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/version"

	"sluice.dev/sluice/apis/v1alpha1"
)

// autoscalerOf returns a copy with kops's defaults in the unset fields, or nil if the block is off.
func autoscalerOf(given *v1alpha1.ClusterAutoscaler) *v1alpha1.ClusterAutoscaler {
	if given == nil || !given.Enabled {
		return nil
	}
	a := *given
	fill(&a.Mode, v1alpha1.AutoscalerBuiltin)
	fill(&a.Expander, "random")
	fill(&a.BalanceSimilarNodeGroups, new(false))
	fill(&a.AWSUseStaticInstanceList, new(false))
	fill(&a.NewPodScaleUpDelay, new(metav1.Duration))
	fill(&a.MaxNodeProvisionTime, &metav1.Duration{Duration: 15 * time.Minute})
	fill(&a.ScaleDownUtilizationThreshold, new("0.5"))
	fill(&a.ScaleDownDelayAfterAdd, &metav1.Duration{Duration: 10 * time.Minute})
	fill(&a.ScaleDownUnneededTime, &metav1.Duration{Duration: 10 * time.Minute})
	fill(&a.ScaleDownUnreadyTime, &metav1.Duration{Duration: 20 * time.Minute})
	fill(&a.IgnoreDaemonSetsUtilization, new(false))
	fill(&a.SkipNodesWithLocalStorage, new(true))
	fill(&a.SkipNodesWithSystemPods, new(true))
	fill(&a.SkipNodesWithCustomControllerPods, new(true))
	fill(&a.CordonNodeBeforeTerminating, new(true))
	fill(&a.EmitPerNodegroupMetrics, new(false))
	if a.Mode == v1alpha1.AutoscalerExternal {
		fill(&a.CPURequest, new(resource.MustParse("100m")))
		fill(&a.MemoryRequest, new(resource.MustParse("300Mi")))
	} else {
		a.CPURequest, a.MemoryRequest, a.PodAnnotations = nil, nil, nil
	}
	if kubernetes, ok := parseKubernetesVersion(a.KubernetesVersion); ok {
		fill(&a.Image, autoscalerImage(kubernetes))
	}
	return &a
}

func fill[T comparable](setting *T, byDefault T) { *setting = cmp.Or(*setting, byDefault) }

func parseKubernetesVersion(text string) (_ *version.Version, ok bool) {
	parsed, err := version.ParseGeneric(text)
	return parsed, err == nil && parsed.Major() == 1
}

// autoscalerImage joins kops's table of 2022 to its present one. Each gives its newest tag to a version that it lacks.
func autoscalerImage(kubernetes *version.Version) string {
	minor, patches := kubernetes.Minor(), map[uint]uint{20: 1, 21: 2, 22: 2, 32: 7, 33: 5, 34: 4, 35: 1}
	if minor < 20 || minor == 25 {
		minor = 24
	}
	minor = min(minor, 36)
	return fmt.Sprintf("registry.k8s.io/autoscaling/cluster-autoscaler:v1.%d.%d", minor, patches[minor])
}

// ForHost returns the settings with the defaults that follow the host's version.
func (s *Settings) ForHost(kubernetes *version.Version) *Settings {
	if s.ClusterAutoscaler == nil {
		return s
	}
	completed, autoscaler := *s, *s.ClusterAutoscaler
	fill(&autoscaler.Image, autoscalerImage(kubernetes))
	completed.ClusterAutoscaler = &autoscaler
	return &completed
}

// AutoscalerMode is empty if there is no autoscaler.
func (s *Settings) AutoscalerMode() v1alpha1.AutoscalerMode {
	if s.ClusterAutoscaler == nil {
		return ""
	}
	return s.ClusterAutoscaler.Mode
}

// unusedByAutoscaler names what a file's block sets in vain.
func unusedByAutoscaler(given *v1alpha1.ClusterAutoscaler) (warnings Warnings) {
	if given == nil {
		return nil
	}
	warnIf := func(set bool, name, reason string) {
		if set {
			warnings.add("clusterAutoscaler."+name, reason)
		}
	}
	switch {
	case !given.Enabled:
	case given.Mode == v1alpha1.AutoscalerExternal:
		warnIf(given.AWSUseStaticInstanceList != nil && *given.AWSUseStaticInstanceList, "awsUseStaticInstanceList",
			"the upstream autoscaler is run with its Cluster API provider, which knows no instance types")
	default:
		const reason = "only mode External runs the upstream autoscaler"
		warnIf(given.Image != "", "image", reason)
		warnIf(given.KubernetesVersion != "", "kubernetesVersion", reason)
		warnIf(given.CPURequest != nil, "cpuRequest", reason)
		warnIf(given.MemoryRequest != nil, "memoryRequest", reason)
		warnIf(given.PodAnnotations != nil, "podAnnotations", reason)
	}
	return warnings
}

func validateAutoscaler(a *v1alpha1.ClusterAutoscaler, path *field.Path) (errs field.ErrorList) {
	if a == nil {
		return nil
	}
	// The comparisons are false for NaN.
	if threshold, err := strconv.ParseFloat(*a.ScaleDownUtilizationThreshold, 64); err != nil || !(threshold >= 0 && threshold <= 1) {
		errs = append(errs, field.Invalid(path.Child("scaleDownUtilizationThreshold"), *a.ScaleDownUtilizationThreshold, "must be a number from 0 to 1"))
	}
	if a.MaxNodeProvisionTime.Duration <= 0 {
		errs = append(errs, field.Invalid(path.Child("maxNodeProvisionTime"), a.MaxNodeProvisionTime.Duration.String(), "must be above 0"))
	}
	if _, ok := parseKubernetesVersion(a.KubernetesVersion); a.KubernetesVersion != "" && !ok {
		errs = append(errs, field.Invalid(path.Child("kubernetesVersion"), a.KubernetesVersion, "must be a version of Kubernetes, such as 1.34.3"))
	}
	if strings.ContainsFunc(a.Image, unicode.IsSpace) {
		errs = append(errs, field.Invalid(path.Child("image"), a.Image, "must have no spaces"))
	}
	return slices.Concat(errs,
		validateChoice(a.Mode, path.Child("mode"), v1alpha1.AutoscalerBuiltin, v1alpha1.AutoscalerExternal),
		validateExpanders(a.Expander, path.Child("expander")),
		validateDuration(a.NewPodScaleUpDelay, path.Child("newPodScaleUpDelay")),
		validateDuration(a.ScaleDownDelayAfterAdd, path.Child("scaleDownDelayAfterAdd")),
		validateDuration(a.ScaleDownUnneededTime, path.Child("scaleDownUnneededTime")),
		validateDuration(a.ScaleDownUnreadyTime, path.Child("scaleDownUnreadyTime")),
		validateRequest(a.CPURequest, path.Child("cpuRequest")),
		validateRequest(a.MemoryRequest, path.Child("memoryRequest")),
		apivalidation.ValidateAnnotations(a.PodAnnotations, path.Child("podAnnotations")),
	)
}

func validateExpanders(chain string, path *field.Path) (errs field.ErrorList) {
	names := strings.Split(chain, ",")
	for i, name := range names {
		errs = append(errs, validateChoice(name, path, "random", "least-waste", "most-pods", "least-nodes", "priority")...)
		switch {
		case slices.Contains(names[:i], name):
			errs = append(errs, field.Duplicate(path, name))
		case name == "random" && i < len(names)-1:
			errs = append(errs, field.Invalid(path, chain, "random leaves one group, so it must come last"))
		}
	}
	return errs
}

func validateRequest(q *resource.Quantity, path *field.Path) field.ErrorList {
	if q != nil && q.Sign() < 0 {
		return field.ErrorList{field.Invalid(path, q.String(), negative)}
	}
	return nil
}
