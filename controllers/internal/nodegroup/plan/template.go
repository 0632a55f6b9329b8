package plan

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/limits"
)

const (
	// capacityPrefix begins the annotations in which Cluster API describes the nodes of an empty group.
	capacityPrefix = "capacity.cluster-autoscaler.kubernetes.io/"
	kubeletMaxPods = 110
	// imaginedName is one that no real node can have.
	imaginedName = "(new)"
)

// template is a group's next node.
type template struct {
	object *corev1.Node
	csi    *storagev1.CSINode
	// static is the mirror Pods that it would have.
	static []*Pod
}

func newTemplate(t v1alpha1.NodeTemplate, capacity corev1.ResourceList) *template {
	made := &template{csi: new(storagev1.CSINode), object: &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: imaginedName, Labels: labels.Merge(t.Labels, labels.Set{corev1.LabelHostname: imaginedName})},
		Spec:       corev1.NodeSpec{Taints: t.Taints},
		Status:     corev1.NodeStatus{Capacity: capacity, Allocatable: t.Allocatable},
	}}
	for driver, limit := range t.VolumeLimits {
		made.csi.Spec.Drivers = append(made.csi.Spec.Drivers, storagev1.CSINodeDriver{Name: driver, Allocatable: &storagev1.VolumeNodeResources{Count: &limit}})
	}
	return made
}

// declaredTemplate lays the group's template over the target's annotations, and those over the instance type.
func (p *planner) declaredTemplate(g *group) (*template, error) {
	own := cmp.Or(g.Spec.Template, new(v1alpha1.NodeTemplate))
	annotated, err := annotatedTemplate(g.Target.Annotations)
	if err != nil {
		return nil, err
	}
	typed, isKnown := p.instanceType(own.InstanceType)
	allocatable := corev1.ResourceList{corev1.ResourcePods: *resource.NewQuantity(kubeletMaxPods, resource.DecimalSI)}
	nodeLabels := map[string]string{corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64"}
	volumeLimits := map[string]int32{}
	var taints []corev1.Taint
	for _, layer := range []*v1alpha1.NodeTemplate{&typed, &annotated, own} {
		maps.Copy(allocatable, layer.Allocatable)
		maps.Copy(nodeLabels, layer.Labels)
		maps.Copy(volumeLimits, layer.VolumeLimits)
		taints = append(taints, layer.Taints...)
	}
	maps.Copy(nodeLabels, g.Spec.NodeSelector)
	if allocatable.Cpu().IsZero() && allocatable.Memory().IsZero() {
		if own.InstanceType != "" && !isKnown {
			return nil, fmt.Errorf("the instance type %s is not known, and spec.template.allocatable has no cpu or memory", own.InstanceType)
		}
		return nil, errNoTemplate
	}
	return newTemplate(v1alpha1.NodeTemplate{
		Allocatable: allocatable, Labels: nodeLabels, Taints: slices.DeleteFunc(taints, isStartupTaint), VolumeLimits: volumeLimits,
	}, allocatable), nil
}

var errNoTemplate = errors.New("it has had no ready node, and has no spec.template with an instanceType or allocatable")

func annotatedTemplate(annotations map[string]string) (t v1alpha1.NodeTemplate, _ error) {
	t = v1alpha1.NodeTemplate{Allocatable: corev1.ResourceList{}, Labels: map[string]string{}, VolumeLimits: map[string]int32{}}
	gpu := corev1.ResourceName(cmp.Or(annotations[capacityPrefix+"gpu-type"], nvidiaGPU))
	amountOf := func(name corev1.ResourceName) func(string) error {
		return func(text string) (err error) {
			if problem := limits.QuantityProblem(text); problem != "" {
				return errors.New(problem)
			}
			t.Allocatable[name], err = resource.ParseQuantity(text)
			return err
		}
	}
	readers := map[string]func(item string) error{
		"cpu": amountOf(corev1.ResourceCPU), "memory": amountOf(corev1.ResourceMemory), "ephemeral-disk": amountOf(corev1.ResourceEphemeralStorage),
		"maxPods": amountOf(corev1.ResourcePods), "gpu-count": amountOf(gpu),
		"labels": func(item string) error {
			key, value, _ := strings.Cut(item, "=")
			t.Labels[key] = value
			return nil
		},
		"taints": func(item string) error {
			pair, effect, hasEffect := strings.Cut(item, ":")
			if !hasEffect {
				return errors.New("a taint must be key=value:Effect")
			}
			key, value, _ := strings.Cut(pair, "=")
			t.Taints = append(t.Taints, corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)})
			return nil
		},
		"csi-driver": func(item string) error {
			driver, text, _ := strings.Cut(item, "=")
			limit, err := strconv.ParseInt(text, 10, 32)
			if t.VolumeLimits[driver] = int32(limit); err != nil {
				return errors.New("a driver must be name=limit")
			}
			return nil
		},
	}
	for _, key := range slices.Sorted(maps.Keys(readers)) {
		for _, item := range strings.FieldsFunc(annotations[capacityPrefix+key], func(r rune) bool { return r == ',' || r == ' ' }) {
			if err := readers[key](item); err != nil {
				return t, fmt.Errorf("the target's annotation %s%s: %w", capacityPrefix, key, err)
			}
		}
	}
	return t, nil
}

func driversOf(csi *storagev1.CSINode) []storagev1.CSINodeDriver {
	if csi == nil {
		return nil
	}
	return csi.Spec.Drivers
}
