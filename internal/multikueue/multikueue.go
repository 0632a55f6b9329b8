// Package multikueue is what the parts that send work to member clusters share: which Workloads are sent, to which
// clusters, and how those are reached.
package multikueue

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/workload"
)

const configKind = "MultiKueueConfig"

// Check is an AdmissionCheck that sends its Workloads to member clusters.
type Check struct {
	Name kueue.AdmissionCheckReference
	// Clusters are in the order of their names. They are empty if the check's parameters are wrong.
	Clusters []string
	// NeedsPolicy is set for a check without parameters. It stands for all members, which may be too many to try.
	NeedsPolicy bool
}

// CheckOf returns the Workload's MultiKueue check, if it has one.
func CheckOf(cache *client.Cache, w *kueue.Workload) (Check, bool) {
	check := AdmissionCheckOf(cache, w)
	if check == nil {
		return Check{}, false
	}
	clusters, _ := ClustersOf(cache, check) // The check's own condition has the error.
	return Check{Name: kueue.AdmissionCheckReference(check.Name), Clusters: clusters, NeedsPolicy: check.Spec.Parameters == nil}, true
}

// AdmissionCheckOf is the cheap part of CheckOf. It returns nil for a Workload that is not sent anywhere.
func AdmissionCheckOf(cache *client.Cache, w *kueue.Workload) *kueue.AdmissionCheck {
	for _, state := range w.Status.AdmissionChecks {
		if check := find(cache, state.Name); check != nil {
			return check
		}
	}
	return nil
}

// find returns nil unless the check exists and is MultiKueue's.
func find(cache *client.Cache, name kueue.AdmissionCheckReference) *kueue.AdmissionCheck {
	if check := client.Get[*kueue.AdmissionCheck](cache, "", string(name)); check != nil && check.Spec.ControllerName == kueue.MultiKueueControllerName {
		return check
	}
	return nil
}

// Sends reports whether the work of a LocalQueue runs on member clusters.
func Sends(cache *client.Cache, namespace, localQueue string) bool {
	local := client.Get[*kueue.LocalQueue](cache, namespace, localQueue)
	if local == nil {
		return false
	}
	queue := client.Get[*kueue.ClusterQueue](cache, "", string(local.Spec.ClusterQueue))
	return queue != nil && slices.ContainsFunc(workload.ChecksOf(queue), func(rule kueue.AdmissionCheckStrategyRule) bool { return find(cache, rule.Name) != nil })
}

// ClustersOf names the members of a check, in order. The error says what is wrong with its parameters.
func ClustersOf(cache *client.Cache, check *kueue.AdmissionCheck) (names []string, _ error) {
	switch given := check.Spec.Parameters; {
	case given == nil:
		for _, cluster := range client.List[*kueue.MultiKueueCluster](cache, "") {
			names = append(names, cluster.Name)
		}
		for _, cluster := range client.List[*v1alpha1.MemberCluster](cache, "") {
			names = append(names, cluster.Name)
		}
	case given.APIGroup != kueue.GroupVersion.Group || given.Kind != configKind:
		return nil, errors.New("they must name a " + configKind + " of the group " + kueue.GroupVersion.Group)
	default:
		config := client.Get[*kueue.MultiKueueConfig](cache, "", given.Name)
		if config == nil {
			return nil, fmt.Errorf("the %s %q does not exist", configKind, given.Name)
		}
		names = slices.Clone(config.Spec.Clusters)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// Count is how many pods of the Workload's set with that index are delivered. Only a partial admission makes them
// fewer than the spec's: a copy starts from the beginning, and so needs those that an earlier run gave back.
func Count(w *kueue.Workload, index int) int32 {
	set := &w.Spec.PodSets[index]
	if set.MinCount != nil && w.Status.Admission != nil {
		for _, assignment := range w.Status.Admission.PodSetAssignments {
			if assignment.Name == set.Name {
				return ptr.Deref(assignment.Count, set.Count)
			}
		}
	}
	return set.Count
}

// Pulls returns the MemberCluster of that name if its agent fetches its work, or else nil.
func Pulls(cache *client.Cache, name string) *v1alpha1.MemberCluster {
	if member := client.Get[*v1alpha1.MemberCluster](cache, "", name); member != nil && member.Spec.SyncMode == v1alpha1.SyncPull {
		return member
	}
	return nil
}

// ChangesMembers reports whether a change can alter which members a check has, or which of them are ready.
// A heartbeat does not.
func ChangesMembers(change client.Change) bool {
	switch now := change.Latest().(type) {
	case *kueue.AdmissionCheck, *kueue.MultiKueueConfig, *kueue.MultiKueueCluster:
		return true
	case *v1alpha1.MemberCluster:
		old, _ := change.Old.(*v1alpha1.MemberCluster)
		return old == nil || change.New == nil ||
			meta.IsStatusConditionTrue(old.Status.Conditions, v1alpha1.MemberReady) != meta.IsStatusConditionTrue(now.Status.Conditions, v1alpha1.MemberReady)
	}
	return false
}
