package courier

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/jobs/batchjob"
	"sluice.dev/sluice/internal/workload"
)

// words build a scene, from left to right. It begins with an order and nothing on the member.
func words() map[string]func(*scene) {
	set := func(s *scene, condition, reason string) {
		workload.SetCondition(s.copy, s.now, metav1.Condition{Type: condition, Status: metav1.ConditionTrue, Reason: reason})
	}
	job := func(s *scene) *batchv1.Job { return s.job.Object.(*batchv1.Job) }
	return map[string]func(*scene){
		"reserve":      func(s *scene) { s.order.Spec.Action = v1alpha1.DeliveryReserve },
		"run":          func(s *scene) { s.order.Spec.Action = v1alpha1.DeliveryRun },
		"observe":      func(s *scene) { s.order.Spec.Action, s.manifest = v1alpha1.DeliveryObserve, nil },
		"withdraw":     func(s *scene) { s.order.Spec.Action = v1alpha1.DeliveryWithdraw },
		"no-order":     func(s *scene) { s.order = nil },
		"collecting":   func(s *scene) { s.collecting = true },
		"of-a-job":     func(s *scene) { s.order.Spec.Job = new(runtime.RawExtension) },
		"said-running": func(s *scene) { s.order.Status.Phase = v1alpha1.DeliveryRunning },
		"said-stopped": func(s *scene) { s.order.Status.Phase = v1alpha1.DeliveryStopped },
		"next-run":     func(s *scene) { s.order.Spec.Copy.Evictions++ },
		"last-run":     func(s *scene) { s.order.Spec.Copy.Evictions-- },
		"other-work":   func(s *scene) { s.order.Spec.Copy.UID = "other" },
		"other-name":   func(s *scene) { s.cluster = "other" },
		"new-priority": func(s *scene) { s.manifest.Spec.Priority, s.order.Generation = new(int32(1)), 2 },

		"copy":      func(s *scene) { s.copy = s.manifest.DeepCopy(); s.sign(s.copy) },
		"unlabeled": func(s *scene) { s.copy.Labels, s.copy.Annotations = nil, nil },
		"unmarked":  func(s *scene) { s.copy.Annotations = nil },
		"moved":     func(s *scene) { s.copy.Spec.QueueName = "other" },
		"admitted":  func(s *scene) { s.copy.Status.Admission = new(kueue.Admission); workload.SetReserved(s.copy, s.now) },
		"evicted":   func(s *scene) { set(s, kueue.WorkloadEvicted, kueue.WorkloadEvictedByPreemption) },
		"started":   func(s *scene) { s.copy.Labels[v1alpha1.StartLabel] = "true" },
		"finished":  func(s *scene) { set(s, kueue.WorkloadFinished, "Done") },
		"off-sync":  func(s *scene) { set(s, kueue.WorkloadFinished, kueue.WorkloadFinishedReasonOutOfSync) },
		"deleting": func(s *scene) {
			s.copy.DeletionTimestamp, s.copy.Finalizers = new(metav1.Time), []string{kueue.ResourceInUseFinalizerName}
		},
		"owned": func(s *scene) { s.copy.OwnerReferences = []metav1.OwnerReference{{UID: "job", Controller: new(true)}} },

		"job": func(s *scene) {
			s.job = jobs.Owner{Adapter: batchjob.Adapter{}, Object: &batchv1.Job{ObjectMeta: metav1.ObjectMeta{UID: "job"}}}
			s.sign(s.job.Object)
		},
		"held":         func(s *scene) { job(s).Spec.Suspend = new(true) },
		"job-deleting": func(s *scene) { job(s).DeletionTimestamp = new(metav1.Time) },
		"complete": func(s *scene) {
			job(s).Status.Conditions = []batchv1.JobCondition{{Type: batchv1.JobComplete, Status: corev1.ConditionTrue}}
		},
	}
}

func TestDecide(t *testing.T) {
	verbs := []string{"", "create-copy", "write-copy", "write-status", "delete-copy", "create-job", "delete-job", "announce"}
	for text, want := range map[string]string{
		"reserve":                       "create-copy",
		"reserve copy":                  "Pending",
		"reserve copy admitted":         "Admitted",
		"reserve copy admitted evicted": "write-status Pending",
		"reserve copy new-priority":     "write-copy Pending",
		"reserve copy moved":            "delete-copy Pending",
		"reserve copy other-work":       "delete-copy Pending",
		"reserve copy unmarked":         "delete-copy Pending",
		"reserve copy unlabeled":        "Refused",
		"reserve copy other-name":       "Refused",

		// A manager that is behind finds copies that have started.
		"reserve copy admitted started":            "Running",
		"reserve copy admitted started last-run":   "write-copy Running",
		"reserve copy admitted started other-work": "Refused",
		"reserve copy admitted started next-run":   "delete-copy Pending",

		"run":                                "Stopped",
		"run copy":                           "Stopped",
		"run copy admitted":                  "write-copy",
		"run copy admitted next-run":         "Stopped",
		"run copy admitted started":          "Running",
		"run copy admitted started evicted":  "Stopped",
		"run copy admitted started deleting": "Stopped",
		"run copy admitted started finished": "Finished Done",
		"run copy admitted said-stopped":     "",
		"copy admitted observe":              "Stopped",

		"run of-a-job copy admitted":                         "create-job",
		"run of-a-job copy admitted job held":                "Running",
		"run of-a-job copy admitted owned job held evicted":  "Stopped",
		"run of-a-job copy admitted owned job held off-sync": "Stopped",
		"run of-a-job copy admitted owned job held finished": "Finished Done",
		"run of-a-job copy admitted owned job complete":      "Finished Succeeded",
		"run of-a-job copy admitted owned job job-deleting":  "Stopped",
		"run of-a-job copy admitted said-running":            "Stopped",
		"run of-a-job copy admitted owned":                   "Stopped",
		"run of-a-job copy admitted owned finished":          "Stopped",

		// The member has lost its own data, or keeps no Workload that has finished.
		"run of-a-job job":                      "Running",
		"run of-a-job copy unlabeled owned job": "Running",
		"run of-a-job job held":                 "Stopped",
		"run of-a-job job complete":             "Finished Succeeded",

		"withdraw":                             "Withdrawn",
		"withdraw copy started last-run":       "Withdrawn",
		"withdraw copy unlabeled":              "Withdrawn",
		"withdraw copy started other-work":     "Withdrawn",
		"withdraw copy owned job":              "delete-job Withdrawing",
		"withdraw copy owned job job-deleting": "Withdrawing",
		"withdraw copy owned":                  "delete-copy Withdrawing",
		"withdraw copy owned deleting":         "write-copy Withdrawing",

		"copy admitted no-order":                    "",
		"copy admitted no-order collecting":         "delete-copy",
		"copy other-name no-order collecting":       "",
		"copy admitted started no-order collecting": "announce",
		"copy unmarked owned no-order collecting":   "announce",
		"job no-order collecting":                   "announce",
	} {
		copied := v1alpha1.DeliveredCopy{Cluster: "east", Namespace: "n", Name: "w", Workload: "w", UID: "uid", Evictions: 1}
		s := scene{
			cluster: "east", origin: "hub", key: types.NamespacedName{Namespace: "n", Name: "w"}, now: time.Unix(1, 0),
			order: &v1alpha1.Delivery{Spec: v1alpha1.DeliverySpec{Copy: copied}}, manifest: new(kueue.Workload),
		}
		for word := range strings.FieldsSeq(text) {
			words()[word](&s)
		}
		next := decide(s)
		assert.Equal(t, want, strings.TrimSpace(verbs[next.verb]+" "+string(next.report.Phase)+" "+next.report.Reason), text)
	}
}
