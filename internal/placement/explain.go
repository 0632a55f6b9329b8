package placement

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/multikueue"
)

// Explain adds the word of its Placement to the outlook of a Workload that has quota.
func Explain(cache *client.Cache, w *kueue.Workload, o *v1alpha1.Outlook) {
	if o.Outcome != v1alpha1.OutcomeReserved && o.Outcome != v1alpha1.OutcomeAdmitted || multikueue.AdmissionCheckOf(cache, w) == nil {
		return
	}
	verdict := v1alpha1.Verdict{Stage: v1alpha1.StagePlacement, Result: v1alpha1.ResultLater}
	switch p, policy := Of(cache, w), PolicyFor(cache, w); {
	case p != nil && Complete(p):
		verdict.Subject, verdict.Result, verdict.Message = p.Spec.Policy, v1alpha1.ResultPasses, Describe(p.Spec)
	case p != nil && meta.IsStatusConditionPresentAndEqual(p.Status.Conditions, v1alpha1.PlacementScheduled, metav1.ConditionFalse):
		scheduled := meta.FindStatusCondition(p.Status.Conditions, v1alpha1.PlacementScheduled)
		if verdict.Subject, verdict.Message = p.Spec.Policy, scheduled.Message; scheduled.Reason == v1alpha1.ReasonUnsupported {
			verdict.Result = v1alpha1.ResultNever
		}
	case policy != nil && o.Outcome == v1alpha1.OutcomeReserved:
		verdict.Subject, verdict.Message = policy.Name, fmt.Sprintf("The scheduler %s has not placed it yet.", policy.Spec.SchedulerName)
	default:
		return
	}
	o.Verdicts = append(o.Verdicts, verdict)
}
