package pod

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/jobs"
)

// stage is how far a Pod has come, as quota sees it.
type stage int

const (
	gated stage = iota
	// running is from the removal of the gate on, whether or not the Pod has a node.
	running
	terminating
	succeeded
	// lost is a Pod that has failed, or that was deleted and has no containers left.
	lost
)

// member is a Pod at one moment.
type member struct {
	*corev1.Pod
	stage stage
}

func memberAt(pod *corev1.Pod, now time.Time) member {
	m := member{Pod: pod, stage: running}
	switch {
	case pod.Status.Phase == corev1.PodSucceeded:
		m.stage = succeeded
	case pod.Status.Phase == corev1.PodFailed, m.isDeleted() && (pod.Spec.NodeName == "" || !now.Before(m.givenUpAt())):
		m.stage = lost
	case m.isDeleted():
		m.stage = terminating
	case isGated(pod):
		m.stage = gated
	}
	return m
}

// givenUpAt is when a deleted Pod counts as gone although its node has not said so. The deletion timestamp is
// already the end of the grace period, and the node gets as long again to report.
func (m member) givenUpAt() time.Time {
	return m.DeletionTimestamp.Add(time.Duration(ptr.Deref(m.DeletionGracePeriodSeconds, 0)) * time.Second)
}

func isGated(pod *corev1.Pod) bool {
	return slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: jobs.SchedulingGate})
}

func (m member) isDeleted() bool   { return m.DeletionTimestamp != nil }
func (m member) takesRoom() bool   { return m.stage == running || m.stage == terminating }
func (m member) hasEnded() bool    { return m.stage == succeeded || m.stage == lost }
func (m member) isGone() bool      { return m.isDeleted() && m.hasEnded() }
func (m member) isReady() bool     { return m.stage == running && m.has(corev1.PodReady) }
func (m member) wasStopped() bool  { return m.has(terminationTarget) }
func (m member) isFinalized() bool { return !slices.Contains(m.Finalizers, jobs.PodFinalizer) }

func (m member) has(condition corev1.PodConditionType) bool {
	return slices.ContainsFunc(m.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == condition && c.Status == corev1.ConditionTrue
	})
}

func (m member) start(placement jobs.Placement) (jobs.Edit, error) {
	started := m.DeepCopy()
	// Kueue adds the gate of its topology-aware scheduling to every Pod, and a migrated one still has it.
	started.Spec.SchedulingGates = slices.DeleteFunc(started.Spec.SchedulingGates, func(gate corev1.PodSchedulingGate) bool {
		return gate.Name == jobs.SchedulingGate || gate.Name == kueue.TopologySchedulingGate
	})
	if err := placement.Apply(&started.ObjectMeta, &started.Spec); err != nil {
		return jobs.Edit{}, fmt.Errorf("starting the Pod %q: %w", m.Name, err)
	}
	return jobs.Edit{Old: m.Pod, New: started}, nil
}

// stop returns the next of two writes: why the Pod has to go, and its deletion.
func (m member) stop(why jobs.Cause, now time.Time) jobs.Edit {
	if m.wasStopped() {
		return jobs.Edit{Old: m.Pod}
	}
	marked := m.DeepCopy()
	marked.Status.Conditions = append(
		slices.DeleteFunc(marked.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == terminationTarget }),
		corev1.PodCondition{Type: terminationTarget, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(now), Reason: why.Reason, Message: why.Message})
	return jobs.Edit{Old: m.Pod, New: marked, Status: true}
}

// members are oldest first.
type members []member

func (ms members) where(keep func(member) bool) (kept members) {
	for _, m := range ms {
		if keep(m) {
			kept = append(kept, m)
		}
	}
	return kept
}

func (ms members) in(stages ...stage) members {
	return ms.where(func(m member) bool { return slices.Contains(stages, m.stage) })
}

func (ms members) any(test func(member) bool) bool { return slices.ContainsFunc(ms, test) }
func (ms members) all(test func(member) bool) bool { return len(ms.where(test)) == len(ms) }

// cut splits off the first n, or as many as there are.
func (ms members) cut(n int) (first, rest members) {
	n = min(max(n, 0), len(ms))
	return ms[:n:n], ms[n:]
}

// state has what holds alike for a single Pod and a group.
func (ms members) state() jobs.State {
	state := jobs.State{Started: ms.any(member.takesRoom)}
	state.Active = state.Started
	for _, m := range ms.in(terminating) {
		if state.ChangesAt.IsZero() || m.givenUpAt().Before(state.ChangesAt) {
			state.ChangesAt = m.givenUpAt()
		}
	}
	return state
}

// stop spares the Pods that take no room, unless their Workload was deleted, which is how a user cancels them.
func (ms members) stop(why jobs.Cause, now time.Time) (edits []jobs.Edit) {
	for _, m := range ms {
		if m.stage == running || !m.isDeleted() && why.Reason == jobs.WorkloadDeleted {
			edits = append(edits, m.stop(why, now))
		}
	}
	return edits
}

// finalize also takes the record from an ended Pod of a group, or a recovery would admit the group again.
func (ms members) finalize() (edits []jobs.Edit) {
	for _, m := range ms {
		forget := m.hasEnded() && m.Labels[groupLabel] != "" && jobs.RecordOn(m) != nil
		if m.isFinalized() && !forget {
			continue
		}
		free := m.DeepCopy()
		free.Finalizers = slices.DeleteFunc(free.Finalizers, func(name string) bool { return name == jobs.PodFinalizer })
		if forget {
			delete(free.Annotations, jobs.RecordAnnotation)
		}
		edits = append(edits, jobs.Edit{Old: m.Pod, New: free})
	}
	return edits
}
