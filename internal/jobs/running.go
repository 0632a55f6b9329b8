package jobs

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/events"
	"sluice.dev/sluice/internal/workload"
)

func tidy(s situation) (plan, bool) {
	p := editing(s.job.Tidy(false))
	return p, p.verb != leave
}

// mark gives a job that was queued or started before Sluice came what it would have got from Sluice.
func mark(s situation) (plan, bool) {
	if s.w == nil {
		return plan{}, false
	}
	vouch := s.record == nil && isAdmitted(s.w)
	// Kueue may have suspended it for an eviction, and not got to restoring it.
	halfStopped := stampOf(s.Lead) == "" && stampOf(s.w) != "" && workload.Is(s.w, kueue.WorkloadEvicted)
	var edits []Edit
	for _, object := range s.objects {
		needsStamp := stampOf(object) == "" && stampOf(s.w) != ""
		needsRecord := vouch && (halfStopped || s.Started && !s.adapter.Held(object))
		if !needsStamp && !needsRecord {
			continue
		}
		marked := object.DeepCopyObject().(Object)
		if needsStamp {
			annotate(marked, workload.QueuedAtAnnotation, stampOf(s.w))
		}
		if needsRecord {
			NewRecord(s.w).WriteTo(marked)
		}
		edits = append(edits, Edit{Old: object, New: marked})
	}
	return editing(edits), len(edits) > 0
}

// start unsuspends the job, places it and records its admission, all in one write to each object.
func start(s situation) (plan, bool) {
	if !isAdmitted(s.w) || !slices.ContainsFunc(s.objects, s.adapter.Held) {
		return plan{}, false
	}
	placements, err := PlacementsOf(s.w, s.catalog.flavor)
	if err != nil {
		return plan{obstacle: err}, true
	}
	edits, err := s.job.Start(placements)
	switch {
	case err != nil && (s.Started || s.Active):
		return plan{obstacle: err}, true
	case err != nil:
		return s.failure("FailedToStart", err.Error()).after(liveJob), true
	case len(edits) == 0:
		return plan{}, false
	}
	p, record := editing(edits), s.record
	if record == nil {
		record = NewRecord(s.w)
		// A prebuilt Workload need not have the job's template.
		if sets, err := s.job.PodSets(); err == nil {
			record.Originals = originalsOf(sets)
		}
	}
	for _, edit := range edits {
		if edit.New != nil && !edit.Status {
			record.WriteTo(edit.New)
			p.event = events.Event{Reason: "Started", Message: fmt.Sprintf("Admitted by clusterQueue %s", s.w.Status.Admission.ClusterQueue)}
		}
	}
	return p, true
}

// failure finishes the Workload of a job that cannot start with it.
func (s situation) failure(reason, message string) plan {
	p := finished(s.w, s.now, reason, message)
	p.event = events.Event{Warning: true, Reason: reason, Message: message}
	return p
}

// gather makes late members owners, so that the Workload outlives the first ones.
func gather(s situation) (plan, bool) {
	if len(s.missingOwners(s.w)) == 0 {
		return plan{}, false
	}
	return plan{verb: writeWorkload, workload: s.owned(s.w)}, true
}

// report tells the Workload how the job's pods are doing.
func report(s situation) (plan, bool) {
	w := workload.Edit(s.w)
	return newStatus(w), s.reportTo(w)
}

// reportTo takes a Workload from Edit, and says whether it changed that.
func (s situation) reportTo(w *kueue.Workload) bool {
	reclaimable := s.reclaimable(w)
	changed := !slices.Equal(reclaimable, w.Status.ReclaimablePods)
	w.Status.ReclaimablePods = reclaimable
	for _, c := range slices.Concat(s.Conditions, s.podsReady(w)) {
		if old := meta.FindStatusCondition(w.Status.Conditions, c.Type); old == nil || old.Status != c.Status || old.Reason != c.Reason {
			workload.SetCondition(w, s.now, c)
			changed = true
		}
	}
	return changed
}

// reclaimable never falls while quota is reserved: what was given back may be in use.
func (s situation) reclaimable(w *kueue.Workload) (all []kueue.ReclaimablePod) {
	reported := s.Reclaimable
	if w.Status.Admission != nil {
		reported = slices.Concat(reported, w.Status.ReclaimablePods)
	}
	for i := range w.Spec.PodSets {
		set, count := &w.Spec.PodSets[i], int32(0)
		for _, pods := range reported {
			if pods.Name == set.Name {
				count = max(count, min(pods.Count, set.Count))
			}
		}
		if count > 0 {
			all = append(all, kueue.ReclaimablePod{Name: set.Name, Count: count})
		}
	}
	return all
}

// podsReady returns that condition, if it is wanted. A Workload gets it with its first admission.
func (s situation) podsReady(w *kueue.Workload) []metav1.Condition {
	old := meta.FindStatusCondition(w.Status.Conditions, kueue.WorkloadPodsReady)
	if s.settings.WaitForPodsReady == nil || old == nil && !isAdmitted(w) {
		return nil
	}
	old = cmp.Or(old, new(metav1.Condition))
	c := metav1.Condition{Type: kueue.WorkloadPodsReady, Status: metav1.ConditionFalse, Reason: kueue.WorkloadWaitForStart, Message: "Not all pods are ready or succeeded"}
	switch recovers := old.Reason == kueue.WorkloadWaitForRecovery; {
	case !isAdmitted(w):
	case s.Ready:
		c.Status, c.Reason, c.Message = metav1.ConditionTrue, kueue.WorkloadStarted, "All pods are ready or have succeeded"
		if recovers || old.Reason == kueue.WorkloadRecovered {
			c.Reason = kueue.WorkloadRecovered
		}
	case recovers || old.Status == metav1.ConditionTrue:
		c.Reason, c.Message = kueue.WorkloadWaitForRecovery, "A pod is not ready, and may yet recover"
	}
	return []metav1.Condition{c}
}
