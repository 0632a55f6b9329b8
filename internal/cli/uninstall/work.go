package uninstall

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/cli/admin"
	"sluice.dev/sluice/internal/jobs"
)

// releasePatch leaves other gates and finalizers, whenever they were added.
func releasePatch(pod *unstructured.Unstructured) ([]byte, error) {
	metadata := map[string]any{"$deleteFromPrimitiveList/finalizers": []string{jobs.PodFinalizer}}
	patch := map[string]any{"metadata": metadata}
	if isGated(pod) {
		// A Sluice that comes back would stop a Pod that has its label and runs without admission.
		metadata["labels"] = map[string]any{jobs.ManagedLabel: nil}
		// One that was migrated also has the gate of Kueue's topology-aware scheduling.
		patch["spec"] = map[string]any{"schedulingGates": []map[string]string{
			{"$patch": "delete", "name": jobs.SchedulingGate}, {"$patch": "delete", "name": kueue.TopologySchedulingGate},
		}}
	}
	return json.Marshal(patch)
}

func isGated(pod *unstructured.Unstructured) bool {
	return slices.ContainsFunc(admin.Items(pod, "spec", "schedulingGates"), func(gate *unstructured.Unstructured) bool {
		return admin.Text(gate, "name") == jobs.SchedulingGate
	})
}

func hasFinalizer(pod *unstructured.Unstructured) bool {
	return slices.Contains(pod.GetFinalizers(), jobs.PodFinalizer)
}

// heldPods looks at every Pod, since a label is no proof that Sluice does not hold one.
func (r removal) heldPods(ctx context.Context) ([]*unstructured.Unstructured, error) {
	return r.List(ctx, corev1.SchemeGroupVersion.WithKind("Pod"), func(pod *unstructured.Unstructured) bool {
		return isGated(pod) || hasFinalizer(pod)
	})
}

func describePods(pods []*unstructured.Unstructured) (lines []string) {
	for _, pod := range pods {
		if isGated(pod) {
			lines = append(lines, fmt.Sprintf("ungate %s, which then starts without quota", admin.RefTo(pod)))
		}
		if hasFinalizer(pod) {
			lines = append(lines, fmt.Sprintf("take the finalizer off %s", admin.RefTo(pod)))
		}
	}
	return lines
}

// releasePods returns nil once it finds none. The host may go on calling the deleted webhooks for a moment.
func (r removal) releasePods(ctx context.Context) error {
	pods, err := r.heldPods(ctx)
	if err != nil || len(pods) == 0 {
		return err
	}
	return errors.Join(fmt.Errorf("%d were still held", len(pods)), admin.Each(pods, func(pod *unstructured.Unstructured) error {
		ref := admin.RefTo(pod)
		patch, err := releasePatch(pod)
		if err == nil {
			_, err = r.For(ref).Patch(ctx, ref.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
		}
		return admin.Failure("letting go of", ref, err)
	}))
}

// reportSuspended includes Jobs without a queue's label, which manageJobsWithoutQueueName may have suspended.
func (r removal) reportSuspended(ctx context.Context) error {
	suspended, err := r.List(ctx, batchv1.SchemeGroupVersion.WithKind("Job"), func(job *unstructured.Unstructured) bool {
		suspended, _, _ := unstructured.NestedBool(job.Object, "spec", "suspend")
		return suspended && job.GetDeletionTimestamp() == nil && !slices.ContainsFunc(admin.Items(job, "status", "conditions"), isEnd)
	})
	if err != nil || len(suspended) == 0 {
		return err
	}
	var lines []string
	for _, job := range suspended {
		queue := "no queue"
		if name := job.GetLabels()[jobs.QueueLabel]; name != "" {
			queue = "queue " + name
		}
		lines = append(lines, fmt.Sprintf("%s/%s (%s)", job.GetNamespace(), job.GetName(), queue))
	}
	r.Enumerate("These Jobs stay suspended:", lines)
	r.Say(`To start one: kubectl patch job NAME -n NAMESPACE -p '{"spec":{"suspend":false}}'`)
	return nil
}

func isEnd(condition *unstructured.Unstructured) bool {
	kind := batchv1.JobConditionType(admin.Text(condition, "type"))
	return (kind == batchv1.JobComplete || kind == batchv1.JobFailed) && admin.Text(condition, "status") == string(corev1.ConditionTrue)
}
