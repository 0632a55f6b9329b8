package overview

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/workload"
)

// phrases shorten the scheduler's messages. A message may name several obstacles, one for each flavor, so those
// that time may lift come first. They keep no numbers, because a message is not rewritten when only those change.
var phrases = []struct {
	// cue is in the message. The word after it, if short has a %s, is the subject.
	cue, short string
}{
	{"Pending the preemption of ", "preempting others"},
	{"overlapping preemption targets", "behind another preemption"},
	{"Waiting behind the first workload", "behind the head of its queue"},
	{"Waiting behind an earlier workload", "behind its namespace's first"},
	{"is held for the first workload of ClusterQueue ", "room is held for %s"},
	{"is held for the workload that preempted it", "yields to its preemptor"},
	{"ResourceQuota ", "held by quota %s"},
	{"insufficient unused quota for ", "waits for %s"},
	{" nodes are available", "fits on no node"},
	{"insufficient quota for ", "%s exceeds the quota"},
	{": resource ", "queue has no %s"},
	{"untolerated taint ", "untolerated taint"},
	{"doesn't match node affinity", "no flavor has its nodes"},
	{"doesn't match ClusterQueue selector", "namespace is not allowed"},
	{"to be in PodsReady condition", "waits for others' pods"},
	{"Backing off after an eviction", "backing off"},
	{"Not requeued yet", "evicted"},
	{"has failed admission checks", "failed a check"},
	{"resources validation failed", "invalid requests"},
	{"A plugin failed", "a plugin failed"},
	{"could not be stored", "admission not stored"},
}

// ShortReason puts the message of a waiting Workload in a few words. One that it does not know stays as it is.
func ShortReason(message string) string {
	for _, phrase := range phrases {
		parts := strings.Split(message, phrase.cue)
		if len(parts) == 1 {
			continue
		}
		var subjects []string
		for _, after := range parts[1:] {
			word, _, _ := strings.Cut(after, " ")
			subjects = append(subjects, ShortName(corev1.ResourceName(strings.TrimRight(word, ","))))
		}
		slices.Sort(subjects)
		return strings.Replace(phrase.short, "%s", strings.Join(slices.Compact(subjects), ", "), 1)
	}
	return message
}

func evictionReason(evicted *metav1.Condition) string {
	switch cause := strings.TrimPrefix(evicted.Reason, workload.DeactivatedDueTo); cause {
	case kueue.WorkloadMaximumExecutionTimeExceeded:
		return "out of time"
	case kueue.WorkloadEvictedByAdmissionCheck:
		return "failed a check"
	default:
		return inWords(cause)
	}
}

var wordBoundary = regexp.MustCompile(`([a-z])([A-Z])`)

// inWords makes "pods ready timeout" of the reason PodsReadyTimeout.
func inWords(reason string) string {
	return strings.ToLower(wordBoundary.ReplaceAllString(reason, "$1 $2"))
}

func queueProblem(active *metav1.Condition) string {
	if causes, ok := strings.CutPrefix(active.Message, "Can't admit new workloads: "); ok {
		return strings.TrimPrefix(strings.TrimSuffix(causes, "."), "is ")
	}
	return inWords(active.Reason)
}
