package described

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/jobs"
)

// slot is the four fields of an object that an admission changes for one pod set. Nothing else is ever written, so the
// fields that Sluice does not know stay as they are.
type slot struct {
	in object
	// metadata and spec begin the paths of the fields.
	metadata, spec path
}

func inTemplate(template object) slot { return slot{template, "metadata.", "spec."} }

// flat is for a kind that has the four side by side.
func flat(in object) slot { return slot{in: in} }

func (s slot) read() (pod corev1.PodTemplateSpec, err error) {
	err = errors.Join(
		(s.metadata+"labels").Decode(s.in, &pod.Labels), (s.metadata+"annotations").Decode(s.in, &pod.Annotations),
		(s.spec+"nodeSelector").Decode(s.in, &pod.Spec.NodeSelector), (s.spec+"tolerations").Decode(s.in, &pod.Spec.Tolerations),
	)
	return pod, err
}

func (s slot) write(pod *corev1.PodTemplateSpec) error {
	return errors.Join(
		(s.metadata+"labels").Set(s.in, pod.Labels), (s.metadata+"annotations").Set(s.in, pod.Annotations),
		(s.spec+"nodeSelector").Set(s.in, pod.Spec.NodeSelector), (s.spec+"tolerations").Set(s.in, pod.Spec.Tolerations),
	)
}

func (s slot) restore(name kueue.PodSetReference, originals []jobs.Original) error {
	for _, original := range originals {
		if original.Name == name {
			var pod corev1.PodTemplateSpec
			original.Restore(&pod)
			return s.write(&pod)
		}
	}
	return nil
}

// placer has a Workload's admission.
type placer struct {
	placements jobs.Placements
	workload   string
}

func (p placer) place(name kueue.PodSetReference, s slot) error {
	placement, found := p.placements[name]
	if !found {
		return fmt.Errorf("the Workload has no pod set %s", name)
	}
	pod, err := s.read()
	if err != nil {
		return err
	}
	// The pods' controller need not be the Workload's owner, so this is what ties them to it.
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, kueue.WorkloadAnnotation, p.workload)
	return errors.Join(placement.Apply(&pod.ObjectMeta, &pod.Spec), s.write(&pod))
}
