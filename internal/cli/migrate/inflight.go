package migrate

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/cli/admin"
	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/jobs/frameworks"
	"sluice.dev/sluice/internal/workload"
)

// This file finds the Workloads with quota that Sluice could not carry on as Kueue left them.

const holdAndFinish = "Set stopPolicy: Hold on its ClusterQueue, and let it finish"

func holders(objects []*unstructured.Unstructured) (found []*kueue.Workload) {
	for _, object := range objects {
		w := new(kueue.Workload)
		if object.GetKind() == workloadKind && runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, w) == nil && workload.HoldsQuota(w) {
			found = append(found, w)
		}
	}
	return found
}

// awaitingNodes have a ProvisioningRequest of Kueue's, under the name that Sluice's own would need.
func awaitingNodes(objects []*unstructured.Unstructured) (found []obstacle) {
	provisions := func(state kueue.AdmissionCheckState) bool {
		return slices.ContainsFunc(objects, func(check *unstructured.Unstructured) bool {
			return check.GetName() == string(state.Name) && admin.Text(check, "spec", "controllerName") == kueue.ProvisioningRequestControllerName
		})
	}
	for _, w := range holders(objects) {
		if !workload.Is(w, kueue.WorkloadAdmitted) && slices.ContainsFunc(w.Status.AdmissionChecks, provisions) {
			found = append(found, obstacle{admin.RefTo(w), "it waits for a ProvisioningRequest of Kueue's, which Sluice cannot take over",
				"Set stopPolicy: Hold on its ClusterQueue until the migration has finished"})
		}
	}
	return found
}

// undercounted are the running jobs in which Sluice counts more pods than Kueue did. It would stop them, as having grown.
func (m *migration) undercounted(ctx context.Context, objects []*unstructured.Unstructured) (found []obstacle, _ error) {
	byOwner := map[types.UID]*kueue.Workload{}
	for _, w := range holders(objects) {
		if owner := metav1.GetControllerOfNoCopy(w); owner != nil {
			byOwner[owner.UID] = w
		}
	}
	for _, adapter := range frameworks.Enabled(m.scope.Integrations.Frameworks) {
		queuer, queues := adapter.(jobs.Queuer)
		if !queues || !adapter.Kind().Custom {
			continue
		}
		running, err := m.List(ctx, adapter.Kind().GroupVersionKind, func(job *unstructured.Unstructured) bool { return byOwner[job.GetUID()] != nil })
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
		for _, job := range running {
			if why := excess(queuer, job, byOwner[job.GetUID()]); why != "" {
				found = append(found, obstacle{admin.RefTo(job), why, holdAndFinish})
			}
		}
	}
	return found, nil
}

// excess is empty too for a job whose pod sets cannot be told from the object alone.
func excess(queuer jobs.Queuer, job *unstructured.Unstructured, w *kueue.Workload) string {
	sets, _ := queuer.Job([]jobs.Object{job}, nil).PodSets()
	for _, set := range sets {
		if admitted := workload.PodSet(w, set.Name); admitted != nil && set.Count > admitted.Count {
			return fmt.Sprintf("Sluice counts %d pods in its set %s, where Kueue admitted %d, and would stop it", set.Count, set.Name, admitted.Count)
		}
	}
	return ""
}
