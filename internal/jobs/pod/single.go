package pod

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/jobs"
)

// single is a Pod that is in no group. Its Workload ends with it.
type single struct {
	pod member
	now time.Time
}

func (s single) State() jobs.State {
	state := members{s.pod}.state()
	state.Ready = s.pod.isReady() || s.pod.stage == succeeded
	state.Deleted = s.pod.isGone()
	if phase := s.pod.Status.Phase; phase == corev1.PodSucceeded || phase == corev1.PodFailed {
		state.Outcome = &jobs.Outcome{Succeeded: phase == corev1.PodSucceeded, Message: s.pod.Status.Message}
	}
	return state
}

func (s single) PodSets() ([]kueue.PodSet, error) {
	return []kueue.PodSet{podSetOf(s.pod.Pod, kueue.DefaultPodSetName, 1)}, nil
}

func (s single) Start(placements jobs.Placements) ([]jobs.Edit, error) {
	if s.pod.stage != gated {
		return nil, nil
	}
	edit, err := s.pod.start(placements[kueue.DefaultPodSetName])
	if err != nil {
		return nil, err
	}
	return []jobs.Edit{edit}, nil
}

func (s single) Stop(_ []jobs.Original, why jobs.Cause) []jobs.Edit {
	return members{s.pod}.stop(why, s.now)
}

// Tidy keeps the finalizer only for as long as it has a use: to learn how the Pod finished.
func (s single) Tidy(done bool) []jobs.Edit {
	if done || s.pod.isGone() {
		return members{s.pod}.finalize()
	}
	return nil
}
