package upstreamautoscaler

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/host"
)

// port is where the autoscaler serves its health and metrics.
const port = 8085

func deployment(namespace string, options *v1alpha1.ClusterAutoscaler) *appsv1.Deployment {
	own := labels.Merge(host.Labels(), labels.Set{"app.kubernetes.io/component": "cluster-autoscaler"})
	return &appsv1.Deployment{
		TypeMeta:   metav1.TypeMeta{APIVersion: appsv1.SchemeGroupVersion.String(), Kind: "Deployment"},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: host.UpstreamAutoscaler, Labels: own},
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: own},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: own, Annotations: options.PodAnnotations},
				Spec: corev1.PodSpec{
					ServiceAccountName: host.UpstreamAutoscaler,
					PriorityClassName:  "system-cluster-critical",
					NodeSelector:       map[string]string{corev1.LabelOSStable: "linux"},
					// When all groups are empty, these may be the only nodes.
					Tolerations: []corev1.Toleration{{Key: "node-role.kubernetes.io/control-plane", Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}},
					SecurityContext: &corev1.PodSecurityContext{
						RunAsNonRoot: new(true), RunAsUser: new(int64(65532)), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
					},
					Containers: []corev1.Container{container(namespace, options)},
				},
			},
		},
	}
}

func container(namespace string, options *v1alpha1.ClusterAutoscaler) corev1.Container {
	return corev1.Container{
		Name: "cluster-autoscaler", Image: options.Image, Command: []string{"/cluster-autoscaler"}, Args: flags(namespace, options),
		Ports:         []corev1.ContainerPort{{Name: "http", ContainerPort: port, Protocol: corev1.ProtocolTCP}},
		LivenessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/health-check", Port: intstr.FromInt32(port)}}},
		Resources:     corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: *options.CPURequest, corev1.ResourceMemory: *options.MemoryRequest}},
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
	}
}

func flags(namespace string, o *v1alpha1.ClusterAutoscaler) []string {
	return []string{
		"--cloud-provider=clusterapi",
		"--enable-provisioning-requests=true",
		flag("namespace", namespace),
		flag("leader-elect-resource-namespace", namespace),
		flag("expander", o.Expander),
		flag("balance-similar-node-groups", *o.BalanceSimilarNodeGroups),
		flag("new-pod-scale-up-delay", o.NewPodScaleUpDelay.Duration),
		flag("max-node-provision-time", o.MaxNodeProvisionTime.Duration),
		flag("scale-down-utilization-threshold", *o.ScaleDownUtilizationThreshold),
		flag("scale-down-delay-after-add", o.ScaleDownDelayAfterAdd.Duration),
		flag("scale-down-unneeded-time", o.ScaleDownUnneededTime.Duration),
		flag("scale-down-unready-time", o.ScaleDownUnreadyTime.Duration),
		flag("ignore-daemonsets-utilization", *o.IgnoreDaemonSetsUtilization),
		flag("skip-nodes-with-local-storage", *o.SkipNodesWithLocalStorage),
		flag("skip-nodes-with-system-pods", *o.SkipNodesWithSystemPods),
		flag("skip-nodes-with-custom-controller-pods", *o.SkipNodesWithCustomControllerPods),
		flag("cordon-node-before-terminating", *o.CordonNodeBeforeTerminating),
		flag("emit-per-nodegroup-metrics", *o.EmitPerNodegroupMetrics),
	}
}

func flag[T any](name string, value T) string { return fmt.Sprintf("--%s=%v", name, value) }
