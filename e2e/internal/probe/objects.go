package probe

import (
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// Job is the short form of a Workload.
type Job struct {
	Name     string `json:"name"`
	Queue    string `json:"queue"`
	Priority int32  `json:"priority"`
	PodSet
	// More follow the first pod set.
	More []PodSet `json:"more,omitempty"`
}

// PodSet is the short form of one.
type PodSet struct {
	Count        int32               `json:"count"`
	MinCount     *int32              `json:"minCount,omitempty"`
	Requests     corev1.ResourceList `json:"requests"`
	NodeSelector map[string]string   `json:"nodeSelector,omitempty"`
	Tolerates    string              `json:"tolerates,omitempty"`
}

// OneCPU is a job of one pod with one CPU.
func OneCPU(name, queue string) Job {
	return Job{Name: name, Queue: queue, PodSet: PodSet{Count: 1, Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1")}}}
}

func (j Job) workload() json.RawMessage {
	spec := kueue.WorkloadSpec{QueueName: kueue.LocalQueueName(j.Queue), Priority: &j.Priority}
	for i, set := range append([]PodSet{j.PodSet}, j.More...) {
		pod := corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, NodeSelector: set.NodeSelector, Containers: []corev1.Container{
			{Name: "main", Image: "busybox", Resources: corev1.ResourceRequirements{Requests: set.Requests}},
		}}
		if set.Tolerates != "" {
			pod.Tolerations = []corev1.Toleration{{Key: set.Tolerates, Operator: corev1.TolerationOpExists}}
		}
		name := kueue.DefaultPodSetName
		if i > 0 {
			name = kueue.PodSetReference(fmt.Sprint("more", i))
		}
		spec.PodSets = append(spec.PodSets, kueue.PodSet{Name: name, Count: set.Count, MinCount: set.MinCount, Template: corev1.PodTemplateSpec{Spec: pod}})
	}
	return object("Workload", j.Name, spec)
}

func object[Spec any](kind, name string, spec Spec) json.RawMessage {
	encoded, err := json.Marshal(struct {
		metav1.TypeMeta
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     Spec              `json:"spec"`
	}{metav1.TypeMeta{APIVersion: apiVersion, Kind: kind}, metav1.ObjectMeta{Name: name}, spec})
	if err != nil {
		panic(err) // API types always encode.
	}
	return encoded
}

// Flavor is one that fits any pod.
func Flavor(name string) json.RawMessage {
	return object("ResourceFlavor", name, kueue.ResourceFlavorSpec{})
}

// Queues is a ClusterQueue with some CPUs of a flavor, and a LocalQueue of the same name.
func Queues(name, flavor string, cpus int64) []json.RawMessage {
	quota := kueue.ResourceQuota{Name: corev1.ResourceCPU, NominalQuota: *resource.NewQuantity(cpus, resource.DecimalSI)}
	return withLocalQueue(name, kueue.ClusterQueueSpec{ResourceGroups: []kueue.ResourceGroup{{
		CoveredResources: []corev1.ResourceName{corev1.ResourceCPU},
		Flavors:          []kueue.FlavorQuotas{{Name: kueue.ResourceFlavorReference(flavor), Resources: []kueue.ResourceQuota{quota}}},
	}}})
}

func withLocalQueue(name string, spec kueue.ClusterQueueSpec) []json.RawMessage {
	spec.NamespaceSelector = &metav1.LabelSelector{}
	return []json.RawMessage{object("ClusterQueue", name, spec), object("LocalQueue", name, kueue.LocalQueueSpec{ClusterQueue: kueue.ClusterQueueReference(name)})}
}
