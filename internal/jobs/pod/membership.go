package pod

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/jobs"
)

// Membership is a Pod's place in a group of servers.
type Membership struct {
	Group string
	Size  int32
	Role  kueue.PodSetReference
	// Alike means that all Pods of the group have that role.
	Alike bool
}

// WriteTo marks a new Pod.
func (m Membership) WriteTo(pod *corev1.Pod) {
	metav1.SetMetaDataLabel(&pod.ObjectMeta, groupLabel, m.Group)
	for key, value := range map[string]string{
		totalAnnotation: strconv.Itoa(int(m.Size)), roleAnnotation: string(m.Role), ServingAnnotation: "true", fastAdmissionAnnotation: strconv.FormatBool(m.Alike),
	} {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value)
	}
}

// ChargeAs gives a set the containers of a waiting Pod of its role, if there is one. Webhooks may have added to those.
func ChargeAs(set *kueue.PodSet, pods []jobs.Object) {
	for _, object := range pods {
		if pod := object.(*corev1.Pod); roleOf(pod) == set.Name && isGated(pod) {
			bare := func(containers []corev1.Container) (reduced []corev1.Container) {
				for _, c := range containers {
					reduced = append(reduced, corev1.Container{Name: c.Name, Image: c.Image, Ports: c.Ports, Resources: c.Resources, RestartPolicy: c.RestartPolicy})
				}
				return reduced
			}
			spec := &set.Template.Spec
			spec.InitContainers, spec.Containers, spec.Resources = bare(pod.Spec.InitContainers), bare(pod.Spec.Containers), pod.Spec.Resources
			return
		}
	}
}
