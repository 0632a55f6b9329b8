package jobs

import (
	"cmp"
	"slices"
	"time"

	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/internal/events"
	"sluice.dev/sluice/internal/workload"
)

// mode says whom to believe when a job and its Workload disagree.
type mode int

const (
	// leading believes the Workload.
	leading mode = iota
	// recovering believes the job, and writes to Workloads only.
	recovering
	// doubting comes before recovering if the store is behind the host. It takes back what has not started.
	doubting
)

// catalog is the cluster-wide objects that a decision may look up. A name that does not exist gives nil.
type catalog interface {
	flavor(name string) *kueue.ResourceFlavor
	workloadPriorityClass(name string) *kueue.WorkloadPriorityClass
	priorityClasses() []*schedulingv1.PriorityClass
}

// facts is all that a decision depends on. None of it is changed.
type facts struct {
	adapter Queuer
	// objects is the job, oldest first. It is empty if the job is gone.
	objects []Object
	// workloads is those that name the job as an owner, whatever the UID.
	workloads []*kueue.Workload
	// namesake has the name that the job's Workload would have, and is not among workloads.
	namesake *kueue.Workload
	// ancestor is the managed object that the job is a child of.
	ancestor metav1.Object
	// parent is nil unless the job is a group of a Parent's that has no Pods yet, or no Workload.
	parent *parentFacts
	// selected means that the job's namespace is managed.
	selected bool
	// podsLeft is only ever set by a live read.
	podsLeft bool

	mode     mode
	catalog  catalog
	settings *config.Settings
	now      time.Time
}

type verb int

const (
	leave verb = iota
	createWorkload
	writeWorkload
	writeStatus
	deleteWorkload
	editJob
)

// proof is what must be read afresh, and lead to the same plan, before a plan is carried out.
// Caches are good enough for a write that their being behind would make fail.
type proof int

const (
	cached proof = iota
	liveJob
	liveJobAndPods
)

// plan is one step. Its writes are all compare-and-swaps, and come back as changes that lead to the next.
type plan struct {
	verb     verb
	workload *kueue.Workload
	edits    []Edit
	proof    proof
	// adopts marks the steps that bring a Workload in line with a running job.
	adopts bool
	// event, if it has a reason, is recorded for the job once the writes are stored.
	event events.Event
	// obstacle is why the job cannot go on, for its user.
	obstacle error
	recheck  time.Duration
	// unsettled means that the caches called for a write, and a live read did not.
	unsettled bool
}

func (p plan) after(proof proof) plan {
	p.proof = proof
	return p
}

func editing(edits []Edit) plan {
	if len(edits) == 0 {
		return plan{}
	}
	return plan{verb: editJob, edits: edits}
}

func newStatus(w *kueue.Workload) plan { return plan{verb: writeStatus, workload: w} }

// situation is the facts about a job that exists, sorted out.
type situation struct {
	facts
	State
	job Job
	// w is the job's own Workload, or nil.
	w            *kueue.Workload
	workloadName string
	// record is the latest that the job's objects have, or nil.
	record *Record
}

// rule reports false to leave the job to the next one.
type rule func(situation) (plan, bool)

// decide returns the next step for a job.
func decide(f facts) plan {
	s := situationOf(f)
	for _, w := range f.workloads {
		if w == s.w || f.mode == doubting {
			continue
		}
		if len(f.objects) == 0 && f.parent.keeps(w) {
			return awaitPods(w, f)
		}
		if p := discard(w); p.verb != leave {
			return p
		}
	}
	if len(f.objects) == 0 {
		return plan{}
	}
	p := s.first(rulesOf(f.mode))
	if p.verb == leave && p.obstacle == nil && f.mode == leading {
		p.obstacle = s.Obstacle
	}
	if p.recheck == 0 && s.ChangesAt.After(f.now) {
		p.recheck = s.ChangesAt.Sub(f.now)
	}
	return p
}

func (s situation) first(rules []rule) plan {
	for _, rule := range rules {
		if p, applies := rule(s); applies {
			return p
		}
	}
	return plan{}
}

func rulesOf(m mode) []rule {
	switch m {
	case doubting:
		return []rule{doubt}
	case recovering:
		return []rule{letGo, finish, correct, retire, create, follow, prioritize}
	}
	return []rule{letGo, finish, retire, tidy, mark, readopt, stop, create, follow, start, gather, report, prioritize, expire}
}

func situationOf(f facts) situation {
	s := situation{facts: f}
	if len(f.objects) == 0 {
		return s
	}
	s.describe()
	s.workloadName = cmp.Or(s.prebuilt(), s.Group, workloadName(f.adapter.Kind().GroupKind(), s.Lead))
	for _, w := range f.workloads {
		owners := ownerUIDs(w)
		owned := ParentOf(w) != nil || slices.ContainsFunc(f.objects, func(o Object) bool { return owners.Has(o.GetUID()) })
		// A migrated Workload can have another name.
		if owned && (w.Name == s.workloadName || s.w == nil && s.prebuilt() == "") {
			s.w = w
		}
	}
	if s.w != nil {
		s.describe()
		// It was queued itself, if only by Kueue and so without a stamp. No owner gets it out of line.
		s.ancestor = nil
	}
	for _, object := range f.objects {
		if record := RecordOn(object); record != nil && (s.record == nil || record.AdmittedAt.After(s.record.AdmittedAt.Time)) {
			s.record = record
		}
	}
	return s
}

func (s *situation) describe() {
	s.job = s.adapter.Job(s.objects, s.w)
	if s.State = s.job.State(); s.Lead == nil {
		s.Lead = s.objects[0]
	}
}

func ownerUIDs(w *kueue.Workload) sets.Set[types.UID] {
	uids := sets.New[types.UID]()
	for _, owner := range w.OwnerReferences {
		uids.Insert(owner.UID)
	}
	return uids
}

// prebuilt is empty for a Parent's group, although Kueue has given its Pods the label.
func (s situation) prebuilt() string {
	if s.parent != nil || s.w != nil && ParentOf(s.w) != nil {
		return ""
	}
	return s.Lead.GetLabels()[PrebuiltLabel]
}

// isManaged lets a job that was queued run its course, should its namespace no longer be selected.
func (s situation) isManaged() bool {
	return s.ancestor == nil && asksForQueue(s.adapter.Kind(), s.Lead, s.settings) && (s.selected || s.w != nil) && !s.wasNeverHeld()
}

// wasNeverHeld reports whether a job that runs has its kind's marker from a template, and not from the webhooks.
// A DaemonSet's Pods never pass those, nor do any that are made while Sluice is not installed.
func (s situation) wasNeverHeld() bool {
	return s.adapter.Kind().Marker != "" && s.Started && s.w == nil && s.record == nil && !slices.ContainsFunc(s.objects, s.adapter.Held)
}

func (s situation) set(w *kueue.Workload, condition string, status metav1.ConditionStatus, reason, message string) {
	workload.SetCondition(w, s.now, metav1.Condition{Type: condition, Status: status, Reason: reason, Message: message})
}

// discard deletes a Workload whose job is gone. Only a live read can tell that from a job that is yet to be seen.
func discard(w *kueue.Workload) plan {
	if w.DeletionTimestamp == nil {
		return plan{verb: deleteWorkload, workload: w, proof: liveJob}
	}
	return withoutFinalizer(w).after(liveJob)
}

func withoutFinalizer(w *kueue.Workload) plan {
	if !slices.Contains(w.Finalizers, kueue.ResourceInUseFinalizerName) {
		return plan{}
	}
	return plan{verb: writeWorkload, workload: workload.WithoutFinalizer(w, kueue.ResourceInUseFinalizerName)}
}

func finished(w *kueue.Workload, now time.Time, reason, message string) plan {
	w = workload.Edit(w)
	workload.SetCondition(w, now, metav1.Condition{Type: kueue.WorkloadFinished, Status: metav1.ConditionTrue, Reason: reason, Message: message})
	return newStatus(w)
}
