package decision

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/workload"
	"sluice.dev/sluice/scheduler/plugin"
)

// Inquiry is the circumstances of a question to a Fork.
type Inquiry struct {
	Now time.Time
	// MayList reports whether the asker may list the Workloads of a namespace, or with "" of all.
	MayList func(namespace string) bool
	// Classes are those that a remedy may suggest.
	Classes []*kueue.WorkloadPriorityClass
	// Timer starts an estimate or a search for remedies, which gives up once isUp returns true.
	Timer func() (isUp func() bool)
}

// Explain answers for a stored Workload. The fork may know of a later version, or of none yet.
func (f *Fork) Explain(inquiry Inquiry, w *kueue.Workload) v1alpha1.Outlook {
	if e := f.entryOf(w); e == nil || revisionOf(e.object) < revisionOf(w) {
		f.store(w)
	}
	f.begin(inquiry)
	settled := f.fork()
	settled.settle()
	return f.outlook(w, settled)
}

func revisionOf(w *kueue.Workload) int64 {
	revision, _ := strconv.ParseInt(w.ResourceVersion, 10, 64)
	return revision
}

// outlook is that of a Workload in a fork at rest. settled is a fork of that, in which the evicted have stopped.
func (f *Fork) outlook(w *kueue.Workload, settled *Fork) v1alpha1.Outlook {
	e := f.entryOf(w)
	if e != nil {
		w = e.object
	}
	o := v1alpha1.Outlook{LocalQueue: string(w.Spec.QueueName), Priority: ptr.Deref(w.Spec.Priority, 0)}
	switch {
	case workload.Is(w, kueue.WorkloadFinished):
		o.Outcome, o.Message = v1alpha1.OutcomeFinished, "It has finished."
	case w.DeletionTimestamp != nil:
		o.Outcome, o.Message = v1alpha1.OutcomeFinished, "It is being deleted."
	case e == nil:
		f.describeAbsent(&o, w)
	case f.holds(w) && settled.holds(w) && settled.evictionOf(w) == nil:
		describeHolder(&o, e)
	case e.hold != nil:
		// What matters is how it stands once it is back in line, or out of it.
		later := settled.fork()
		o = later.outlook(settled.current(f.released(w)), settled.fork())
		if o.Notes = append(o.Notes, "It is being evicted. This is how it stands once it has stopped."); settled.holds(w) {
			o.Outcome, o.Message = v1alpha1.OutcomeWaiting, "It is being evicted, and gets quota again once it has stopped."
			o.Estimate = f.soon()
		}
	default:
		f.describeWaiting(&o, e, settled)
	}
	return o
}

// current is the fork's version of a Workload, or the given one if it has none.
func (f *Fork) current(w *kueue.Workload) *kueue.Workload {
	if e := f.entryOf(w); e != nil {
		return e.object
	}
	return w
}

func (f *Fork) evictionOf(w *kueue.Workload) *Write {
	if i := slices.IndexFunc(f.decided, func(write *Write) bool { return write.Kind == Preemption && write.Workload.UID == w.UID }); i >= 0 {
		return f.decided[i]
	}
	return nil
}

func (f *Fork) soon() v1alpha1.Estimate {
	return v1alpha1.Estimate{Start: &metav1.Time{Time: f.now}, Message: "As soon as what is stopping has gone."}
}

// describeAbsent is for a Workload that neither has quota nor asks for it.
func (f *Fork) describeAbsent(o *v1alpha1.Outlook, w *kueue.Workload) {
	if local := f.state.localQueues[localQueueOf(w)]; local != nil && local.cluster != nil {
		o.ClusterQueue = string(local.cluster.name)
	}
	verdict := v1alpha1.Verdict{Stage: v1alpha1.StageQueue, Subject: o.ClusterQueue, Result: v1alpha1.ResultLater}
	switch o.Outcome = v1alpha1.OutcomeWaiting; {
	case !ptr.Deref(w.Spec.Active, true):
		o.Outcome, verdict.Result, verdict.Message = v1alpha1.OutcomeNever, v1alpha1.ResultNever, "It is deactivated"
		if evicted := workload.ConditionIf(w, kueue.WorkloadEvicted, metav1.ConditionTrue); evicted != nil && evicted.Reason == workload.DeactivatedDueTo+kueue.WorkloadMaximumExecutionTimeExceeded {
			verdict.Message += ", because it has used up its maximum execution time"
		}
		o.Remedies = f.remedies(w, o)
	case workload.Is(w, kueue.WorkloadWaitingForReplacementPods):
		verdict.Message = "It waits for pods to replace those that have failed"
	default:
		verdict.Message = "Its owner has put it on hold"
	}
	if o.Message, o.Verdicts = verdict.Message+".", []v1alpha1.Verdict{verdict}; o.Outcome == v1alpha1.OutcomeWaiting {
		o.Estimate.Message = "It cannot be known: that is up to its owner."
	}
}

func describeHolder(o *v1alpha1.Outlook, e *entry) {
	o.ClusterQueue, o.Assignments = string(e.hold.cluster.name), assignmentsOf(e.object)
	o.Outcome, o.Message = v1alpha1.OutcomeAdmitted, fmt.Sprintf("It is admitted by ClusterQueue %s.", o.ClusterQueue)
	if !e.hold.admitted {
		o.Outcome = v1alpha1.OutcomeReserved
		o.Message = fmt.Sprintf("It has quota in ClusterQueue %s, and waits for its admission checks.", o.ClusterQueue)
		if checks := workload.ChecksIn(e.object, kueue.CheckStatePending); checks != nil {
			o.Message = fmt.Sprintf("It has quota in ClusterQueue %s, and waits for its admission checks: %s.", o.ClusterQueue, enumerate(checks))
		}
	}
}

func assignmentsOf(w *kueue.Workload) (assignments []v1alpha1.Assignment) {
	for _, set := range w.Status.Admission.PodSetAssignments {
		a := v1alpha1.Assignment{PodSet: string(set.Name), Count: workload.PodsToRun(w, set), Usage: set.ResourceUsage, Flavors: map[corev1.ResourceName]string{}}
		for name, flavor := range set.Flavors {
			a.Flavors[name] = string(flavor)
		}
		assignments = append(assignments, a)
	}
	return assignments
}

func (f *Fork) describeWaiting(o *v1alpha1.Outlook, e *entry, settled *Fork) {
	w, exam := e.object, f.examine(e)
	if q := e.local.cluster; q != nil {
		o.ClusterQueue = string(q.name)
		o.Position, o.Waiting = positionOf(e)
	}
	alone := f.alone(w)
	lasting := alone.examine(alone.entryOf(w)).findings
	if settled.holds(w) {
		exam.markLasting(lasting, true)
		o.Verdicts, o.Assignments = exam.verdicts(), assignmentsOf(settled.current(w))
		if o.Victims = f.victimsOf(e, settled); o.Victims.Total > 0 {
			o.Outcome = v1alpha1.OutcomePreempting
			o.Message = fmt.Sprintf("It gets quota in ClusterQueue %s by evicting %s.", o.ClusterQueue, count(int(o.Victims.Total), "Workload", "Workloads"))
		} else {
			o.Outcome, o.Message = v1alpha1.OutcomeWaiting, "It waits for work that is already stopping."
			o.Holders, o.Estimate = f.list(objectsOf(slices.DeleteFunc(exam.holders(), func(e *entry) bool { return !isLeaving(e) })), nil), f.soon()
		}
		return
	}

	alone.decide()
	isNever := !alone.holds(w) && !exam.isUnsure
	// The search for the flavors of several sets is greedy, and can succeed only after others have taken some.
	if !isNever || len(w.Spec.PodSets) > 1 && e.queue != nil {
		o.Estimate = settled.fork().estimate(w)
	}
	isNever = isNever && o.Estimate.Start == nil
	exam.markLasting(lasting, !isNever)
	if o.Outcome = v1alpha1.OutcomeWaiting; isNever {
		o.Outcome, o.Estimate = v1alpha1.OutcomeNever, v1alpha1.Estimate{}
	} else {
		holders := exam.holders()
		o.Holders = f.list(objectsOf(holders), func(w *kueue.Workload) string { return exam.shield(f.entryOf(w)) })
		o.Preemption = exam.whyNotPreempt(holders)
	}
	o.Verdicts, o.Message = exam.verdicts(), exam.summary(o.Outcome)
	o.Notes = f.notes(e, o.Estimate.Start != nil)
	o.Remedies = f.remedies(w, o)
}

// positionOf counts as State.Line does.
func positionOf(e *entry) (position, of int32) {
	q := e.local.cluster
	if e.local.pending() == 0 {
		return 0, 0
	}
	for local := range q.locals {
		if local.pending() == 0 {
			continue
		}
		for other := range local.waiting {
			if of++; q.compareTurns(other, e) <= 0 {
				position++
			}
		}
	}
	return position, of
}

// victimsOf has those that a Workload has evicted, and those that it goes on to evict.
func (f *Fork) victimsOf(e *entry, settled *Fork) v1alpha1.Workloads {
	victims := objectsOf(slices.SortedFunc(maps.Keys(e.victims), compareEntries))
	for _, write := range settled.decided {
		if write.Kind == Preemption && write.Preemptor.UID == e.object.UID {
			victims = append(victims, write.Workload)
		}
	}
	return f.list(distinct(victims), whyEvicted)
}

// alone returns a fork in which nothing else runs or waits, and which has yet to decide. What passes by itself has
// passed, and the plugins from outside have no say, since nobody can tell what they will answer later.
func (f *Fork) alone(w *kueue.Workload) *Fork {
	alone := f.fork()
	s := alone.state
	for _, e := range s.workloads {
		s.Delete(e.object)
	}
	if s.nodes != nil {
		s.nodes.cluster.VacateAll()
	}
	if alone.tenants != nil {
		alone.tenants.EndAll()
	}
	s.judges = slices.DeleteFunc(s.judges, func(j judge) bool { return outsider(j) != nil })
	fresh := workload.Edit(w)
	fresh.Status = kueue.WorkloadStatus{ReclaimablePods: w.Status.ReclaimablePods}
	s.Put(fresh)
	return alone
}

func (f *Fork) notes(e *entry, hasStart bool) (notes []string) {
	if q := e.local.cluster; hasStart && q != nil && q.object != nil && len(workload.ChecksOf(q.object)) > 0 {
		notes = append(notes, "The estimate takes it that admission checks pass at once.")
	}
	if ready := f.state.settings.WaitForPodsReady; hasStart && ready != nil {
		notes = append(notes, "The estimate takes it that pods become ready at once.")
	}
	for _, j := range f.state.judges {
		if _, keepsAccounts := outsider(j).(plugin.Reserver); keepsAccounts && j.judges(e) {
			notes = append(notes, fmt.Sprintf("Plugin %s keeps accounts of its own, which do not follow the estimate or the remedies.", j.name()))
		}
	}
	return notes
}

// count takes the words that follow 1, and those that follow other numbers.
func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprint(n, " ", many)
}

// enumerate writes "a, b and c".
func enumerate[T ~string](items []T) (text string) {
	for i, item := range items {
		switch {
		case i == 0:
		case i == len(items)-1:
			text += " and "
		default:
			text += ", "
		}
		text += string(item)
	}
	return cmp.Or(text, "none")
}
