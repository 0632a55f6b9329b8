package described

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/jobs/description"
)

// trainJob has its pods in the JobSet template of a runtime. An admission is one more of its patches to that.
type trainJob struct{}

const (
	runtimePatches path = "spec.runtimePatches"
	patchedJobs    path = "trainingRuntimeSpec.template.spec.replicatedJobs"
	// ownManager marks the patch that holds an admission.
	ownManager = "kueue.x-k8s.io/manager"
	// stepLabel says what a job of a runtime is for.
	stepLabel = "trainer.kubeflow.org/trainjob-ancestor-step"
	// nodeName is that of the trainer's container, and of the job of MPI's workers.
	nodeName = "node"
)

// errNoLookup is what the webhooks get. They need no pod sets, since what those are made of cannot change.
var errNoLookup = errors.New("its runtime is not known here")

func runtimeResources() []schema.GroupVersionResource {
	version := schema.GroupVersion{Group: "trainer.kubeflow.org", Version: "v1alpha1"}
	return []schema.GroupVersionResource{version.WithResource("clustertrainingruntimes"), version.WithResource("trainingruntimes")}
}

func runtimeOf(j job) (object, error) {
	if j.adapter.lookup == nil {
		return nil, errNoLookup
	}
	kind, name := cmp.Or(path("spec.runtimeRef.kind").Text(j.Object), "ClusterTrainingRuntime"), path("spec.runtimeRef.name").Text(j.Object)
	resource, namespace := runtimeResources()[0], ""
	if kind != "ClusterTrainingRuntime" {
		resource, namespace = runtimeResources()[1], j.GetNamespace()
	}
	found := j.adapter.lookup(resource, namespace, name)
	if found == nil || found.GetKind() != kind {
		return nil, fmt.Errorf("the %s %q does not exist", kind, name)
	}
	return found.Object, nil
}

// training is what a TrainJob and its runtime say of the trainer.
type training struct {
	trainer struct {
		Image     string                       `json:"image"`
		NumNodes  *int32                       `json:"numNodes"`
		Resources *corev1.ResourceRequirements `json:"resourcesPerNode"`
	}
	policy *struct {
		NumNodes *int32 `json:"numNodes"`
		MPI      *struct {
			LauncherIsNode bool `json:"runLauncherAsNode"`
		} `json:"mpi"`
	}
}

func (trainJob) podSets(j job) (sets []podSet, _ error) {
	rt, err := runtimeOf(j)
	if err != nil {
		return nil, err
	}
	var t training
	if err := errors.Join(path("spec.trainer").Decode(j.Object, &t.trainer), path("spec.mlPolicy").Decode(rt, &t.policy)); err != nil {
		return nil, err
	}
	mayRestart := path("spec.template.spec.failurePolicy").In(rt) != nil
	for _, replicated := range path("spec.template.spec.replicatedJobs").Items(rt) {
		name, copies := path("name").Text(replicated), int64(1)
		template, err := patchedTemplate(j, name, path("template").Object(replicated))
		if template.Labels[stepLabel] == "" {
			err = errors.Join(err, path("replicas").Decode(replicated, &copies))
		}
		pods := int64(t.adjust(name, &template))
		count, countErr := description.Count(copies * pods)
		if err = errors.Join(err, countErr); err != nil {
			return nil, fmt.Errorf("the runtime's job %s: %w", name, err)
		}
		set := podSet{PodSet: kueue.PodSet{Name: kueue.NewPodSetReference(name), Count: count, Template: template.Spec.Template}}
		for _, status := range path("status.jobsStatus").Items(j.Object) {
			if succeeded, _ := status["succeeded"].(int64); path("name").Text(status) == name && !mayRestart {
				set.done = int32(max(min(succeeded, copies), 0) * pods)
			}
		}
		sets = append(sets, set)
	}
	return sets, nil
}

// patchedTemplate leaves out the patch of an admission.
func patchedTemplate(j job, name string, template object) (typed batchv1.JobTemplateSpec, err error) {
	for _, patch := range slices.DeleteFunc(runtimePatches.Items(j.Object), isOwnPatch) {
		for _, patched := range patchedJobs.Items(patch) {
			if change := path("template").Object(patched); change != nil && path("name").Text(patched) == name && err == nil {
				template, err = strategicpatch.StrategicMergeMapPatch(runtime.DeepCopyJSON(template), runtime.DeepCopyJSON(change), typed)
			}
		}
	}
	err = errors.Join(err, description.Decode(template, &typed))
	return typed, err
}

// adjust gives one of the runtime's jobs what the TrainJob asks for, and returns its number of pods.
func (t training) adjust(name string, template *batchv1.JobTemplateSpec) (pods int32) {
	isTrainer, isMPI := template.Labels[stepLabel] == "trainer", t.policy != nil && t.policy.MPI != nil
	launcherIsNode := isMPI && t.policy.MPI.LauncherIsNode
	pods = ptr.Deref(template.Spec.Parallelism, 1)
	if isTrainer && t.policy != nil {
		pods = ptr.Deref(t.policy.NumNodes, 1)
	}
	switch asked := t.trainer.NumNodes; {
	case asked == nil:
	case launcherIsNode && name == nodeName:
		pods = max(*asked-1, 1)
	case isMPI && name == nodeName, !isMPI && isTrainer:
		pods = *asked
	}
	for i := range template.Spec.Template.Spec.Containers {
		c := &template.Spec.Template.Spec.Containers[i]
		if c.Name == nodeName && isTrainer {
			c.Image = cmp.Or(t.trainer.Image, c.Image)
		}
		if r := t.trainer.Resources; c.Name == nodeName && r != nil && len(r.Requests)+len(r.Limits) > 0 && (isTrainer || launcherIsNode && name == nodeName) {
			c.Resources = *r.DeepCopy()
		}
	}
	return pods
}

func isOwnPatch(patch object) bool { return path("manager").Text(patch) == ownManager }

func (t trainJob) place(j job, p placer) error {
	sets, err := t.podSets(j)
	var patched []object
	for _, set := range sets {
		// A patch replaces the list of tolerations, so it must have the template's too.
		pod := object{}
		err = errors.Join(err, path("spec.tolerations").Set(pod, set.Template.Spec.Tolerations), p.place(set.Name, inTemplate(pod)))
		patched = append(patched, object{"name": set.Name, "template": object{"spec": object{"template": pod}}})
	}
	if !slices.ContainsFunc(runtimePatches.Items(j.Object), isOwnPatch) {
		err = errors.Join(err, runtimePatches.Set(j.Object, append(runtimePatches.Items(j.Object), object{"manager": ownManager})))
	}
	return errors.Join(err, setOwnPatch(j, patched))
}

func (trainJob) restore(j job, _ []jobs.Original) error { return setOwnPatch(j, nil) }

func setOwnPatch(j job, patched []object) error {
	patches := runtimePatches.Items(j.Object)
	if i := slices.IndexFunc(patches, isOwnPatch); i >= 0 {
		return patchedJobs.Set(patches[i], patched)
	}
	return nil
}

// guardTrainJob has the one change that the kind's own definition does not refuse.
func guardTrainJob(now, before job) field.ErrorList {
	if trainer := path("spec.trainer"); (trainer.In(now.Object) == nil) != (trainer.In(before.Object) == nil) {
		return forbid(trainer, "cannot change while the TrainJob is admitted")
	}
	return nil
}
