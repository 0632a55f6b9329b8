package described

import (
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"
	quota "k8s.io/apiserver/pkg/quota/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/jobs"
)

// ray is the described templates of a Ray cluster, whose head comes first.
type ray struct {
	templates
	// cluster leads to its spec.
	cluster path
}

// podSets makes the head large enough for the Job that cleans up Redis after it.
func (r ray) podSets(j job) ([]podSet, error) {
	sets, err := r.templates.podSets(j)
	switch {
	case err != nil:
		return nil, err
	case len(sets) == 0 || sets[0].Name != "head" || len(sets[0].Template.Spec.Containers) == 0:
		return nil, errors.New("it has no head with a container")
	case strings.EqualFold(j.GetAnnotations()["ray.io/ft-enabled"], "true"), (r.cluster + ".gcsFaultToleranceOptions").In(j.Object) != nil:
		head := &sets[0].Template.Spec.Containers[0].Resources
		head.Requests = quota.Max(head.Requests, cpuAndMemory("200m", "256Mi"))
	}
	return sets, nil
}

func cpuAndMemory(cpu, memory string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory)}
}

// guardRayService compares templates in their Go type, since the operator's own update adds empty fields.
func guardRayService(now, before job) field.ErrorList {
	sets, _ := now.PodSets()
	earlier, _ := before.PodSets()
	samePods := func(a, b kueue.PodSet) bool { return equality.Semantic.DeepEqual(a.Template, b.Template) }
	if differs("spec.rayClusterConfig.rayVersion", now, before) || !slices.EqualFunc(sets, earlier, samePods) {
		return forbid("spec.rayClusterConfig", "an upgrade starts a second cluster, which has no quota; deactivate the Workload first")
	}
	return nil
}

// rayJob also has what submits the work: a pod, or a container beside the head.
type rayJob struct{ ray }

const (
	submitterSet           = "submitter"
	submitterTemplate path = "spec.submitterPodTemplate"
	submissionMode    path = "spec.submissionMode"
)

// defaultSubmitter is the container that KubeRay makes.
func defaultSubmitter(image string) corev1.Container {
	return corev1.Container{
		Name: "ray-job-submitter", Image: image,
		Resources: corev1.ResourceRequirements{Requests: cpuAndMemory("500m", "200Mi"), Limits: cpuAndMemory("1", "1Gi")},
	}
}

func hasSubmitterPod(j job) bool {
	mode := submissionMode.Text(j.Object)
	return mode == "K8sJobMode" || mode == ""
}

func (r rayJob) podSets(j job) ([]podSet, error) {
	sets, err := r.ray.podSets(j)
	if err != nil {
		return nil, err
	}
	head := &sets[0].Template.Spec
	if submissionMode.Text(j.Object) == "SidecarMode" {
		head.Containers = append(head.Containers, defaultSubmitter(""))
	}
	if !hasSubmitterPod(j) {
		return sets, nil
	}
	given := submitterTemplate.Object(j.Object)
	submitter, err := newPodSet(submitterSet, 1, given)
	if given == nil {
		submitter.Template.Spec = corev1.PodSpec{Containers: []corev1.Container{defaultSubmitter(head.Containers[0].Image)}, RestartPolicy: corev1.RestartPolicyNever}
	}
	return append(sets, submitter), err
}

// place spells the default submitter out, so that it has a place for the flavor's labels.
func (r rayJob) place(j job, p placer) error {
	sets, err := r.podSets(j)
	if err = errors.Join(err, r.ray.place(j, p)); err != nil || !hasSubmitterPod(j) {
		return err
	}
	if submitterTemplate.Object(j.Object) == nil {
		if err := submitterTemplate.Set(j.Object, sets[len(sets)-1].Template); err != nil {
			return err
		}
	}
	return p.place(submitterSet, inTemplate(submitterTemplate.Object(j.Object)))
}

func (r rayJob) restore(j job, originals []jobs.Original) error {
	err := r.ray.restore(j, originals)
	if template := submitterTemplate.Object(j.Object); template != nil {
		err = errors.Join(err, inTemplate(template).restore(submitterSet, originals))
	}
	return err
}
