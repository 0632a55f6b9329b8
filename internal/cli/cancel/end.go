package cancel

import (
	"context"
	"errors"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	kueueclient "sigs.k8s.io/kueue/client-go/clientset/versioned/typed/kueue/v1beta2"

	"sluice.dev/sluice/internal/cli/connect"
	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/runs"
	"sluice.dev/sluice/internal/workload"
)

var jobKind = batchv1.SchemeGroupVersion.WithKind("Job")

func (c *canceller) workloads() kueueclient.WorkloadInterface {
	return c.server.Kueue.KueueV1beta2().Workloads(c.server.Namespace)
}

// end sets the end of the work in motion, in a way that no owner undoes. Its deed completes "Cancelled NAME".
func (c *canceller) end(ctx context.Context, w *kueue.Workload) (deed string, err error) {
	if len(w.OwnerReferences) == 0 {
		if err := c.delete(ctx, w); err != nil || !c.force || !runs.IsHeld(w) {
			return "", err
		}
		return ", and freed its quota without waiting for its command", c.patch(ctx, w, types.StrategicMergePatchType,
			fmt.Sprintf(`{"metadata":{"uid":%q,"$deleteFromPrimitiveList/finalizers":[%q]}}`, w.UID, runs.Finalizer))
	}
	if c.force {
		return "", errors.New("--force is only for a Workload of 'sluice run'")
	}
	switch owner := workload.Owners(w)[0]; schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind) {
	case jobKind:
		return c.endJob(ctx, w, owner)
	case corev1.SchemeGroupVersion.WithKind("Pod"):
		return c.endPods(ctx, w, owner)
	default:
		return c.deactivate(ctx, w, fmt.Sprintf("%s %s would make another", owner.Kind, owner.Name))
	}
}

// endJob deletes the Job, because Sluice makes a Job's Workload again.
func (c *canceller) endJob(ctx context.Context, w *kueue.Workload, owner metav1.OwnerReference) (deed string, err error) {
	job, err := c.server.Kube.BatchV1().Jobs(w.Namespace).Get(ctx, owner.Name, metav1.GetOptions{})
	if err == nil {
		deed = ", and deleted the Job " + job.Name
		switch controller := metav1.GetControllerOf(job); {
		case job.UID != owner.UID:
			return "", c.delete(ctx, w)
		case controller == nil:
		case controller.Kind == "CronJob":
			deed += ". The CronJob " + controller.Name + " keeps its schedule"
		default:
			return c.deactivate(ctx, w, fmt.Sprintf("%s %s would make another Job", controller.Kind, controller.Name))
		}
		err = c.deleteJob(ctx, job)
	}
	switch {
	case apierrors.IsForbidden(err):
		return c.deactivate(ctx, w, "you may not delete the Job "+owner.Name)
	case apierrors.IsNotFound(err):
		return "", c.delete(ctx, w)
	}
	return deed, err
}

// deleteJob does so in the foreground, where the Job keeps its quota until its pods are gone.
func (c *canceller) deleteJob(ctx context.Context, job *batchv1.Job) error {
	return c.server.Kube.BatchV1().Jobs(job.Namespace).Delete(ctx, job.Name, metav1.DeleteOptions{
		PropagationPolicy: new(metav1.DeletePropagationForeground), Preconditions: metav1.NewUIDPreconditions(string(job.UID)),
	})
}

// jobBeforeItsWorkload returns nil unless the owner is a Job that waits for a Workload, which would then start it.
// A Job has none for a moment after its creation, and for as long as its priority class is missing.
func (c *canceller) jobBeforeItsWorkload(ctx context.Context, owner connect.Owner) *batchv1.Job {
	name, isJob := owner.NameAs(jobKind)
	if !isJob || c.force {
		return nil
	}
	job, err := c.server.Kube.BatchV1().Jobs(c.server.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil || job.Labels[jobs.QueueLabel] == "" || !ptr.Deref(job.Spec.Suspend, false) {
		return nil
	}
	if controller := metav1.GetControllerOf(job); controller != nil && controller.Kind != "CronJob" {
		return nil
	}
	return job
}

// endPods deletes the Workload, upon which Sluice deletes its Pods. Only that ends a group that has been evicted.
func (c *canceller) endPods(ctx context.Context, w *kueue.Workload, owner metav1.OwnerReference) (deed string, err error) {
	deed = ", and its Pods"
	switch pod, err := c.server.Kube.CoreV1().Pods(w.Namespace).Get(ctx, owner.Name, metav1.GetOptions{}); {
	case apierrors.IsForbidden(err):
		deed += ". If they have a controller, it may make others"
	case apierrors.IsNotFound(err):
	case err != nil:
		return "", err
	case metav1.GetControllerOf(pod) != nil:
		return "", wouldBeReplaced(pod)
	}
	return deed, c.delete(ctx, w)
}

func wouldBeReplaced(pod *corev1.Pod) error {
	controller := metav1.GetControllerOf(pod)
	if name, ok := strings.CutSuffix(controller.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); ok && controller.Kind == "ReplicaSet" {
		return fmt.Errorf("the Deployment %s would replace its Pod; run 'kubectl scale deployment %[1]s --replicas 0 -n %s'", name, pod.Namespace)
	}
	return fmt.Errorf("the %s %s would replace its Pod; scale that down, or delete it", controller.Kind, controller.Name)
}

func (c *canceller) delete(ctx context.Context, w *kueue.Workload) error {
	err := c.workloads().Delete(ctx, w.Name, *metav1.NewPreconditionDeleteOptions(string(w.UID)))
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (c *canceller) deactivate(ctx context.Context, w *kueue.Workload, why string) (deed string, err error) {
	return " by deactivating it, since " + why, c.patch(ctx, w, types.MergePatchType, fmt.Sprintf(`{"metadata":{"uid":%q},"spec":{"active":false}}`, w.UID))
}

// patch is given the UID, so that it fails on a later Workload of the same name.
func (c *canceller) patch(ctx context.Context, w *kueue.Workload, kind types.PatchType, patch string) error {
	_, err := c.workloads().Patch(ctx, w.Name, kind, []byte(patch), metav1.PatchOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
