package provisioningcheck

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/provisioning"
	"sluice.dev/sluice/internal/workload"
)

// facts is all that a decision about one Workload depends on.
type facts struct {
	// w is nil if the Workload is gone.
	w   *kueue.Workload
	now time.Time
	// configs has all checks of this controller, with nil for one that has no config.
	configs      map[kueue.AdmissionCheckReference]*kueue.ProvisioningRequestConfig
	flavor       func(name string) *kueue.ResourceFlavor
	runtimeClass func(name string) *nodev1.RuntimeClass
	limitRanges  []*corev1.LimitRange
	// requests and templates are those that were made for a Workload of this name.
	requests  []*provisioning.Request
	templates []*corev1.PodTemplate
}

// plan is carried out in the order of its fields, one at a time.
type plan struct {
	// states is nil if no check changes.
	states   []kueue.AdmissionCheckState
	obsolete []client.Object
	orders   []order
}

func decide(f facts) (p plan) {
	if f.w == nil || !workload.HoldsQuota(f.w) || workload.Is(f.w, kueue.WorkloadEvicted) {
		return plan{obsolete: f.madeBesides(nil)}
	}
	admitted := workload.Is(f.w, kueue.WorkloadAdmitted)
	states := slices.Clone(f.w.Status.AdmissionChecks)
	for i, before := range states {
		config, isOurs := f.configs[before.Name]
		switch {
		case !isOurs:
		case admitted:
			states[i] = f.afterAdmission(before, config)
		default:
			var wanted *order
			if states[i], wanted = f.beforeAdmission(before, config); wanted != nil {
				p.orders = append(p.orders, *wanted)
			}
		}
		if states[i].State != before.State {
			states[i].LastTransitionTime = metav1.NewTime(f.now)
		}
	}
	if !equality.Semantic.DeepEqual(states, f.w.Status.AdmissionChecks) {
		p.states = states
	}
	// Running work keeps its requests whatever becomes of the checks: an autoscaler may take their nodes with them.
	if !admitted {
		p.obsolete = f.madeBesides(p.orders)
	}
	return p
}

// beforeAdmission returns the check's new state, and what it needs on the host.
func (f facts) beforeAdmission(state kueue.AdmissionCheckState, config *kueue.ProvisioningRequestConfig) (kueue.AdmissionCheckState, *order) {
	// The eviction that follows will reset it.
	if state.State == kueue.CheckStateRetry || state.State == kueue.CheckStateRejected {
		return state, nil
	}
	if config == nil {
		return moved(state, kueue.CheckStatePending, "the check is not active"), nil
	}
	o, err := f.orderFor(state, config)
	switch {
	case err != nil:
		return moved(state, kueue.CheckStatePending, "Cannot ask for nodes: "+err.Error()), nil
	case o == nil:
		return moved(state, kueue.CheckStateReady, "the provisioning request is not needed"), nil
	}
	i := slices.IndexFunc(f.requests, func(r *provisioning.Request) bool { return isCopy(r, o.request) })
	if i < 0 {
		if state.State == kueue.CheckStateReady {
			state = moved(state, kueue.CheckStatePending, "")
		}
		return state, o
	}
	switch r := f.requests[i]; {
	case r.Is(provisioning.Failed):
		state = failed(state, config, "Retrying after failure: ", r.Message(provisioning.Failed))
	case r.Is(provisioning.CapacityRevoked):
		state = moved(state, kueue.CheckStateRejected, r.Message(provisioning.CapacityRevoked))
	case r.Is(provisioning.BookingExpired):
		state = failed(state, config, "Retrying after booking expired: ", r.Message(provisioning.BookingExpired))
	case r.Is(provisioning.Provisioned):
		state = moved(state, kueue.CheckStateReady, r.Message(provisioning.Provisioned))
		state.PodSetUpdates = podSetUpdates(o.podSets, r, config)
	default:
		silence := fmt.Sprintf("No autoscaler has answered the ProvisioningRequest %s yet", r.Name)
		if r.Is(provisioning.Accepted) {
			silence = fmt.Sprintf("An autoscaler has accepted the ProvisioningRequest %s", r.Name)
		}
		state = moved(state, kueue.CheckStatePending, cmp.Or(r.Message(provisioning.Provisioned), silence))
	}
	return state, o
}

// afterAdmission stops work only for what an autoscaler has recorded. A booking that has run out is no matter by then.
func (f facts) afterAdmission(state kueue.AdmissionCheckState, config *kueue.ProvisioningRequestConfig) kueue.AdmissionCheckState {
	for _, r := range f.requests {
		switch {
		case checkOf(r) != state.Name || state.State != kueue.CheckStateReady || !consumes(state, r):
		case r.Is(provisioning.Failed) && config != nil:
			return failed(state, config, "Retrying after failure: ", r.Message(provisioning.Failed))
		case r.Is(provisioning.CapacityRevoked) && workload.IsActive(f.w):
			return moved(state, kueue.CheckStateRejected, r.Message(provisioning.CapacityRevoked))
		}
	}
	return state
}

// consumes is true too for a state that was recovered from running work, and names no request.
func consumes(state kueue.AdmissionCheckState, r *provisioning.Request) bool {
	return len(state.PodSetUpdates) == 0 || state.PodSetUpdates[0].Annotations[provisioning.ConsumeAnnotation] == r.Name
}

func moved(state kueue.AdmissionCheckState, to kueue.CheckState, message string) kueue.AdmissionCheckState {
	state.State, state.Message, state.PodSetUpdates = to, workload.Truncate(message), nil
	return state
}

func failed(state kueue.AdmissionCheckState, config *kueue.ProvisioningRequestConfig, retrying, why string) kueue.AdmissionCheckState {
	strategy, earlier := config.Spec.RetryStrategy, ptr.Deref(state.RetryCount, 0)
	if earlier >= *strategy.BackoffLimitCount {
		return moved(state, kueue.CheckStateRejected, why)
	}
	state.RequeueAfterSeconds = new(workload.BackoffSeconds(*strategy.BackoffBaseSeconds, *strategy.BackoffMaxSeconds, earlier))
	return moved(state, kueue.CheckStateRetry, retrying+why)
}

// podSetUpdates ties the pods to their request, and to the nodes that its details name.
func podSetUpdates(names []kueue.PodSetReference, r *provisioning.Request, config *kueue.ProvisioningRequestConfig) (updates []kueue.PodSetUpdate) {
	selector := map[string]string{}
	for _, rule := range ptr.Deref(config.Spec.PodSetUpdates, kueue.ProvisioningRequestPodSetUpdates{}).NodeSelector {
		if value, found := r.Status.ClassDetails[rule.ValueFromProvisioningClassDetail]; found {
			selector[rule.Key] = value
		}
	}
	annotations := map[string]string{provisioning.ConsumeAnnotation: r.Name, provisioning.ClassAnnotation: r.Spec.ClassName}
	for _, name := range names {
		updates = append(updates, kueue.PodSetUpdate{Name: name, Annotations: annotations, NodeSelector: selector})
	}
	return updates
}

// madeBesides returns the requests and templates that no order has.
func (f facts) madeBesides(orders []order) (others []client.Object) {
	for _, r := range f.requests {
		if !slices.ContainsFunc(orders, func(o order) bool { return isCopy(r, o.request) }) {
			others = append(others, r)
		}
	}
	for _, t := range f.templates {
		isWanted := func(wanted *corev1.PodTemplate) bool { return isCopy(t, wanted) }
		if !slices.ContainsFunc(orders, func(o order) bool { return slices.ContainsFunc(o.templates, isWanted) }) {
			others = append(others, t)
		}
	}
	return others
}
