package plan

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"sluice.dev/sluice/internal/provisioning"
)

const (
	// noRetryParameter, if "true", has a check for capacity fail where it would wait.
	noRetryParameter = "noRetry"

	capacityIsFound, capacityIsNotFound = "CapacityIsFound", "CapacityIsNotFound"
	// capacityIsComing is not one of upstream's reasons, which calls a request provisioned before its nodes are there.
	capacityIsComing, capacityIsProvisioned = "WaitingForNodes", "CapacityIsProvisioned"
)

// request is a ProvisioningRequest that is Sluice's to answer, and has not come to its end.
type request struct {
	// Request is a copy, whose status the plan edits.
	*provisioning.Request
	stored  *provisioning.Request
	batches []batch
	// missingTemplate names one that the request refers to in vain.
	missingTemplate string
	decision        Decision
}

func (r *request) String() string { return "the ProvisioningRequest " + r.Namespace + "/" + r.Name }

// readRequests returns them from old to new.
func (p *planner) readRequests() (requests []*request) {
	templates := make(map[types.NamespacedName]*corev1.PodTemplate, len(p.state.Templates))
	for _, t := range p.state.Templates {
		templates[types.NamespacedName{Namespace: t.Namespace, Name: t.Name}] = t
	}
	for _, stored := range slices.SortedFunc(slices.Values(p.state.Requests), compareAges) {
		isOurs := stored.Spec.ClassName == provisioning.AtomicClass || stored.Spec.ClassName == provisioning.CheckCapacityClass
		if !isOurs || stored.DeletionTimestamp != nil || slices.ContainsFunc([]string{provisioning.Failed, provisioning.BookingExpired, provisioning.CapacityRevoked}, stored.Is) {
			continue
		}
		r := &request{Request: stored.DeepCopy(), stored: stored}
		for _, set := range r.Spec.PodSets {
			if t := templates[types.NamespacedName{Namespace: r.Namespace, Name: set.Template.Name}]; t != nil {
				r.batches = append(r.batches, batch{p.kindOfTemplate(r.Namespace, &t.Template), set.Count})
			} else {
				r.missingTemplate = set.Template.Name
			}
		}
		requests = append(requests, r)
	}
	return requests
}

// bookRequests keeps the room of those that are provisioned, and returns the ones whose booking goes on.
//
// kube-scheduler knows of no booking, and can give the room to other pods, or spread them over it. The stranded Pods
// are those of an atomic request that it has then found no node for. They are owed another.
func (p *planner) bookRequests(requests []*request) (booked sets.Set[types.NamespacedName], stranded []*Pod) {
	booked = sets.New[types.NamespacedName]()
	consumers, refused := map[types.NamespacedName][]*Pod{}, map[types.NamespacedName][]*Pod{}
	for _, pod := range p.state.Pods {
		switch key := (types.NamespacedName{Namespace: pod.Namespace, Name: pod.request}); {
		// One that is being deleted may be left from an earlier admission, whose request had the same name.
		case pod.request == "", pod.isTerminating():
		case pod.bound != nil:
			consumers[key] = append(consumers[key], pod)
		case pod.IsUnschedulable:
			refused[key] = append(refused[key], pod)
		}
	}
	for _, r := range requests {
		if !r.Is(provisioning.Provisioned) {
			continue
		}
		key, since := types.NamespacedName{Namespace: r.Namespace, Name: r.Name}, meta.FindStatusCondition(r.Status.Conditions, provisioning.Provisioned).LastTransitionTime
		switch unbound := without(r.batches, consumers[key]); {
		case len(unbound) == 0 && r.missingTemplate == "":
			p.answer(r, provisioning.BookingExpired, metav1.ConditionTrue, "CapacityBookingConsumed", "All of its pods have their nodes")
		case p.hasReached(since.Add(bookingTime)):
			p.answer(r, provisioning.BookingExpired, metav1.ConditionTrue, "CapacityReservationTimeExpired", fmt.Sprintf("Its room was kept for %s", bookingTime))
		default:
			if r.Spec.ClassName == provisioning.AtomicClass {
				unbound, stranded = without(unbound, refused[key]), append(stranded, refused[key]...)
			}
			mark := p.mark()
			p.placeAll(unbound, p.open)
			p.book(mark, r.String())
			booked.Insert(key)
		}
	}
	return booked, stranded
}

func (p *planner) serveRequests(requests []*request) {
	waiting, unanswered := map[*group][]types.UID{}, sets.New[types.UID]()
	for _, r := range requests {
		if !r.Is(provisioning.Provisioned) {
			unanswered.Insert(r.UID)
			p.answer(r, provisioning.Accepted, metav1.ConditionTrue, "Accepted", "Sluice answers this request")
			for _, g := range p.serve(r) {
				waiting[g] = append(waiting[g], r.UID)
			}
		}
		if !equality.Semantic.DeepEqual(r.Status, r.stored.Status) {
			p.plan.Answers = append(p.plan.Answers, Answer{r.Request, r.decision})
		}
	}
	for _, g := range p.groups {
		if len(waiting[g]) > 0 {
			p.expect(g)
		}
		if g.Status.ScaleUp != nil {
			g.Status.ScaleUp.Requests = waiting[g]
		}
		if g.Status.Backoff != nil {
			g.Status.Backoff.Requests = slices.DeleteFunc(g.Status.Backoff.Requests, func(uid types.UID) bool { return !unanswered.Has(uid) })
		}
	}
}

// serve gives room to all of a request's pods, or to none. It returns the groups whose nodes the request waits for.
func (p *planner) serve(r *request) (awaited []*group) {
	if r.missingTemplate != "" {
		p.refuse(r, fmt.Sprintf("The PodTemplate %s does not exist", r.missingTemplate))
		return nil
	}
	mark, before, undo := p.mark(), p.addedSoFar(), p.undoer()
	left := p.placeAll(packingOrder(r.batches), p.open)
	if len(left) == 0 {
		p.book(mark, r.String())
		reason := capacityIsFound
		if last := meta.FindStatusCondition(r.Status.Conditions, provisioning.Provisioned); last != nil && last.Reason == capacityIsComing {
			reason = capacityIsProvisioned
		}
		p.answer(r, provisioning.Provisioned, metav1.ConditionTrue, reason, "All of its pods fit on nodes that are ready")
		return nil
	}
	if r.Spec.ClassName == provisioning.CheckCapacityClass {
		undo()
		const message = "The nodes that are ready have no room for all of its pods"
		if p.refuse(r, message); r.Spec.Parameters[noRetryParameter] == "true" {
			p.answer(r, provisioning.Failed, metav1.ConditionTrue, capacityIsNotFound, message)
		}
		return nil
	}

	hasAwaited := func(g *group) bool {
		return g.Status.ScaleUp != nil && slices.Contains(g.Status.ScaleUp.Requests, r.UID)
	}
	hasFailed := func(g *group) bool {
		return g.Status.Backoff != nil && slices.Contains(g.Status.Backoff.Requests, r.UID)
	}
	left = p.placeAll(left, p.comingNodes(hasAwaited))
	if len(left) > 0 && !p.isOlder(r.CreationTimestamp.Time, p.NewPodScaleUpDelay) {
		undo()
		p.refuse(r, fmt.Sprintf("No node is added for it until it is %s old", p.NewPodScaleUpDelay))
		return nil
	}
	if left = p.grow(left, slices.DeleteFunc(slices.Clone(p.groups), hasFailed), true); len(left) > 0 {
		undo()
		if i := slices.IndexFunc(p.groups, hasFailed); i >= 0 {
			message := fmt.Sprintf("The group %s could not grow, and no other can: %s", p.groups[i].Name, p.groups[i].Status.Backoff.Message)
			p.answer(r, provisioning.Provisioned, metav1.ConditionFalse, capacityIsNotFound, message)
			p.answer(r, provisioning.Failed, metav1.ConditionTrue, "ScaleUpFailed", message)
		} else {
			p.refuse(r, "No node group can grow for all of its pods: "+p.whyNot(left[0].kind))
		}
		return nil
	}
	p.book(mark, r.String())
	for i, g := range p.groups {
		if g.added > before[i] {
			g.addedFor = append(g.addedFor, r.String())
		}
	}
	return p.await(r, p.shares[mark:])
}

func (p *planner) await(r *request, shares []share) (awaited []*group) {
	nodes, counts := sets.New[*node](), map[*group]int32{}
	for _, s := range shares {
		if s.node.stage == imagined && !nodes.Has(s.node) {
			nodes.Insert(s.node)
			counts[s.node.group]++
		}
	}
	var parts []string
	for _, g := range p.groups {
		if counts[g] > 0 {
			awaited, parts = append(awaited, g), append(parts, nodesText(counts[g])+" of group "+g.Name)
		}
	}
	p.answer(r, provisioning.Provisioned, metav1.ConditionFalse, capacityIsComing, "Waiting for "+strings.Join(parts, " and "))
	return awaited
}

// refuse leaves a request for the next plan, unless it has waited too long.
func (p *planner) refuse(r *request, message string) {
	p.answer(r, provisioning.Provisioned, metav1.ConditionFalse, capacityIsNotFound, message)
	if p.hasReached(r.CreationTimestamp.Add(requestLifetime)) {
		p.answer(r, provisioning.Failed, metav1.ConditionTrue, "Expired", "It has found no room in 7 days. "+message)
	}
}

func (p *planner) answer(r *request, conditionType string, status metav1.ConditionStatus, reason, message string) {
	if before := meta.FindStatusCondition(r.Status.Conditions, conditionType); before == nil || before.Reason != reason {
		r.decision = Decision{Reason: reason, Message: message, IsFailure: conditionType == provisioning.Failed}
	}
	meta.SetStatusCondition(&r.Status.Conditions, metav1.Condition{
		Type: conditionType, Status: status, Reason: reason, Message: message, ObservedGeneration: r.Generation, LastTransitionTime: metav1.NewTime(p.now),
	})
}
