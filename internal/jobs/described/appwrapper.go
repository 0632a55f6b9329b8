package described

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/jobs"
)

// appWrapper has whole objects as its components. An admission is written beside each, and its operator applies that.
type appWrapper struct{}

const (
	components  path = "spec.components"
	podSetInfos path = "podSetInfos"
)

// wrapped is a pod template in a component.
type wrapped struct {
	// Path begins with "template", for the component's object, and may have indexes.
	Path     string `json:"path"`
	Replicas *int64 `json:"replicas"`
}

// wrappedIn returns what a component declares, or else what the operator makes of the kinds that it knows.
func wrappedIn(component object) (sets []wrapped, err error) {
	if err := path("podSets").Decode(component, &sets); err != nil || len(sets) > 0 {
		return sets, err
	}
	number := func(at string, byDefault int64) int64 {
		if n, ok := follow(component, at).(int64); ok {
			return min(n, 1<<31)
		}
		return byDefault
	}
	add := func(template string, count int64) {
		if follow(component, template) != nil {
			sets = append(sets, wrapped{template, &count})
		}
	}
	each := func(list string, do func(item string)) {
		items, _ := follow(component, list).([]any)
		for i := range items {
			do(fmt.Sprintf("%s[%d].", list, i))
		}
	}
	addJob := func(spec string, copies int64) {
		parallelism := number(spec+"parallelism", 1)
		add(spec+"template", copies*min(parallelism, number(spec+"completions", parallelism)))
	}
	addReplicas := func(spec string) { add(spec+"template", number(spec+"replicas", 1)) }
	addRay := func(spec string) {
		add(spec+"headGroupSpec.template", 1)
		each(spec+"workerGroupSpecs", addReplicas)
	}
	const spec = "template.spec."
	switch path("template.apiVersion").Text(component) + " " + path("template.kind").Text(component) {
	case "v1 Pod":
		add("template", 1)
	case "apps/v1 Deployment", "apps/v1 StatefulSet":
		addReplicas(spec)
	case "batch/v1 Job":
		addJob(spec, 1)
	case "jobset.x-k8s.io/v1alpha2 JobSet":
		each(spec+"replicatedJobs", func(item string) { addJob(item+"template.spec.", number(item+"replicas", 1)) })
	case "kubeflow.org/v1 PyTorchJob":
		addReplicas(spec + "pytorchReplicaSpecs.Master.")
		addReplicas(spec + "pytorchReplicaSpecs.Worker.")
	case "ray.io/v1 RayCluster":
		addRay(spec)
	case "ray.io/v1 RayJob":
		addRay(spec + "rayClusterSpec.")
	}
	return sets, nil
}

var pathStep = regexp.MustCompile(`[^.\[\]]+|\[\d+\]`)

// follow returns nil if a path with indexes leads nowhere.
func follow(value any, at string) any {
	for _, step := range pathStep.FindAllString(at, -1) {
		fields, _ := value.(object)
		items, _ := value.([]any)
		value = fields[step]
		if i, err := strconv.Atoi(strings.Trim(step, "[]")); err == nil && i >= 0 && i < len(items) {
			value = items[i]
		}
	}
	return value
}

// each calls do for the pod templates of all components, with the names of their sets.
func (appWrapper) each(j job, do func(component object, name kueue.PodSetReference, w wrapped) error) error {
	n := 0
	for i, component := range components.Items(j.Object) {
		sets, err := wrappedIn(component)
		for _, set := range sets {
			if err == nil {
				err = do(component, wrappedName(j, n), set)
				n++
			}
		}
		if err != nil {
			return fmt.Errorf("component %d: %w", i, err)
		}
	}
	return nil
}

// wrappedName makes do with generateName in the webhook, which sees an object before it has a name.
func wrappedName(j job, n int) kueue.PodSetReference {
	name := j.GetName()
	if name == "" {
		name = j.GetGenerateName() + "xxxxx"
	}
	return kueue.NewPodSetReference(fmt.Sprintf("%s-%d", name, n))
}

func (a appWrapper) podSets(j job) (sets []podSet, err error) {
	err = a.each(j, func(component object, name kueue.PodSetReference, w wrapped) error {
		template, _ := follow(component, w.Path).(object)
		if template["spec"] == nil {
			return fmt.Errorf("%s is no pod template", w.Path)
		}
		// A Pod's own metadata has more than a template's may.
		metadata := path("metadata").Object(template)
		set, err := newPodSet(name, ptr.Deref(w.Replicas, 1), object{
			"metadata": object{"labels": metadata["labels"], "annotations": metadata["annotations"]}, "spec": template["spec"],
		})
		sets = append(sets, set)
		return err
	})
	return sets, err
}

func (a appWrapper) place(j job, p placer) error {
	if err := a.restore(j, nil); err != nil {
		return err
	}
	return a.each(j, func(component object, name kueue.PodSetReference, _ wrapped) error {
		info := object{}
		if err := p.place(name, flat(info)); err != nil {
			return err
		}
		return podSetInfos.Set(component, append(podSetInfos.Items(component), info))
	})
}

func (appWrapper) restore(j job, _ []jobs.Original) error {
	for _, component := range components.Items(j.Object) {
		podSetInfos.Remove(component)
	}
	return nil
}
