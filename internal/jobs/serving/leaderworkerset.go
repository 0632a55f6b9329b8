package serving

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/jobs/pod"
)

const (
	leaderWorkerSetFramework = "leaderworkerset.x-k8s.io/leaderworkerset"

	leaderTemplate path = "spec.leaderWorkerTemplate.leaderTemplate"
	workerTemplate path = "spec.leaderWorkerTemplate.workerTemplate"
	groupSize      path = "spec.leaderWorkerTemplate.size"

	// The operator's marks on a Pod. Only a worker names its leader.
	setNameLabel         = "leaderworkerset.sigs.k8s.io/name"
	groupIndexLabel      = "leaderworkerset.sigs.k8s.io/group-index"
	leaderNameAnnotation = "leaderworkerset.sigs.k8s.io/leader-name"

	// maxGroups bounds the search for a group by its name.
	maxGroups = 100_000
)

// LeaderWorkerSet implements jobs.Parent.
type LeaderWorkerSet struct{}

var _ jobs.Parent = LeaderWorkerSet{}

// Kind implements jobs.Adapter.
func (LeaderWorkerSet) Kind() jobs.Kind {
	return jobs.Kind{
		GroupVersionKind: schema.GroupVersionKind{Group: "leaderworkerset.x-k8s.io", Version: "v1", Kind: "LeaderWorkerSet"},
		Framework:        leaderWorkerSetFramework, Resource: "leaderworkersets", Custom: true,
	}
}

// New implements jobs.Adapter.
func (LeaderWorkerSet) New() jobs.Object { return new(unstructured.Unstructured) }

func hasLeaderTemplate(object jobs.Object) bool {
	return leaderTemplate.Object(contentOf(object)) != nil
}

// Prepare implements jobs.Adapter. It writes what Kueue does, or an edit of a migrated one would replace its Pods.
func (LeaderWorkerSet) Prepare(object, _ jobs.Object) {
	for _, template := range []path{leaderTemplate, workerTemplate} {
		mark(object, template, "annotations", jobs.ParentAnnotation, leaderWorkerSetFramework)
		mark(object, template, "annotations", pod.ServingAnnotation, "true")
		if class := object.GetLabels()[jobs.PriorityClassLabel]; class != "" {
			mark(object, template, "labels", jobs.PriorityClassLabel, class)
		}
	}
	if hasLeaderTemplate(object) && (workerTemplate + ".metadata.annotations").Object(contentOf(object))[kueue.PodSetGroupName] == nil {
		mark(object, workerTemplate, "annotations", kueue.PodIndexOffsetAnnotation, "1")
	}
}

// Validate implements jobs.Adapter.
func (l LeaderWorkerSet) Validate(object, old jobs.Object) field.ErrorList {
	errs := validateParent(l.Kind(), object, old, workerTemplate, leaderTemplate)
	if old != nil && number(object, groupSize, 1) != number(old, groupSize, 1) && hasReplicas(old) {
		errs = append(errs, field.Forbidden(field.NewPath(string(groupSize)), atZero))
	}
	return errs
}

// NameIn implements jobs.Parent.
func (LeaderWorkerSet) NameIn(p metav1.Object) string {
	if p.GetAnnotations()[jobs.ParentAnnotation] != leaderWorkerSetFramework {
		return ""
	}
	return p.GetLabels()[setNameLabel]
}

func (l LeaderWorkerSet) groupOf(parent jobs.Object, index int) string {
	return groupName(l.Kind(), fmt.Sprintf("%s-%d", parent.GetName(), index), parent)
}

// Enrol implements jobs.Parent.
func (l LeaderWorkerSet) Enrol(p *corev1.Pod, parent *unstructured.Unstructured) error {
	// A leader gets the label from the operator's webhook, which may come later.
	text, labelled := p.Labels[groupIndexLabel]
	if !labelled {
		text = strings.TrimPrefix(p.Name, parent.GetName()+"-")
	}
	index, err := strconv.Atoi(text)
	if err != nil {
		return fmt.Errorf("the Pod of a LeaderWorkerSet needs a number in its label %s", groupIndexLabel)
	}
	m := pod.Membership{Group: l.groupOf(parent, index), Size: max(number(parent, groupSize, 1), 1), Role: "leader", Alike: !hasLeaderTemplate(parent)}
	if m.Alike {
		m.Role = kueue.DefaultPodSetName
	} else if metav1.HasAnnotation(p.ObjectMeta, leaderNameAnnotation) {
		m.Role = "worker"
	}
	m.WriteTo(p)
	return nil
}

// PodSets implements jobs.Parent. Workers are made only after their leader, so no Pod can tell all that a group needs.
func (LeaderWorkerSet) PodSets(parent *unstructured.Unstructured, pods []jobs.Object) (sets []kueue.PodSet, err error) {
	add := func(name kueue.PodSetReference, count int32, template path) {
		set := kueue.PodSet{Name: name, Count: count}
		err = errors.Join(err, template.Decode(parent.Object, &set.Template), addClaims(&set.Template.Spec, parent, "spec.leaderWorkerTemplate.volumeClaimTemplates"))
		pod.ChargeAs(&set, pods)
		sets = append(sets, set)
	}
	if size := max(number(parent, groupSize, 1), 1); hasLeaderTemplate(parent) {
		add("leader", 1, leaderTemplate)
		add("worker", size-1, workerTemplate)
		var own corev1.PodTemplateSpec
		err = errors.Join(err, leaderTemplate.Decode(parent.Object, &own))
		leader, worker := &sets[0].Template.Spec, &sets[1].Template.Spec
		worker.InitContainers = withInjected(worker.InitContainers, leader.InitContainers, own.Spec.InitContainers)
		worker.Containers = withInjected(worker.Containers, leader.Containers, own.Spec.Containers)
	} else {
		add(kueue.DefaultPodSetName, size, workerTemplate)
	}
	return sets, err
}

// withInjected expects a worker to get the sidecars that a webhook has given its leader.
func withInjected(worker, leader, leaderOwn []corev1.Container) []corev1.Container {
	for _, c := range leader {
		if !slices.ContainsFunc(slices.Concat(worker, leaderOwn), func(known corev1.Container) bool { return known.Name == c.Name }) {
			worker = append(worker, c)
		}
	}
	return worker
}

// Has implements jobs.Parent.
func (l LeaderWorkerSet) Has(parent *unstructured.Unstructured, group string) bool {
	for index := range int(min(number(parent, "spec.replicas", 1), maxGroups)) {
		if l.groupOf(parent, index) == group {
			return true
		}
	}
	return false
}
