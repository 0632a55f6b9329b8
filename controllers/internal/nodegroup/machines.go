package nodegroup

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/controllers/internal/nodegroup/plan"
	"sluice.dev/sluice/internal/host"
	"sluice.dev/sluice/internal/inform"
)

const (
	clusterAPIGroup = "cluster.x-k8s.io"
	// deleteAnnotation, with any value, makes a Machine the first to go when its set shrinks. Sluice's has its name.
	deleteAnnotation = clusterAPIGroup + "/delete-machine"
)

func isClusterAPI(ref v1alpha1.ScaleTargetRef) bool {
	return versionOf(ref).Group == clusterAPIGroup && (ref.Kind == "MachineDeployment" || ref.Kind == "MachineSet")
}

func machinesOf(ref v1alpha1.ScaleTargetRef) schema.GroupVersionResource {
	return versionOf(ref).WithResource("machines")
}

// machines follows Cluster API's Machines, in each version that a group has named.
type machines struct {
	client   dynamic.Interface
	launch   func(func())
	changed  func()
	versions map[schema.GroupVersionResource]*machineWatch
}

// machineWatch has an informer, or else why it had none at the last attempt.
type machineWatch struct {
	informer cache.SharedIndexInformer
	fault    error
	due      time.Time
}

func newMachines(client dynamic.Interface, launch func(func()), changed func()) *machines {
	return &machines{client: client, launch: launch, changed: changed, versions: map[schema.GroupVersionResource]*machineWatch{}}
}

// of returns a target's Machines, or why the group can only grow.
func (m *machines) of(ctx context.Context, t *target) (found []*plan.Machine, growOnly string) {
	if !isClusterAPI(t.ref) {
		return nil, "only Cluster API's MachineDeployments and MachineSets let the machine to go be named"
	}
	selector, err := labels.Parse(t.scale.Status.Selector)
	if err != nil || selector.Empty() {
		return nil, "the target's status has no selector for its Machines"
	}
	informer, err := m.watch(ctx, machinesOf(t.ref))
	if err != nil {
		return nil, "its Machines cannot be listed: " + err.Error()
	}
	for _, item := range objectsOf[*slim[*plan.Machine]](informer) {
		if item.Namespace == t.ref.Namespace && selector.Matches(labels.Set(item.Labels)) {
			found = append(found, item.record)
		}
	}
	return found, ""
}

// watch returns an informer that is filled, and runs until ctx ends.
func (m *machines) watch(ctx context.Context, resource schema.GroupVersionResource) (cache.SharedIndexInformer, error) {
	w := m.versions[resource]
	if w == nil || w.fault != nil && time.Now().After(w.due) {
		w = &machineWatch{due: time.Now().Add(targetInterval)}
		w.informer, w.fault = m.start(ctx, resource)
		m.versions[resource] = w
	}
	return w.informer, w.fault
}

func (m *machines) start(ctx context.Context, resource schema.GroupVersionResource) (cache.SharedIndexInformer, error) {
	informer := dynamicinformer.NewFilteredDynamicInformer(m.client, resource, metav1.NamespaceAll, 0, nil, nil).Informer()
	err := inform.OnChange(informer, func(old, now *slim[*plan.Machine]) {
		if old == nil || now == nil || differ(*old.record, *now.record) {
			m.changed()
		}
	})
	// Until it is filled, the first failure ends it, and is the answer. After that it tries again by itself.
	running, stop := context.WithCancelCause(ctx)
	err = errors.Join(err, informer.SetTransform(shrinkMachine), informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *cache.Reflector, err error) {
		if informer.HasSynced() {
			cache.DefaultWatchErrorHandler(ctx, r, err)
		} else {
			stop(err)
		}
	}))
	if err != nil {
		stop(err)
		return nil, err
	}
	m.launch(func() { informer.RunWithContext(running) })
	cache.WaitFor(running, "", informer.HasSyncedChecker())
	return informer, context.Cause(running)
}

func differ(a, b plan.Machine) bool {
	a.ResourceVersion = b.ResourceVersion
	return a != b
}

func shrinkMachine(object any) (any, error) {
	u, isWhole := object.(*unstructured.Unstructured)
	if !isWhole {
		return object, nil
	}
	value, isAnnotated := u.GetAnnotations()[deleteAnnotation]
	m := &plan.Machine{
		Namespace: u.GetNamespace(), Name: u.GetName(), ResourceVersion: u.GetResourceVersion(),
		IsMarked: value == host.Name, IsMarkedByAnother: isAnnotated && value != host.Name, IsDeleting: u.GetDeletionTimestamp() != nil,
	}
	m.ProviderID, _, _ = unstructured.NestedString(u.Object, "spec", "providerID")
	m.Node, _, _ = unstructured.NestedString(u.Object, "status", "nodeRef", "name")
	if owner := metav1.GetControllerOf(u); owner != nil {
		m.Set = owner.UID
	}
	item := slimOf(u, m)
	item.Labels = u.GetLabels()
	return item, nil
}

// toggle marks a Machine that is not marked, and the reverse, unless it has changed.
func (m *machines) toggle(ctx context.Context, ref v1alpha1.ScaleTargetRef, machine *plan.Machine) error {
	value := `"` + host.Name + `"`
	if machine.IsMarked {
		value = "null"
	}
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"annotations":{%q:%s}}}`, machine.ResourceVersion, deleteAnnotation, value)
	_, err := m.client.Resource(machinesOf(ref)).Namespace(machine.Namespace).Patch(ctx, machine.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: host.Name})
	return err
}
