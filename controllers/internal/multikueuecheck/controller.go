// Package multikueuecheck keeps a MultiKueue AdmissionCheck active for as long as one of its members is.
package multikueuecheck

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/controllers/internal/reconcile"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/multikueue"
	"sluice.dev/sluice/internal/workload"
)

// Start sets the controller up.
func Start(env reconcile.Env, queue *reconcile.Queue) reconcile.Func {
	env.Cache.Listen(func(changes []client.Change) {
		if slices.ContainsFunc(changes, multikueue.ChangesMembers) {
			for _, check := range client.List[*kueue.AdmissionCheck](env.Cache, "") {
				queue.Add(client.KeyOf(check))
			}
		}
	})
	return func(ctx context.Context, key client.Key) error {
		check := client.Get[*kueue.AdmissionCheck](env.Cache, "", key.Name)
		if check == nil || check.Spec.ControllerName != kueue.MultiKueueControllerName {
			return nil
		}
		active, edited := activity(env.Cache, check), check.DeepCopy()
		active.Type, active.Message, active.ObservedGeneration = kueue.AdmissionCheckActive, workload.Truncate(active.Message), check.Generation
		if !meta.SetStatusCondition(&edited.Status.Conditions, active) {
			return nil
		}
		return env.Client.UpdateStatus(ctx, edited)
	}
}

func activity(cache *client.Cache, check *kueue.AdmissionCheck) metav1.Condition {
	names, err := multikueue.ClustersOf(cache, check)
	if err != nil {
		return metav1.Condition{Status: metav1.ConditionFalse, Reason: "BadConfig", Message: "The parameters are not usable: " + err.Error()}
	}
	var missing, inactive, faults []string
	for _, name := range names {
		switch pushed, pulling := client.Get[*kueue.MultiKueueCluster](cache, "", name), multikueue.Pulls(cache, name); {
		case pushed == nil && pulling == nil:
			missing = append(missing, name)
		case pulling != nil && !meta.IsStatusConditionTrue(pulling.Status.Conditions, v1alpha1.MemberReady),
			pulling == nil && !meta.IsStatusConditionTrue(pushed.Status.Conditions, kueue.MultiKueueClusterActive):
			inactive = append(inactive, name)
		}
	}
	if missing != nil {
		faults = append(faults, fmt.Sprint("Missing clusters: ", missing))
	}
	if inactive != nil {
		faults = append(faults, fmt.Sprint("Inactive clusters: ", inactive))
	}
	switch message := strings.Join(faults, ", "); len(missing) + len(inactive) {
	case len(names):
		return metav1.Condition{Status: metav1.ConditionFalse, Reason: "NoUsableClusters", Message: cmp.Or(message, "There are no member clusters")}
	case 0:
		return metav1.Condition{Status: metav1.ConditionTrue, Reason: "Active", Message: "The admission check is active"}
	default:
		return metav1.Condition{Status: metav1.ConditionTrue, Reason: "SomeActiveClusters", Message: message}
	}
}
