package kubelet

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// Annotations by which a test directs a Pod.
const (
	// ExitCode ends a running Pod, whatever its restart policy: it succeeds with "0", and fails with any other.
	ExitCode = "test.sluice.dev/exit-code"
	// StayPending, while it is there, keeps a Pod from starting, as a slow image would.
	StayPending = "test.sluice.dev/stay-pending"
	// StayTerminating, while it is there, keeps a deleted Pod running, as a long grace period would.
	StayTerminating = "test.sluice.dev/stay-terminating"
)

// terminated is the exit code after SIGTERM.
const terminated = 143

// syncPod takes one step. Its write brings the Pod back for the next.
func (k *Kubelet) syncPod(ctx context.Context, name cache.ObjectName) error {
	pod, err := k.pods.Pods(name.Namespace).Get(name.Name)
	if err != nil || pod.Spec.NodeName == "" {
		return err
	}
	has := func(annotation string) bool { return metav1.HasAnnotation(pod.ObjectMeta, annotation) }
	deleted, running := pod.DeletionTimestamp != nil, pod.Status.Phase == corev1.PodRunning
	switch {
	case pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed:
		if !deleted || *pod.DeletionGracePeriodSeconds == 0 {
			return nil
		}
		return k.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
			GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID)),
		})
	case running && has(ExitCode):
		code, err := strconv.ParseUint(pod.Annotations[ExitCode], 10, 8)
		if err != nil {
			return fmt.Errorf("annotation %s: %w", ExitCode, err)
		}
		return k.report(ctx, exited(pod, int32(code)), nil)
	case deleted && running && !has(StayTerminating):
		return k.report(ctx, exited(pod, terminated), &k.killed)
	case deleted && !running:
		return k.report(ctx, exited(pod, terminated), nil)
	case !running && !has(StayPending):
		return k.report(ctx, started(pod), &k.started)
	}
	return nil
}

// report writes a Pod's status, and adds the Pod to a record if there is one.
func (k *Kubelet) report(ctx context.Context, pod *corev1.Pod, record *[]*corev1.Pod) error {
	// Whoever sees the status finds the Pod in the record.
	k.mu.Lock()
	defer k.mu.Unlock()
	pod, err := k.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	if err == nil && record != nil {
		*record = append(*record, pod)
	}
	return err
}

func started(pod *corev1.Pod) *corev1.Pod {
	now := metav1.Now()
	pod = inPhase(pod, corev1.PodRunning, corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}})
	pod.Status.StartTime = &now
	return pod
}

func exited(pod *corev1.Pod, code int32) *corev1.Pod {
	phase, reason := corev1.PodSucceeded, "Completed"
	if code != 0 {
		phase, reason = corev1.PodFailed, "Error"
	}
	return inPhase(pod, phase, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, Reason: reason, FinishedAt: metav1.Now()}})
}

func inPhase(pod *corev1.Pod, phase corev1.PodPhase, state corev1.ContainerState) *corev1.Pod {
	pod = pod.DeepCopy()
	status, running, ready := &pod.Status, phase == corev1.PodRunning, corev1.ConditionFalse
	if running {
		ready = corev1.ConditionTrue
	}
	status.Phase, status.ContainerStatuses = phase, nil
	for _, c := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{Name: c.Name, Image: c.Image, State: state, Ready: running, Started: &running})
	}
	for _, conditionType := range []corev1.PodConditionType{corev1.ContainersReady, corev1.PodReady} {
		status.Conditions = append(slices.DeleteFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == conditionType }),
			corev1.PodCondition{Type: conditionType, Status: ready, LastTransitionTime: metav1.Now()})
	}
	return pod
}
