package jobs

import (
	"crypto/sha1"
	"encoding/hex"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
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
	ManagedLabel   = "kueue.x-k8s.io/managed"
	PodFinalizer   = "kueue.x-k8s.io/managed"
	SchedulingGate = "kueue.x-k8s.io/admission"
)

// Kueue's labels on the pods of a job that has started.
const (
	PodSetLabel       = "kueue.x-k8s.io/podset"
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

// workloadName is the name that Kueue gives the Workload of an object.
func workloadName(kind schema.GroupKind, object Object) string {
	sum := sha1.Sum([]byte(strings.Join([]string{kind.Kind, kind.Group, object.GetName(), string(object.GetUID())}, "\n")))
	suffix := "-" + hex.EncodeToString(sum[:])[:5]
	return fmt.Sprintf("%.*s%s", validation.DNS1123SubdomainMaxLength-len(suffix), strings.ToLower(kind.Kind)+"-"+object.GetName(), suffix)
}
