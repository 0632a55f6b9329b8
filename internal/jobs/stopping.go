package jobs

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/events"
	"sluice.dev/sluice/internal/workload"
)

// podsInterval is how often to look whether pods are gone, which the job may never show.
const podsInterval = time.Second

// stop ends a run: the job is stopped, its pods go, its record goes, and only then its quota. So a job
// without a record takes up no room, whatever Sluice has forgotten.
func stop(s situation) (plan, bool) {
	why, proof, must := s.mustStop()
	if !must {
		return plan{}, false
	}
	if p := s.stopping(why); p.verb != leave {
		return p.after(proof), true
	}
	switch {
	case s.Active || s.podsLeft:
		return plan{recheck: podsInterval}, true
	case s.record != nil:
		return s.forget().after(liveJobAndPods), true
	case s.w == nil:
		return plan{}, true
	case s.w.DeletionTimestamp != nil:
		return withoutFinalizer(s.w).after(liveJobAndPods), true
	}
	return s.release().after(liveJobAndPods), s.w.Status.Admission != nil
}

// mustStop asks for proof if the cause is a disagreement, which one cache being behind another would explain.
func (s situation) mustStop() (_ Cause, _ proof, must bool) {
	if s.w == nil {
		return Cause{"NoMatchingWorkload", "It runs without having been admitted"}, liveJob, s.Started
	}
	if s.w.DeletionTimestamp != nil {
		return Cause{WorkloadDeleted, "Workload is deleted"}, cached, true
	}
	if evicted := workload.ConditionIf(s.w, kueue.WorkloadEvicted, metav1.ConditionTrue); evicted != nil && s.w.Status.Admission != nil {
		return Cause{"WorkloadEvictedDueTo" + evicted.Reason, evicted.Message}, cached, true
	}
	if s.Outgrown && s.record != nil {
		return Cause{"NoMatchingWorkload", "It has more pods than were admitted, and queues again"}, liveJob, true
	}
	return Cause{"NotAdmitted", "Not admitted by cluster queue"}, liveJob, s.Started && !isAdmitted(s.w) || s.record != nil && !s.record.isFor(s.w)
}

func (s situation) stopping(why Cause) plan {
	var originals []Original
	if s.record != nil {
		originals = s.record.Originals
	}
	p := editing(s.job.Stop(originals, why))
	if s.Started {
		p.event = events.Event{Reason: "Stopped", Message: why.Message}
	}
	return p
}

func (s situation) forget() plan {
	var edits []Edit
	for _, object := range s.objects {
		if RecordOn(object) != nil {
			edited := object.DeepCopyObject().(Object)
			annotate(edited, RecordAnnotation, "")
			edits = append(edits, Edit{Old: object, New: edited})
		}
	}
	return editing(edits)
}

// release gives the quota of an evicted Workload back.
func (s situation) release() plan {
	evicted := workload.ConditionIf(s.w, kueue.WorkloadEvicted, metav1.ConditionTrue)
	if evicted == nil {
		return plan{}
	}
	w := workload.Edit(s.w)
	workload.Release(w, s.now, evicted.Reason, evicted.Message)
	s.reportTo(w)
	return newStatus(w)
}
