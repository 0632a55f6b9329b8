package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// AutoscalerMode says who scales.
type AutoscalerMode string

const (
	// AutoscalerBuiltin has Sluice scale its NodeGroups.
	AutoscalerBuiltin AutoscalerMode = "Builtin"
	// AutoscalerExternal has Sluice run the upstream cluster autoscaler, and scale nothing itself.
	AutoscalerExternal AutoscalerMode = "External"
)

// ClusterAutoscaler has the options for growing and shrinking node groups, under kops's names.
type ClusterAutoscaler struct {
	Enabled bool           `json:"enabled"`
	Mode    AutoscalerMode `json:"mode,omitempty"`

	// Expander chooses among the groups that could grow. Several are chained with commas.
	Expander                 string           `json:"expander,omitempty"`
	BalanceSimilarNodeGroups *bool            `json:"balanceSimilarNodeGroups,omitempty"`
	AWSUseStaticInstanceList *bool            `json:"awsUseStaticInstanceList,omitempty"`
	NewPodScaleUpDelay       *metav1.Duration `json:"newPodScaleUpDelay,omitempty"`
	MaxNodeProvisionTime     *metav1.Duration `json:"maxNodeProvisionTime,omitempty"`

	// ScaleDownUtilizationThreshold is a number from 0 to 1.
	ScaleDownUtilizationThreshold     *string          `json:"scaleDownUtilizationThreshold,omitempty"`
	ScaleDownDelayAfterAdd            *metav1.Duration `json:"scaleDownDelayAfterAdd,omitempty"`
	ScaleDownUnneededTime             *metav1.Duration `json:"scaleDownUnneededTime,omitempty"`
	ScaleDownUnreadyTime              *metav1.Duration `json:"scaleDownUnreadyTime,omitempty"`
	IgnoreDaemonSetsUtilization       *bool            `json:"ignoreDaemonSetsUtilization,omitempty"`
	SkipNodesWithLocalStorage         *bool            `json:"skipNodesWithLocalStorage,omitempty"`
	SkipNodesWithSystemPods           *bool            `json:"skipNodesWithSystemPods,omitempty"`
	SkipNodesWithCustomControllerPods *bool            `json:"skipNodesWithCustomControllerPods,omitempty"`
	CordonNodeBeforeTerminating       *bool            `json:"cordonNodeBeforeTerminating,omitempty"`

	EmitPerNodegroupMetrics *bool `json:"emitPerNodegroupMetrics,omitempty"`

	// Image is the upstream autoscaler's. Its default follows KubernetesVersion, or else the host's version.
	Image             string `json:"image,omitempty"`
	KubernetesVersion string `json:"kubernetesVersion,omitempty"`
	// CPURequest, MemoryRequest and PodAnnotations are for the upstream autoscaler's pod.
	CPURequest     *resource.Quantity `json:"cpuRequest,omitempty"`
	MemoryRequest  *resource.Quantity `json:"memoryRequest,omitempty"`
	PodAnnotations map[string]string  `json:"podAnnotations,omitempty"`
}
