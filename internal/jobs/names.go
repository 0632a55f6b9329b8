package jobs

import (
	"crypto/sha1"
	"encoding/hex"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"sluice.dev/sluice/internal/workload"
)

// Kueue's labels on a job.
const (
	QueueLabel         = "kueue.x-k8s.io/queue-name"
	PriorityClassLabel = "kueue.x-k8s.io/priority-class"
	MaxExecTimeLabel   = "kueue.x-k8s.io/max-exec-time-seconds"
	PrebuiltLabel      = workload.PrebuiltLabel
)

// What holds a Pod, under Kueue's names. A Workload's finalizer is kueue.ResourceInUseFinalizerName.
const (
	// ManagedLabel is "true" on a Pod that is queued itself.
	ManagedLabel   = workload.ManagedLabel
	PodFinalizer   = "kueue.x-k8s.io/managed"
	SchedulingGate = "kueue.x-k8s.io/admission"
	// ParentAnnotation names the framework that hands its queue on to the Pod. Such a Pod gets no finalizer.
	ParentAnnotation = "kueue.x-k8s.io/pod-suspending-parent"
)

// Kueue's labels on the pods of a job that has started.
const (
	PodSetLabel       = workload.PodSetLabel
	localQueueLabel   = "kueue.x-k8s.io/local-queue-name"
	clusterQueueLabel = "kueue.x-k8s.io/cluster-queue-name"
)

// What marks a Workload as a job's.
const (
	// UIDLabel is the UID of the object that controls it.
	UIDLabel = "kueue.x-k8s.io/job-uid"
	// GroupWorkloadAnnotation is "true" if it stands for a group of Pods.
	GroupWorkloadAnnotation = "kueue.x-k8s.io/is-group-workload"
)

// MaxPodSets is the most that a Workload has.
const MaxPodSets = 8

// WorkloadName is the name that Kueue gives the Workload of an object, cut to a length.
func WorkloadName(kind schema.GroupKind, name string, uid types.UID, limit int) string {
	sum := sha1.Sum([]byte(strings.Join([]string{kind.Kind, kind.Group, name, string(uid)}, "\n")))
	suffix := "-" + hex.EncodeToString(sum[:])[:5]
	return fmt.Sprintf("%.*s%s", limit-len(suffix), strings.ToLower(kind.Kind)+"-"+name, suffix)
}

func workloadName(kind schema.GroupKind, object Object) string {
	return WorkloadName(kind, object.GetName(), object.GetUID(), validation.DNS1123SubdomainMaxLength)
}
