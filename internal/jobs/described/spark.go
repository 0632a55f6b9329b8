package described

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/jobs/description"
	"sluice.dev/sluice/internal/limits"
)

// spark has no pod templates, but fields that its operator makes pods of.
type spark struct{}

func sparkRoles() []kueue.PodSetReference { return []kueue.PodSetReference{"driver", "executor"} }

// sharedSelector may not be set together with a role's own.
const sharedSelector path = "spec.nodeSelector"

type sparkRole struct {
	Instances         *int64               `json:"instances"`
	CoreRequest       string               `json:"coreRequest"`
	CoreLimit         string               `json:"coreLimit"`
	Memory            string               `json:"memory"`
	MemoryLimit       string               `json:"memoryLimit"`
	PriorityClassName string               `json:"priorityClassName"`
	Affinity          *corev1.Affinity     `json:"affinity"`
	InitContainers    []corev1.Container   `json:"initContainers"`
	Sidecars          []corev1.Container   `json:"sidecars"`
	VolumeMounts      []corev1.VolumeMount `json:"volumeMounts"`
	GPU               struct {
		Name     corev1.ResourceName `json:"name"`
		Quantity int64               `json:"quantity"`
	} `json:"gpu"`
}

func (s spark) podSets(j job) (sets []podSet, _ error) {
	for _, name := range sparkRoles() {
		set, err := s.podSet(j, name)
		if err != nil {
			return nil, fmt.Errorf("the %s: %w", name, err)
		}
		sets = append(sets, set)
	}
	return sets, nil
}

func (spark) podSet(j job, name kueue.PodSetReference) (set podSet, err error) {
	var role sparkRole
	var volumes []corev1.Volume
	var shared map[string]string
	at := path("spec." + name)
	set.Name, set.Count = name, 1
	set.Template, err = flat(at.Object(j.Object)).read()
	if err = errors.Join(err, at.Decode(j.Object, &role), path("spec.volumes").Decode(j.Object, &volumes), sharedSelector.Decode(j.Object, &shared)); err != nil {
		return set, err
	}
	pod, main := &set.Template.Spec, corev1.Container{Name: "spark-kubernetes-" + string(name)}
	for _, volume := range volumes {
		for _, mount := range role.VolumeMounts {
			if mount.Name == volume.Name && !strings.HasPrefix(mount.Name, "spark-local-dir-") {
				pod.Volumes, main.VolumeMounts = append(pod.Volumes, volume), append(main.VolumeMounts, mount)
			}
		}
	}
	pod.Volumes = slices.CompactFunc(pod.Volumes, func(a, b corev1.Volume) bool { return a.Name == b.Name })
	if main.Resources, err = role.resources(); err != nil {
		return set, err
	}
	pod.Containers, pod.InitContainers = append([]corev1.Container{main}, role.Sidecars...), role.InitContainers
	pod.Affinity, pod.PriorityClassName, pod.NodeSelector = role.Affinity, role.PriorityClassName, labels.Merge(shared, pod.NodeSelector)
	if name == "executor" {
		set.Count, err = description.Count(ptr.Deref(role.Instances, 0))
	}
	return set, err
}

func (r sparkRole) resources() (corev1.ResourceRequirements, error) {
	all := corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
	add := func(list corev1.ResourceList, name corev1.ResourceName, text string) (err error) {
		if problem := limits.QuantityProblem(text); problem != "" {
			return fmt.Errorf("%s: %s", name, problem)
		}
		if text != "" {
			if list[name], err = resource.ParseQuantity(text); err != nil {
				return fmt.Errorf("%q is no amount of %s", text, name)
			}
		}
		return nil
	}
	if r.GPU.Name != "" && r.GPU.Quantity > 0 {
		all.Limits[r.GPU.Name] = *resource.NewQuantity(r.GPU.Quantity, resource.DecimalSI)
	}
	return all, errors.Join(
		add(all.Requests, corev1.ResourceCPU, r.CoreRequest), add(all.Limits, corev1.ResourceCPU, r.CoreLimit),
		add(all.Requests, corev1.ResourceMemory, fromJava(r.Memory)), add(all.Limits, corev1.ResourceMemory, fromJava(r.MemoryLimit)),
	)
}

var javaSize = regexp.MustCompile(`^(?i)(\d+)([kmgtp])b?$`)

// fromJava turns 512m, which Kubernetes would take for half a byte, into 512Mi.
func fromJava(size string) string {
	if parts := javaSize.FindStringSubmatch(size); parts != nil {
		return parts[1] + strings.ToUpper(parts[2]) + "i"
	}
	return size
}

// place moves the shared selector into the roles, where it then stays.
func (s spark) place(j job, p placer) error {
	sets, err := s.podSets(j)
	sharedSelector.Remove(j.Object)
	for _, set := range sets {
		role := path("spec." + set.Name).Object(j.Object)
		if role == nil {
			return fmt.Errorf("it has no %s", set.Name)
		}
		err = errors.Join(err, flat(role).write(&set.Template), p.place(set.Name, flat(role)))
	}
	return err
}

func (spark) restore(j job, originals []jobs.Original) (err error) {
	for _, name := range sparkRoles() {
		if role := path("spec." + name).Object(j.Object); role != nil {
			err = errors.Join(err, flat(role).restore(name, originals))
		}
	}
	return err
}

func guardSpark(now, before job) field.ErrorList {
	if differs("spec", now, before) && before.State().Outcome != nil {
		return forbid("spec", "an edit would run it again without quota; create a new one")
	}
	return nil
}
