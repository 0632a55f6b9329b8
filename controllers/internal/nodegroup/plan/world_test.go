package plan

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/internal/nodefit"
	"sluice.dev/sluice/internal/provisioning"
)

const (
	// protectedLabel is on the Pods that a test knows must never be evicted.
	protectedLabel = "protected"
	bootTime       = time.Minute
)

// world plays the host, its scheduler and a provider, with no code of the planner's. It fails the test when a
// plan breaks a bound, evicts a protected Pod, or costs a node that is in use.
type world struct {
	testing.TB
	now     time.Time
	options Options
	// State has what only tests change. The rest is filled in for each plan.
	State
	pools []*pool
	nodes map[string]*corev1.Node
	csi   map[string]*storagev1.CSINode
	pods  []*corev1.Pod

	// mayWrite is asked before each write of a plan. After a no, the rest of the plan is dropped.
	mayWrite  func() bool
	writes    int
	last      Plan
	decisions []string
	evicted   []string
	serial    int
}

// pool is a NodeGroup and its provider.
type pool struct {
	*v1alpha1.NodeGroup
	Target
	// real is the nodes that it makes, whatever the template says.
	real                v1alpha1.NodeTemplate
	due                 map[string]time.Time
	neverJoins, isStuck bool
	refuses             bool
	resizes             []int32
}

// newWorld takes the fields of a clusterAutoscaler block, and reads them as the server does.
func newWorld(t testing.TB, fields ...string) *world {
	file := filepath.Join(t.TempDir(), "config.yaml")
	text := "{apiVersion: sluice.dev/v1alpha1, kind: Configuration, clusterAutoscaler: {" + strings.Join(append(fields, "enabled: true"), ", ") + "}}"
	require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
	settings, _, err := config.Options{File: file}.Load()
	require.NoError(t, err)
	plugins, _ := nodefit.Plugins(func(string) string { return "" })
	return &world{
		TB: t, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), options: OptionsOf(settings.ClusterAutoscaler, plugins),
		nodes: map[string]*corev1.Node{}, csi: map[string]*storagev1.CSINode{}, mayWrite: func() bool { return true },
	}
}

func parse[T any](t testing.TB, text string) *T {
	object := new(T)
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), object))
	return object
}

// resources reads "CPU MEMORY [GPUS]".
func resources(text string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for i, amount := range strings.Fields(text) {
		list[[]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, nvidiaGPU}[i]] = resource.MustParse(amount)
	}
	return list
}

func (w *world) meta(name string) metav1.ObjectMeta {
	w.serial++
	return metav1.ObjectMeta{Namespace: "team", Name: name, UID: types.UID(fmt.Sprint("uid-", w.serial)), CreationTimestamp: metav1.NewTime(w.now)}
}

// pool adds an empty group of at most 10 nodes, with a true template.
func (w *world) pool(name, room string) *pool {
	p := &pool{due: map[string]time.Time{}, real: v1alpha1.NodeTemplate{Allocatable: resources(room)}, NodeGroup: &v1alpha1.NodeGroup{
		ObjectMeta: w.meta(name),
		Spec: v1alpha1.NodeGroupSpec{
			ScaleTargetRef: v1alpha1.ScaleTargetRef{APIVersion: "cluster.x-k8s.io/v1beta2", Kind: "MachineDeployment", Name: name},
			MaxSize:        new(int32(10)), NodeSelector: map[string]string{"pool": name},
		},
	}}
	p.Spec.Template = &p.real
	w.pools = append(w.pools, p)
	return p
}

// filled gives a pool nodes that came two hours ago, named NAME-0 and so on.
func (w *world) filled(p *pool, size int32) *pool {
	now := w.now
	p.Replicas, w.now = size, now.Add(-2*time.Hour)
	w.provide(p)
	w.now = w.now.Add(bootTime)
	w.provide(p)
	w.now = now
	return p
}

// fixed adds a node of no group.
func (w *world) fixed(name, room string) {
	w.join(name, nil, v1alpha1.NodeTemplate{Allocatable: resources(room)})
}

func (w *world) join(name string, selected map[string]string, t v1alpha1.NodeTemplate) {
	node := &corev1.Node{ObjectMeta: w.meta(name), Spec: corev1.NodeSpec{ProviderID: "test://" + name, Taints: slices.Clone(t.Taints)}}
	node.Namespace, node.Labels = "", labels.Merge(labels.Merge(t.Labels, selected), labels.Set{corev1.LabelHostname: name})
	node.Status.Allocatable, node.Status.Conditions = t.Allocatable.DeepCopy(), []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	node.Status.Allocatable[corev1.ResourcePods] = resource.MustParse("110")
	w.nodes[name], w.csi[name] = node, &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: name}}
	for driver, limit := range t.VolumeLimits {
		w.csi[name].Spec.Drivers = append(w.csi[name].Spec.Drivers, storagev1.CSINodeDriver{Name: driver, Allocatable: &storagev1.VolumeNodeResources{Count: &limit}})
	}
}

type podEdit = func(*corev1.Pod)

func on(node string) podEdit { return func(pod *corev1.Pod) { pod.Spec.NodeName = node } }

func annotated(key, value string) podEdit {
	return func(pod *corev1.Pod) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value) }
}

func labelled(key, value string) podEdit {
	return func(pod *corev1.Pod) { metav1.SetMetaDataLabel(&pod.ObjectMeta, key, value) }
}

func ownedBy(kind string, uid types.UID) podEdit {
	return func(pod *corev1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: kind, UID: uid, Controller: new(true)}}
	}
}

func bare(pod *corev1.Pod) { pod.OwnerReferences = nil }

func system(pod *corev1.Pod) { pod.Namespace = metav1.NamespaceSystem }

// with sets fields of the spec.
func (w *world) with(spec string) podEdit {
	return func(pod *corev1.Pod) { require.NoError(w, yaml.UnmarshalStrict([]byte(spec), &pod.Spec)) }
}

func (w *world) newPod(name, requests string, edits ...podEdit) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: w.meta(name), Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: resources(requests)}}}}}
	ownedBy("ReplicaSet", "")(pod)
	for _, edit := range edits {
		edit(pod)
	}
	return pod
}

// add creates Pods of a ReplicaSet, named NAME-0 and so on.
func (w *world) add(count int, name, requests string, edits ...podEdit) {
	for i := range count {
		w.pods = append(w.pods, w.newPod(fmt.Sprint(name, "-", i), requests, edits...))
	}
}

// end deletes the Pods that add has made under a name.
func (w *world) end(name string) {
	w.pods = slices.DeleteFunc(w.pods, func(pod *corev1.Pod) bool { return strings.HasPrefix(pod.Name, name+"-") })
}

// ask creates an atomic request.
func (w *world) ask(count int32, name, requests string, edits ...podEdit) *provisioning.Request {
	r := &provisioning.Request{ObjectMeta: w.meta(name), Spec: provisioning.Spec{ClassName: provisioning.AtomicClass}}
	w.Requests = append(w.Requests, r)
	w.askToo(r, count, requests, edits...)
	return r
}

func (w *world) askToo(r *provisioning.Request, count int32, requests string, edits ...podEdit) {
	name := fmt.Sprint(r.Name, "-", len(r.Spec.PodSets))
	pod := w.newPod(name, requests, edits...)
	w.Templates = append(w.Templates, &corev1.PodTemplate{ObjectMeta: w.meta(name), Template: corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}})
	r.Spec.PodSets = append(r.Spec.PodSets, provisioning.PodSet{Template: provisioning.TemplateRef{Name: name}, Count: count})
}

func conditionText(conditions []metav1.Condition, conditionType string) string {
	c := meta.FindStatusCondition(conditions, conditionType)
	if c == nil {
		return ""
	}
	return fmt.Sprintf("%s %s: %s", c.Status, c.Reason, c.Message)
}

func provisioned(r *provisioning.Request) string {
	return conditionText(r.Status.Conditions, provisioning.Provisioned)
}

func (w *world) state() *State {
	state := w.State
	state.Nodes, state.Storage = slices.Collect(maps.Values(w.nodes)), slices.Clone(w.Storage)
	for _, csi := range w.csi {
		state.Storage = append(state.Storage, csi)
	}
	for _, pod := range w.pods {
		state.Pods = append(state.Pods, NewPod(pod))
	}
	for _, p := range w.pools {
		target := p.Target
		if target.Machines = nil; target.GrowOnly == "" && target.Fault == "" {
			for _, m := range p.Machines {
				target.Machines = append(target.Machines, new(*m))
			}
		}
		state.Groups = append(state.Groups, Group{p.NodeGroup, target})
	}
	return &state
}

// run lets time pass. It plans only when something has changed, or when the last plan has asked for it.
func (w *world) run(d time.Duration) {
	w.Helper()
	for end := w.now.Add(d); ; {
		w.settle()
		next := end
		for _, p := range w.pools {
			for _, due := range p.due {
				if due.After(w.now) && due.Before(next) {
					next = due
				}
			}
		}
		if !w.last.Next.IsZero() && w.last.Next.Before(next) {
			next = w.last.Next
		}
		if !w.now.Before(end) {
			return
		}
		require.True(w, next.After(w.now), "a plan wants the next one in the past")
		w.now = next
	}
}

// soon runs for just long enough that a new Pod counts.
func (w *world) soon() {
	w.Helper()
	w.run(time.Millisecond)
}

func (w *world) settle() {
	w.Helper()
	for round := 0; ; round++ {
		require.Less(w, round, 100, "the plans do not come to rest: %v", w.decisions)
		for _, p := range w.pools {
			w.provide(p)
		}
		w.schedule()
		before := w.writes
		if w.last = Make(w.options, w.state(), w.now); w.carryOut(w.last) && w.writes == before {
			return
		}
	}
}

func (w *world) write(do func()) bool {
	if !w.mayWrite() {
		w.now = w.now.Add(time.Microsecond)
		return false
	}
	w.writes++
	do()
	return true
}

func (w *world) carryOut(plan Plan) (isDone bool) {
	var writes []func()
	setNode := func(node *corev1.Node) func() { return func() { w.nodes[node.Name] = node } }
	for _, g := range plan.Groups {
		p := w.pools[slices.IndexFunc(w.pools, func(p *pool) bool { return p.Name == g.Group.Name })]
		require.True(w, g.IsChanged || g.Resize == nil && g.Evictions == nil, "the host is written, and the store is not")
		if g.IsChanged {
			writes = append(writes, func() { w.store(p, g) })
		}
		if g.Resize != nil {
			writes = append(writes, func() { w.resize(p, g.Resize) })
		}
		for _, node := range g.Nodes {
			writes = append(writes, setNode(node))
		}
		for _, e := range g.Evictions {
			if pod := w.pods[slices.IndexFunc(w.pods, func(pod *corev1.Pod) bool { return pod.UID == e.Pod.UID })]; w.mayEvict(pod) {
				writes = append(writes, func() { w.evict(pod) })
			}
		}
		for _, m := range g.Machines {
			writes = append(writes, func() {
				p.Machines[slices.IndexFunc(p.Machines, func(other *Machine) bool { return other.Name == m.Name })].IsMarked = !m.IsMarked
			})
		}
	}
	for _, node := range plan.Nodes {
		writes = append(writes, setNode(node))
	}
	for _, a := range plan.Answers {
		writes = append(writes, func() {
			r := w.Requests[slices.IndexFunc(w.Requests, func(r *provisioning.Request) bool { return r.UID == a.Request.UID })]
			r.Status = stored(w, a.Request.Status)
		})
	}
	return !slices.ContainsFunc(writes, func(do func()) bool { return !w.write(do) })
}

// stored keeps of a value what its JSON does.
func stored[T any](t testing.TB, value T) (kept T) {
	encoded, err := json.Marshal(value)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(encoded, &kept))
	return kept
}

func (w *world) store(p *pool, g GroupPlan) {
	p.Status, p.Refusal = stored(w, g.Group.Status), ""
	for _, d := range g.Decisions {
		w.decisions = append(w.decisions, d.Reason+": "+d.Message)
	}
}

func (w *world) resize(p *pool, r *Resize) {
	if p.refuses {
		p.Refusal = "forbidden"
		return
	}
	if r.To > p.Replicas {
		require.LessOrEqual(w, r.To, *p.Spec.MaxSize)
	} else {
		require.GreaterOrEqual(w, r.To, p.Spec.MinSize)
	}
	p.Replicas, p.resizes, w.decisions = r.To, append(p.resizes, r.To), append(w.decisions, r.Decision.Reason+": "+r.Decision.Message)
}

func (w *world) mayEvict(pod *corev1.Pod) bool {
	require.NotContains(w, pod.Labels, protectedLabel, "evicting %s", pod.Name)
	for _, budget := range w.Budgets {
		if labels.SelectorFromSet(budget.Spec.Selector.MatchLabels).Matches(labels.Set(pod.Labels)) && budget.Status.DisruptionsAllowed < 1 {
			return false
		}
	}
	return true
}

// evict has the Pod's owner replace it at once.
func (w *world) evict(pod *corev1.Pod) {
	w.evicted = append(w.evicted, pod.Name)
	fresh := w.meta(pod.Name)
	pod.UID, pod.CreationTimestamp, pod.Spec.NodeName = fresh.UID, fresh.CreationTimestamp, ""
}

func (w *world) provide(p *pool) {
	for len(p.Machines) < int(p.Replicas) && !p.isStuck {
		m := &Machine{Name: fmt.Sprint(p.Name, "-", len(p.due))}
		p.Machines, p.due[m.Name] = append(p.Machines, m), w.now.Add(bootTime)
	}
	for len(p.Machines) > int(p.Replicas) && !p.isStuck {
		i := slices.IndexFunc(p.Machines, func(m *Machine) bool { return m.IsMarked })
		if i < 0 {
			require.False(w, slices.ContainsFunc(p.Machines, func(m *Machine) bool { return m.ProviderID != "" }), "%s is left to choose among machines with nodes", p.Name)
			i = 0
		}
		name := p.Machines[i].Name
		for _, pod := range w.podsOn(name) {
			kind := cmp.Or(metav1.GetControllerOf(pod), new(metav1.OwnerReference)).Kind
			require.True(w, kind == "DaemonSet" || pod.Annotations[corev1.MirrorPodAnnotationKey] != "" || pod.DeletionTimestamp != nil, "%s goes with %s", name, pod.Name)
		}
		w.pods = slices.DeleteFunc(w.pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == name })
		p.Machines = slices.Delete(p.Machines, i, i+1)
		delete(w.nodes, name)
		delete(w.csi, name)
	}
	p.Made = int32(len(p.Machines))
	for _, m := range p.Machines {
		// One that joined between the resize and its deletion could get a pod that no plan can save.
		isDoomed := m.IsMarked && len(p.Machines) > int(p.Replicas)
		if m.ProviderID == "" && !isDoomed && !p.neverJoins && !w.now.Before(p.due[m.Name]) {
			m.ProviderID = "test://" + m.Name
			w.join(m.Name, p.Spec.NodeSelector, p.real)
		}
	}
}

func (w *world) podsOn(node string) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(w.pods), func(pod *corev1.Pod) bool { return pod.Spec.NodeName != node })
}

// schedule binds each Pod to the first node by name. It knows resources, selectors, taints and cordons.
func (w *world) schedule() {
	for _, pod := range w.podsOn("") {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}}
		for _, name := range slices.Sorted(maps.Keys(w.nodes)) {
			if w.takes(w.nodes[name], pod) {
				pod.Spec.NodeName, pod.Status.Conditions = name, nil
				break
			}
		}
	}
}

func (w *world) takes(node *corev1.Node, pod *corev1.Pod) bool {
	repels := func(taint corev1.Taint) bool {
		return taint.Effect == corev1.TaintEffectNoSchedule && !slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == taint.Key })
	}
	neighbours := w.podsOn(node.Name)
	if node.Spec.Unschedulable || node.Status.Conditions[0].Status != corev1.ConditionTrue || slices.ContainsFunc(node.Spec.Taints, repels) ||
		!labels.SelectorFromSet(pod.Spec.NodeSelector).Matches(labels.Set(node.Labels)) ||
		pod.Spec.Affinity != nil && slices.ContainsFunc(neighbours, func(other *corev1.Pod) bool { return other.Spec.Affinity != nil }) {
		return false
	}
	for name, wanted := range pod.Spec.Containers[0].Resources.Requests {
		wanted = wanted.DeepCopy()
		for _, other := range neighbours {
			wanted.Add(other.Spec.Containers[0].Resources.Requests[name])
		}
		if wanted.Cmp(node.Status.Allocatable[name]) > 0 {
			return false
		}
	}
	return true
}

// sizes is such as "a=1 b=0".
func (w *world) sizes() string {
	var sizes []string
	for _, p := range w.pools {
		sizes = append(sizes, fmt.Sprintf("%s=%d", p.Name, p.Replicas))
	}
	return strings.Join(sizes, " ")
}

// marks lists a node's taints, and its cordon.
func (w *world) marks(node string) (marks []string) {
	for _, taint := range w.nodes[node].Spec.Taints {
		marks = append(marks, taint.Key)
	}
	if w.nodes[node].Spec.Unschedulable {
		marks = append(marks, "cordoned")
	}
	return marks
}

func (w *world) requireClean() {
	w.Helper()
	for name := range w.nodes {
		require.NotContains(w, w.marks(name), removalTaint, name)
		require.NotContains(w, w.marks(name), "cordoned", name)
	}
	for _, p := range w.pools {
		require.Empty(w, p.Status.Removals, p.Name)
		require.False(w, slices.ContainsFunc(p.Machines, func(m *Machine) bool { return m.IsMarked }), p.Name)
	}
}

func (w *world) notices() (notices []string) {
	for _, n := range w.last.Notices {
		notices = append(notices, n.Reason+": "+n.Message)
	}
	slices.Sort(notices)
	return slices.Compact(notices)
}
