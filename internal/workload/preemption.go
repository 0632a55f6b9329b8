package workload

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// The message of the Preempted condition is Kueue's. It is all that is stored about the preemptor.
const (
	beforeUID  = "Preempted to accommodate a workload (UID: "
	beforePath = "; preemptor path: "
)

// PreemptedMessage takes the condition's reason, and the paths of two ClusterQueues, as in "/cohort/queue".
func PreemptedMessage(preemptor *kueue.Workload, reason, preemptorPath, victimPath string) string {
	return fmt.Sprintf("%s%s, JobUID: %s) due to %s%s%s; preemptee path: %s", beforeUID, preemptor.UID,
		cmp.Or(preemptor.Labels["kueue.x-k8s.io/job-uid"], "UNKNOWN"), inWords(reason), beforePath, preemptorPath, victimPath)
}

// PreemptorIn reads a PreemptedMessage. What it finds in another text names nothing.
func PreemptorIn(message string) (types.UID, kueue.ClusterQueueReference) {
	uid, _, _ := strings.Cut(strings.TrimPrefix(message, beforeUID), ",")
	_, rest, _ := strings.Cut(message, beforePath)
	place, _, _ := strings.Cut(rest, ";")
	return types.UID(uid), kueue.ClusterQueueReference(path.Base(place))
}

func inWords(reason string) string {
	switch reason {
	case kueue.InClusterQueueReason:
		return "prioritization in the ClusterQueue"
	case kueue.InCohortFairSharingReason:
		return "Fair Sharing within the cohort"
	case kueue.InCohortReclaimWhileBorrowingReason:
		return "reclamation within the cohort while borrowing"
	default:
		return "reclamation within the cohort"
	}
}
