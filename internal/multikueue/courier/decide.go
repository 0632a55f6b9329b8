package courier

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/multikueue"
	"sluice.dev/sluice/internal/workload"
)

// markAnnotation holds a v1alpha1.DeliveredCopy, on the copy and on its job.
const markAnnotation = "sluice.dev/copy"

// maxMessageLength keeps what a member says from filling the manager's store.
const maxMessageLength = 1024

// scene is all that a decision depends on: an order, and what the member has of that name. None of it is changed.
type scene struct {
	cluster, origin string
	key             types.NamespacedName
	// order is nil if the manager knows of no such copy. manifest is its Workload, if it has one.
	order    *v1alpha1.Delivery
	manifest *kueue.Workload
	// copy is nil if there is no such Workload. It may be somebody else's.
	copy *kueue.Workload
	// job has the origin's label, and names the copy as its Workload. Its Object is nil if there is none.
	job jobs.Owner
	// collecting is set in a pass that removes leftovers.
	collecting bool
	now        time.Time
}

type verb int

const (
	leave verb = iota
	createCopy
	writeCopy
	writeCopyStatus
	deleteCopy
	createJob
	deleteJob
	// announce tells the manager of a copy that runs without an order.
	announce
)

// step is at most one write, which comes back as a change that leads to the next, and a report.
type step struct {
	verb verb
	copy *kueue.Workload
	// report has no phase if there is nothing to say yet.
	report v1alpha1.DeliveryStatus
}

// needsProof reports whether a cache that is behind could have led to the step, which nothing would then undo.
func (s step) needsProof() bool {
	return s.verb == announce || slices.Contains([]v1alpha1.DeliveryPhase{v1alpha1.DeliveryStopped, v1alpha1.DeliveryFinished, v1alpha1.DeliveryWithdrawn}, s.report.Phase)
}

func reporting(phase v1alpha1.DeliveryPhase, message string) step {
	if len(message) > maxMessageLength {
		message = strings.ToValidUTF8(message[:maxMessageLength], "")
	}
	return step{report: v1alpha1.DeliveryStatus{Phase: phase, Message: message}}
}

func stopped(message string) step { return reporting(v1alpha1.DeliveryStopped, message) }

// decide returns the next step for one copy.
func decide(s scene) step {
	if s.order == nil {
		return s.stray()
	}
	switch said := s.order.Status; {
	case s.order.Spec.Action == v1alpha1.DeliveryWithdraw:
		return s.withdraw()
	case said.Phase == v1alpha1.DeliveryFinished, said.Phase == v1alpha1.DeliveryStopped,
		said.Phase == v1alpha1.DeliveryRefused && s.order.Spec.Action == v1alpha1.DeliveryRun:
		// The manager may have acted on these already.
		return step{}
	case s.order.Spec.Action == v1alpha1.DeliveryReserve:
		return s.reserve()
	}
	return s.run()
}

// mark reports false unless what the member has is this manager's. A member that lost its own data has made
// the copy again from its job, without the label.
func (s scene) mark() (mark v1alpha1.DeliveredCopy, ours bool) {
	var marked metav1.Object
	switch {
	case s.copy != nil && s.copy.Labels[kueue.MultiKueueOriginLabel] == s.origin:
		marked = s.copy
	case s.job.Object != nil && (s.copy == nil || metav1.IsControlledBy(s.copy, s.job.Object)):
		marked = s.job.Object
	default:
		return mark, false
	}
	// Kueue's copies have no mark.
	if json.Unmarshal([]byte(marked.GetAnnotations()[markAnnotation]), &mark) != nil {
		mark = v1alpha1.DeliveredCopy{Cluster: s.cluster, Workload: s.key.Name}
	}
	mark.Namespace, mark.Name = s.key.Namespace, s.key.Name
	return mark, mark.Cluster == s.cluster
}

func (s scene) isStarted() bool {
	return s.job.Object != nil || s.copy != nil && (s.copy.Labels[v1alpha1.StartLabel] == "true" || len(s.copy.OwnerReferences) > 0)
}

// isOrdered reports whether a mark is of the order's work. A manager that was restored may be some runs behind.
func (s scene) isOrdered(mark v1alpha1.DeliveredCopy) bool {
	return mark.UID == s.order.Spec.Copy.UID && mark.Evictions >= s.order.Spec.Copy.Evictions
}

// stray never stops what has started: that no order exists may only mean that the manager has lost its data.
func (s scene) stray() step {
	switch _, ours := s.mark(); {
	case ours && s.isStarted():
		return step{verb: announce}
	case ours && s.collecting:
		return s.remove()
	}
	return step{}
}

func (s scene) found() *v1alpha1.Delivery {
	mark, _ := s.mark()
	return &v1alpha1.Delivery{
		ObjectMeta: metav1.ObjectMeta{Name: multikueue.DeliveryName(s.cluster, s.key.Namespace, s.key.Name)},
		Spec:       v1alpha1.DeliverySpec{Copy: mark, Action: v1alpha1.DeliveryObserve, ActionTime: metav1.NewTime(s.now), Started: true},
	}
}

func (s scene) withdraw() step {
	// An order that was restored from a backup says nothing of a later run.
	if mark, ours := s.mark(); !ours || s.isStarted() && (mark.UID != s.order.Spec.Copy.UID || mark.Evictions > s.order.Spec.Copy.Evictions) {
		return reporting(v1alpha1.DeliveryWithdrawn, "")
	}
	next := s.remove()
	next.report.Phase = v1alpha1.DeliveryWithdrawing
	return next
}

// remove takes the job first, which goes only after its pods. Until then the copy keeps their quota.
func (s scene) remove() step {
	switch {
	case s.job.Object != nil && s.job.Object.GetDeletionTimestamp() == nil:
		return step{verb: deleteJob}
	case s.job.Object != nil:
		return step{}
	case s.copy.DeletionTimestamp == nil:
		return step{verb: deleteCopy, copy: s.copy}
	case slices.Contains(s.copy.Finalizers, kueue.ResourceInUseFinalizerName):
		w := s.copy.DeepCopy()
		w.Finalizers = slices.DeleteFunc(w.Finalizers, func(name string) bool { return name == kueue.ResourceInUseFinalizerName })
		return step{verb: writeCopy, copy: w}
	}
	return step{}
}

func (s scene) reserve() step {
	mark, ours := s.mark()
	switch {
	case s.copy == nil && s.job.Object == nil:
		w := s.manifest.DeepCopy()
		s.sign(w)
		return step{verb: createCopy, copy: w}
	case !ours || s.isStarted() && mark.UID != s.order.Spec.Copy.UID:
		return reporting(v1alpha1.DeliveryRefused, fmt.Sprintf("The member has another Workload named %s", s.key))
	case s.isStarted() && s.isOrdered(mark):
		return s.progress()
	case s.isStarted() || mark != s.order.Spec.Copy || s.copy.DeletionTimestamp != nil || !sameRequest(&s.copy.Spec, &s.manifest.Spec):
		next := s.remove()
		next.report.Phase = v1alpha1.DeliveryPending
		return next
	case workload.Is(s.copy, kueue.WorkloadFinished):
		return s.progress()
	}
	if evicted := workload.ConditionIf(s.copy, kueue.WorkloadEvicted, metav1.ConditionTrue); evicted != nil && s.copy.Status.Admission != nil {
		// It has no owner yet who would give the quota back.
		next := reporting(v1alpha1.DeliveryPending, evicted.Message)
		next.verb, next.copy = writeCopyStatus, s.copy.DeepCopy()
		workload.Release(next.copy, s.now, evicted.Reason, evicted.Message)
		return next
	}
	return s.prioritized(s.standing())
}

// sameRequest leaves out the templates, which a member may default in ways of its own.
func sameRequest(a, b *kueue.WorkloadSpec) bool {
	return a.QueueName == b.QueueName && slices.EqualFunc(a.PodSets, b.PodSets, func(x, y kueue.PodSet) bool { return x.Name == y.Name && x.Count == y.Count })
}

// sign marks an object as the order's.
func (s scene) sign(object metav1.Object) {
	mark, err := json.Marshal(s.order.Spec.Copy)
	if err != nil {
		panic(err) // No value of this type fails to encode.
	}
	object.SetNamespace(s.key.Namespace)
	object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{kueue.MultiKueueOriginLabel: s.origin}))
	object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{markAnnotation: string(mark)}))
}

// standing reports on a copy that has not been started.
func (s scene) standing() step {
	if s.isAdmitted() {
		next := reporting(v1alpha1.DeliveryAdmitted, "")
		next.report.AdmittedAt = &meta.FindStatusCondition(s.copy.Status.Conditions, kueue.WorkloadAdmitted).LastTransitionTime
		return next
	}
	if waits := workload.ConditionIf(s.copy, kueue.WorkloadQuotaReserved, metav1.ConditionFalse); waits != nil {
		return reporting(v1alpha1.DeliveryPending, waits.Message)
	}
	return reporting(v1alpha1.DeliveryPending, "")
}

func (s scene) isAdmitted() bool {
	return s.copy != nil && s.copy.DeletionTimestamp == nil && workload.HoldsQuota(s.copy) &&
		workload.Is(s.copy, kueue.WorkloadAdmitted) && !workload.Is(s.copy, kueue.WorkloadEvicted)
}

// prioritized passes a new priority on, once, so that it does not contend with the member's own classes.
func (s scene) prioritized(next step) step {
	if s.manifest == nil || s.copy == nil || s.manifest.Spec.Priority == nil || s.order.Status.ObservedGeneration == s.order.Generation ||
		equality.Semantic.DeepEqual(s.manifest.Spec.Priority, s.copy.Spec.Priority) {
		return next
	}
	next.verb, next.copy = writeCopy, s.copy.DeepCopy()
	next.copy.Spec.Priority, next.copy.Spec.PriorityClassRef = s.manifest.Spec.Priority, s.manifest.Spec.PriorityClassRef
	return next
}

func (s scene) run() step {
	if mark, ours := s.mark(); !ours || !s.isOrdered(mark) {
		return stopped("The copy no longer exists")
	}
	// What was seen to run, and is gone, is not started a second time.
	if s.isStarted() || !s.isAdmitted() || s.order.Spec.Action != v1alpha1.DeliveryRun || s.order.Status.Phase == v1alpha1.DeliveryRunning {
		return s.progress()
	}
	if s.order.Spec.Job != nil {
		return step{verb: createJob}
	}
	w := s.copy.DeepCopy()
	metav1.SetMetaDataLabel(&w.ObjectMeta, v1alpha1.StartLabel, "true")
	return step{verb: writeCopy, copy: w}
}

// progress reports on a copy that was to run. A job's own word counts before that of its Workload.
func (s scene) progress() step {
	var state jobs.State
	if s.job.Object != nil {
		state = s.job.Adapter.Job([]jobs.Object{s.job.Object}, nil).State()
	}
	var finished, evicted *metav1.Condition
	if s.copy != nil {
		finished, evicted = workload.ConditionIf(s.copy, kueue.WorkloadFinished, metav1.ConditionTrue), workload.ConditionIf(s.copy, kueue.WorkloadEvicted, metav1.ConditionTrue)
	}
	switch {
	case state.Outcome != nil && state.Outcome.Succeeded:
		return ended(kueue.WorkloadFinishedReasonSucceeded, state.Outcome.Message)
	case state.Outcome != nil:
		return ended(kueue.WorkloadFinishedReasonFailed, state.Outcome.Message)
	case finished != nil && finished.Reason == kueue.WorkloadFinishedReasonOutOfSync:
		return stopped("The copy is out of sync with its job: " + finished.Message)
	case s.job.Object == nil && (s.order.Spec.Job != nil || len(s.copy.OwnerReferences) > 0) && s.order.Status.Phase == v1alpha1.DeliveryRunning,
		s.job.Object != nil && s.job.Object.GetDeletionTimestamp() != nil:
		return stopped("The job was deleted")
	case finished != nil && (s.job.Object != nil || s.order.Spec.Job == nil && len(s.copy.OwnerReferences) == 0):
		return ended(finished.Reason, finished.Message)
	case evicted != nil:
		return stopped("The copy was evicted: " + evicted.Message)
	case !s.isStarted() || !state.Started && !s.isAdmitted() || s.job.Object == nil && len(s.copy.OwnerReferences) > 0:
		return stopped("The copy is no longer admitted, or has lost its job")
	}
	next := reporting(v1alpha1.DeliveryRunning, "")
	next.report.PodsReady = s.copy != nil && workload.Is(s.copy, kueue.WorkloadPodsReady)
	if mark, _ := s.mark(); mark.Evictions > s.order.Spec.Copy.Evictions && s.copy != nil {
		// The manager was restored, and takes this run for the order's. So the order's withdrawal must end it.
		next.verb, next.copy = writeCopy, s.copy.DeepCopy()
		s.sign(next.copy)
		return next
	}
	return s.prioritized(next)
}

func ended(reason, message string) step {
	next := reporting(v1alpha1.DeliveryFinished, message)
	next.report.Reason = reason
	return next
}
