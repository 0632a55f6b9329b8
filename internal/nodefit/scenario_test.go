package nodefit

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	volumehelpers "k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/yaml"
)

// TestScenarios runs testdata/. Each line of a "do" block is an event or a question, and the block's output is the
// answers. A "new [PLUGIN...] [KUBE_MAX_PD_VOLS=N]" block first starts an empty cluster.
//
//	node NAME [RESOURCE=N...] [type=T] [pool=P] [NODE]     NODE, SPEC and the like are YAML on one line
//	csinode NAME [DRIVER=[COUNT]...] [migrated=PLUGIN] | driver NAME | class NAME PROVISIONER [default]
//	pv NAME [DRIVER] [PV] | claim NAME [bound] [deleted] [SPEC] | attachment NAME NODE PV
//	pod NAME NODE [for=WORKLOAD[/SET]] [leaving] [ended] NEED... [SPEC]
//	delete KIND NAME | release WORKLOAD | reserve WORKLOAD SETS | adopt WORKLOAD NAME
//	fit SETS | without WORKLOAD,... SETS | admit WORKLOAD SETS
//	woken                    which refused admissions the changes since the last "woken" could help
//
// SETS is COUNT NEED... [+ COUNT NEED...] [SPEC], and they are named 0, 1 and so on. A NEED is RESOURCE=N, pool=P,
// port=N, scratch=[CLASS], or claim, ebs, gce, azure or cinder with names: ebs=a,v1..24.
func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		var s *scenario
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			var answers strings.Builder
			if d.Cmd == "new" {
				s = newScenario(t, d.CmdArgs)
				if s.warning != nil {
					fmt.Fprintln(&answers, s.warning)
				}
			}
			for line := range strings.Lines(d.Input) {
				if answer := s.do(line); answer != "" {
					fmt.Fprintln(&answers, answer)
				}
			}
			return answers.String()
		})
	})
}

type scenario struct {
	*Cluster
	t       testing.TB
	warning error
	// objects is by kind and name.
	objects map[[2]string]metav1.Object
	refused map[string]*Refusal
}

func newScenario(t testing.TB, args []datadriven.CmdArg) *scenario {
	var names []string
	environment := map[string]string{}
	for _, arg := range args {
		if len(arg.Vals) > 0 {
			environment[arg.Key] = arg.Vals[0]
		} else {
			names = append(names, arg.Key)
		}
	}
	plugins, warning := Plugins(func(name string) string { return environment[name] })
	if names != nil {
		plugins = slices.DeleteFunc(plugins, func(p Plugin) bool { return !slices.Contains(names, p.Name) })
		require.Len(t, plugins, len(names))
	}
	return &scenario{Cluster: New(plugins), t: t, warning: warning, objects: map[[2]string]metav1.Object{}, refused: map[string]*Refusal{}}
}

func keyOf(name string) types.NamespacedName {
	return types.NamespacedName{Namespace: "ns", Name: name}
}

func splitLine(line string) (words []string, document string) {
	if i := strings.Index(line, "{"); i >= 0 {
		line, document = line[:i], line[i:]
	}
	return strings.Fields(line), document
}

func (s *scenario) do(line string) (answer string) {
	words, document := splitLine(line)
	switch verb, words := words[0], words[1:]; verb {
	case "fit":
		return describe(s.Fit(s.podSets(words, document)))
	case "without":
		var victims []types.NamespacedName
		for name := range strings.SplitSeq(words[0], ",") {
			victims = append(victims, keyOf(name))
		}
		return describe(s.FitWithout(s.podSets(words[1:], document), victims))
	case "admit":
		podSets := s.podSets(words[1:], document)
		placement, refusal := s.Fit(podSets)
		if s.refused[words[0]] = refusal; refusal == nil {
			delete(s.refused, words[0])
			s.Reserve(keyOf(words[0]), podSets, placement)
		}
		return describe(placement, refusal)
	case "woken":
		return s.woken()
	case "reserve":
		s.Reserve(keyOf(words[0]), s.podSets(words[1:], document), nil)
	case "adopt":
		s.Adopt(keyOf(words[0]), words[1])
	case "release":
		s.Release(keyOf(words[0]))
	case "pod":
		s.bind(words, document)
	case "delete":
		if words[0] == "pod" {
			s.DeletePod(keyOf(words[1]))
		} else if object := s.objects[[2]string(words)]; object != nil {
			s.Delete(object)
		}
	default:
		object := s.object(verb, words[0], words[1:], document)
		object.SetName(words[0])
		s.objects[[2]string{verb, words[0]}] = object
		s.Set(object)
	}
	return ""
}

func describe(placement Placement, refusal *Refusal) string {
	if refusal != nil {
		text := refusal.String()
		if refusal.PodSet > 0 || refusal.Placed > 0 {
			text = fmt.Sprintf("set %d, after %d: %s", refusal.PodSet, refusal.Placed, text)
		}
		switch {
		case refusal.Err != nil:
			return "error: " + text
		case refusal.Unresolvable:
			return text + " (for good)"
		}
		return text
	}
	words := []string{"fits:"}
	for i, shares := range placement {
		if i > 0 {
			words = append(words, "+")
		}
		for _, share := range shares {
			words = append(words, fmt.Sprintf("%s=%d", share.Node, share.Count))
		}
	}
	return strings.Join(words, " ")
}

func (s *scenario) woken() string {
	changes, words := s.TakeChanges(), []string{"woken:"}
	for _, name := range slices.Sorted(maps.Keys(s.refused)) {
		if changes.CouldHelp(s.refused[name], false) {
			words = append(words, name)
		} else if changes.CouldHelp(s.refused[name], true) {
			words = append(words, name+"(to preempt)")
		}
	}
	return strings.Join(words, " ")
}

func (s *scenario) parse(document string, into any) {
	if document != "" {
		require.NoError(s.t, yaml.UnmarshalStrict([]byte(document), into))
	}
}

func (s *scenario) number(text string) int32 {
	n, err := strconv.ParseInt(text, 10, 32)
	require.NoError(s.t, err)
	return int32(n)
}

func (s *scenario) object(kind, name string, words []string, document string) metav1.Object {
	switch kind {
	case "node":
		return s.nodeObject(words, document)
	case "csinode":
		return s.csiNodeObject(words)
	case "driver":
		return &storagev1.CSIDriver{}
	case "class":
		class := &storagev1.StorageClass{Provisioner: words[0]}
		metav1.SetMetaDataAnnotation(&class.ObjectMeta, "storageclass.kubernetes.io/is-default-class", strconv.FormatBool(len(words) > 1))
		return class
	case "pv":
		volume := new(corev1.PersistentVolume)
		if s.parse(document, volume); len(words) > 0 {
			volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: words[0], VolumeHandle: name}
		}
		return volume
	case "claim":
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "ns"}}
		if s.parse(document, &claim.Spec); slices.Contains(words, "bound") {
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volumehelpers.AnnBindCompleted, "yes")
		}
		if slices.Contains(words, "deleted") {
			claim.DeletionTimestamp = new(metav1.Unix(1, 0))
		}
		return claim
	case "attachment":
		return &storagev1.VolumeAttachment{Spec: storagev1.VolumeAttachmentSpec{NodeName: words[0], Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &words[1]}}}
	}
	s.t.Fatalf("unknown command %q", kind)
	return nil
}

func (s *scenario) nodeObject(words []string, document string) *corev1.Node {
	node := new(corev1.Node)
	s.parse(document, node)
	node.Status.Allocatable = corev1.ResourceList{corev1.ResourcePods: resource.MustParse("110")}
	for _, word := range words {
		switch key, value, _ := strings.Cut(word, "="); key {
		case "type":
			metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelInstanceTypeStable, value)
		case "pool":
			metav1.SetMetaDataLabel(&node.ObjectMeta, key, value)
		default:
			node.Status.Allocatable[corev1.ResourceName(key)] = resource.MustParse(value)
		}
	}
	return node
}

func (s *scenario) csiNodeObject(words []string) *storagev1.CSINode {
	node := new(storagev1.CSINode)
	for _, word := range words {
		switch key, value, _ := strings.Cut(word, "="); {
		case key == "migrated":
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, corev1.MigratedPluginsAnnotationKey, value)
		case value == "":
			node.Spec.Drivers = append(node.Spec.Drivers, storagev1.CSINodeDriver{Name: key})
		default:
			node.Spec.Drivers = append(node.Spec.Drivers, storagev1.CSINodeDriver{Name: key, Allocatable: &storagev1.VolumeNodeResources{Count: new(s.number(value))}})
		}
	}
	return node
}

func (s *scenario) bind(words []string, document string) {
	var owner string
	var isLeaving, hasEnded bool
	needs := slices.DeleteFunc(slices.Clone(words[2:]), func(word string) bool {
		if name, found := strings.CutPrefix(word, "for="); found {
			owner = name
		}
		isLeaving, hasEnded = isLeaving || word == "leaving", hasEnded || word == "ended"
		return word == "leaving" || word == "ended" || strings.HasPrefix(word, "for=")
	})
	pod := s.podSet(needs, document).Pod
	pod.Name, pod.Spec.NodeName = words[0], words[1]
	if isLeaving {
		pod.DeletionTimestamp = new(metav1.Unix(1, 0))
	}
	if hasEnded {
		pod.Status.Phase = corev1.PodSucceeded
	}
	slim := NewPod(pod)
	if slim == nil {
		s.DeletePod(keyOf(pod.Name))
		return
	}
	slim.Workload, slim.PodSet, _ = strings.Cut(owner, "/")
	s.SetPod(slim)
}

func (s *scenario) podSets(words []string, document string) (podSets []PodSet) {
	for text := range strings.SplitSeq(strings.Join(words, " "), "+") {
		words := strings.Fields(text)
		set := s.podSet(words[1:], document)
		set.Name, set.Count = strconv.Itoa(len(podSets)), s.number(words[0])
		podSets = append(podSets, set)
	}
	return podSets
}

func (s *scenario) podSet(needs []string, document string) PodSet {
	set := PodSet{Pod: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns"}}, Requests: corev1.ResourceList{}}
	spec, container := &set.Pod.Spec, corev1.Container{Resources: corev1.ResourceRequirements{Requests: set.Requests}}
	s.parse(document, spec)
	for _, need := range needs {
		switch key, value, _ := strings.Cut(need, "="); key {
		case "pool":
			set.NodeLabels = map[string]string{key: value}
		case "port":
			container.Ports = append(container.Ports, corev1.ContainerPort{HostPort: s.number(value)})
		case "scratch", "claim", "ebs", "gce", "azure", "cinder":
			for _, name := range s.names(value) {
				spec.Volumes = append(spec.Volumes, corev1.Volume{Name: strconv.Itoa(len(spec.Volumes)), VolumeSource: volumeSource(key, name)})
			}
		default:
			set.Requests[corev1.ResourceName(key)] = resource.MustParse(value)
		}
	}
	spec.Containers = append(spec.Containers, container)
	return set
}

// names expands "a,v1..3" to a, v1, v2 and v3.
func (s *scenario) names(list string) (names []string) {
	for item := range strings.SplitSeq(list, ",") {
		prefix, last, isRange := strings.Cut(item, "1..")
		if !isRange {
			names = append(names, item)
			continue
		}
		for i := range s.number(last) {
			names = append(names, fmt.Sprint(prefix, i+1))
		}
	}
	return names
}

func volumeSource(kind, name string) corev1.VolumeSource {
	switch kind {
	case "claim":
		return corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}
	case "ebs":
		return corev1.VolumeSource{AWSElasticBlockStore: &corev1.AWSElasticBlockStoreVolumeSource{VolumeID: name}}
	case "gce":
		return corev1.VolumeSource{GCEPersistentDisk: &corev1.GCEPersistentDiskVolumeSource{PDName: name}}
	case "azure":
		return corev1.VolumeSource{AzureDisk: &corev1.AzureDiskVolumeSource{DiskName: name, DataDiskURI: "uri/" + name}}
	case "cinder":
		return corev1.VolumeSource{Cinder: &corev1.CinderVolumeSource{VolumeID: name}}
	}
	template := new(corev1.PersistentVolumeClaimTemplate)
	if name != "" {
		template.Spec.StorageClassName = &name
	}
	return corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: template}}
}
