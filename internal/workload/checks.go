package workload

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// FlavorsOf lists a queue's flavors in the order of its spec.
func FlavorsOf(queue *kueue.ClusterQueue) (names []kueue.ResourceFlavorReference) {
	for _, group := range queue.Spec.ResourceGroups {
		for _, flavor := range group.Flavors {
			names = append(names, flavor.Name)
		}
	}
	return names
}

// ChecksOf lists the rules for a queue's admission checks.
func ChecksOf(queue *kueue.ClusterQueue) []kueue.AdmissionCheckStrategyRule {
	return ptr.Deref(queue.Spec.AdmissionChecksStrategy, kueue.AdmissionChecksStrategy{}).AdmissionChecks
}

// RequiredChecks is those on any flavor of the admission. Before there is one, it is those on all flavors.
func RequiredChecks(admission *kueue.Admission, queue *kueue.ClusterQueue) (names []kueue.AdmissionCheckReference) {
	for _, rule := range ChecksOf(queue) {
		covered := sets.New(rule.OnFlavors...)
		applies := len(covered) == 0
		if admission == nil {
			applies = applies || covered.HasAll(FlavorsOf(queue)...)
		} else {
			assigned := assignedFlavors(admission)
			applies = applies || len(assigned) == 0 || covered.HasAny(assigned...)
		}
		if applies {
			names = append(names, rule.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func assignedFlavors(admission *kueue.Admission) (names []kueue.ResourceFlavorReference) {
	for _, set := range admission.PodSetAssignments {
		for _, flavor := range set.Flavors {
			names = append(names, flavor)
		}
	}
	return names
}

// SyncChecks gives a Workload from Edit a state for each check that its queue requires of it, and no
// others. It reports whether that changed anything.
func SyncChecks(w *kueue.Workload, queue *kueue.ClusterQueue, now time.Time) (changed bool) {
	var states []kueue.AdmissionCheckState
	for _, name := range RequiredChecks(w.Status.Admission, queue) {
		if i := slices.IndexFunc(w.Status.AdmissionChecks, func(s kueue.AdmissionCheckState) bool { return s.Name == name }); i >= 0 {
			states = append(states, w.Status.AdmissionChecks[i])
			continue
		}
		states, changed = append(states, kueue.AdmissionCheckState{Name: name, State: kueue.CheckStatePending, LastTransitionTime: metav1.NewTime(now)}), true
	}
	if changed = changed || len(states) != len(w.Status.AdmissionChecks); changed {
		w.Status.AdmissionChecks = states
	}
	return changed
}

// ChecksIn names the Workload's checks that are in a state.
func ChecksIn(w *kueue.Workload, state kueue.CheckState) (names []kueue.AdmissionCheckReference) {
	for _, check := range w.Status.AdmissionChecks {
		if check.State == state {
			names = append(names, check.Name)
		}
	}
	return names
}

func checksAreReady(w *kueue.Workload) bool {
	return !slices.ContainsFunc(w.Status.AdmissionChecks, func(s kueue.AdmissionCheckState) bool { return s.State != kueue.CheckStateReady })
}

// resetChecks has every check answered again after an eviction.
func resetChecks(w *kueue.Workload, now time.Time) {
	w.Status.AdmissionChecks = slices.Clone(w.Status.AdmissionChecks)
	for i, before := range w.Status.AdmissionChecks {
		if before.State == kueue.CheckStatePending {
			continue
		}
		after := kueue.AdmissionCheckState{
			Name: before.Name, State: kueue.CheckStatePending, LastTransitionTime: metav1.NewTime(now),
			Message: "Reset to Pending after eviction. Previously: " + string(before.State), RequeueAfterSeconds: before.RequeueAfterSeconds,
		}
		if before.State == kueue.CheckStateRetry {
			after.RetryCount = new(ptr.Deref(before.RetryCount, 0) + 1)
		}
		w.Status.AdmissionChecks[i] = after
	}
}

// UpdatesFor is what the checks of a Workload that holds quota add to a set's pods.
func UpdatesFor(w *kueue.Workload, set kueue.PodSetReference) (updates []kueue.PodSetUpdate) {
	for _, check := range w.Status.AdmissionChecks {
		for _, update := range check.PodSetUpdates {
			if update.Name == set && w.Status.Admission != nil {
				updates = append(updates, update)
			}
		}
	}
	return updates
}
