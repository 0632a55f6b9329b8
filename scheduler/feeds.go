package scheduler

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/nodefit"
	"sluice.dev/sluice/scheduler/internal/decision"
)

func nodesResource() schema.GroupVersionResource {
	return corev1.SchemeGroupVersion.WithResource("nodes")
}

func podsResource() schema.GroupVersionResource {
	return corev1.SchemeGroupVersion.WithResource("pods")
}

// source is how to watch one of the host's resources.
type source struct {
	client   rest.Interface
	example  client.Object
	selector fields.Selector
}

// feeds brings the host's Nodes, Pods and storage objects to the state, for as long as something needs them.
// It belongs to the loop.
type feeds struct {
	state   *decision.State
	inbox   *mailbox[func()]
	sources map[schema.GroupVersionResource]source
	// always is what WorkloadFilters read, and forNodeFit what the plugins for nodes do.
	always, forNodeFit sets.Set[schema.GroupVersionResource]
	running            map[schema.GroupVersionResource]*feed
}

func newFeeds(host kubernetes.Interface, state *decision.State, inbox *mailbox[func()]) *feeds {
	core, inCore := host.CoreV1().RESTClient(), corev1.SchemeGroupVersion.WithResource
	storage, inStorage := host.StorageV1().RESTClient(), storagev1.SchemeGroupVersion.WithResource
	all, takesRoom := fields.Everything(), fields.ParseSelectorOrDie("spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed")
	return &feeds{
		state: state, inbox: inbox, running: map[schema.GroupVersionResource]*feed{},
		always: sets.New[schema.GroupVersionResource](), forNodeFit: sets.New[schema.GroupVersionResource](),
		sources: map[schema.GroupVersionResource]source{
			nodesResource():                  {core, new(corev1.Node), all},
			podsResource():                   {core, new(corev1.Pod), takesRoom},
			inCore("persistentvolumeclaims"): {core, new(corev1.PersistentVolumeClaim), all},
			inCore("persistentvolumes"):      {core, new(corev1.PersistentVolume), all},
			inStorage("csidrivers"):          {storage, new(storagev1.CSIDriver), all},
			inStorage("csinodes"):            {storage, new(storagev1.CSINode), all},
			inStorage("storageclasses"):      {storage, new(storagev1.StorageClass), all},
			inStorage("volumeattachments"):   {storage, new(storagev1.VolumeAttachment), all},
		},
	}
}

// adjust starts and stops feeds as the state needs them. Nothing may be decided while it returns false.
func (f *feeds) adjust(ctx context.Context, background *sync.WaitGroup) (mayDecide bool) {
	needsNodes := f.state.NeedsNodes()
	if !needsNodes && len(f.always) == 0 && len(f.running) == 0 {
		return true
	}
	mayDecide, nodesAreKnown := true, true
	for resource, source := range f.sources {
		running := f.running[resource]
		switch wanted := f.always.Has(resource) || needsNodes && f.forNodeFit.Has(resource); {
		case wanted && running == nil:
			running = &feed{state: f.state, inbox: f.inbox, example: source.example, known: sets.New[types.NamespacedName]()}
			f.running[resource] = running
			running.start(ctx, background, cache.NewListWatchFromClient(source.client, resource.Resource, metav1.NamespaceAll, source.selector))
		case !wanted && running != nil:
			running.stop()
			delete(f.running, resource)
			continue
		case !wanted:
			continue
		}
		nodesAreKnown = nodesAreKnown && running.isFilled
		mayDecide = mayDecide && (running.isFilled || !f.always.Has(resource))
	}
	f.state.AwaitNodes(!nodesAreKnown)
	return mayDecide
}

// feed is the store of a reflector. Unlike an informer's it keeps only names, since the state has all that matters.
type feed struct {
	state   *decision.State
	inbox   *mailbox[func()]
	example client.Object

	// These belong to the loop. known is nil once the feed has stopped.
	cancel   context.CancelFunc
	known    sets.Set[types.NamespacedName]
	isFilled bool
}

var _ cache.TransformingStore = (*feed)(nil)

func (f *feed) start(ctx context.Context, background *sync.WaitGroup, source cache.ListerWatcher) {
	ctx, f.cancel = context.WithCancel(ctx)
	reflector := cache.NewReflectorWithOptions(source, f.example, f, cache.ReflectorOptions{})
	background.Go(func() { reflector.RunWithContext(ctx) })
}

func (f *feed) stop() {
	f.cancel()
	for name := range f.known {
		f.remove(name)
	}
	f.known = nil
}

// item is what is kept of an object: all but its bulk, or the slim form of a Pod. It has neither for a Pod that
// takes no room.
type item struct {
	name   types.NamespacedName
	object client.Object
	pod    *nodefit.Pod
}

// GetObjectMeta is how the reflector names an item while it gathers the first ones.
func (i *item) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{Namespace: i.name.Namespace, Name: i.name.Name}
}

func itemOf(received any) *item {
	if made, ok := received.(*item); ok {
		return made
	}
	object := received.(client.Object)
	i := &item{name: types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}}
	if pod, ok := object.(*corev1.Pod); ok {
		i.pod = decision.SlimPod(pod)
	} else {
		nodefit.Trim(object)
		i.object = object
	}
	return i
}

func (f *feed) Transformer() cache.TransformFunc {
	return func(received any) (any, error) { return itemOf(received), nil }
}

func (f *feed) Add(received any) error { return f.Update(received) }
func (f *feed) Resync() error          { return nil }

func (f *feed) Update(received any) error {
	i := itemOf(received)
	return f.onLoop(func() { f.put(i) })
}

func (f *feed) Delete(received any) error {
	name := itemOf(received).name
	return f.onLoop(func() { f.remove(name) })
}

func (f *feed) Replace(received []any, _ string) error {
	items := make([]*item, len(received))
	for i := range received {
		items[i] = itemOf(received[i])
	}
	return f.onLoop(func() {
		gone := f.known
		f.known, f.isFilled = make(sets.Set[types.NamespacedName], len(items)), true
		for _, i := range items {
			gone.Delete(i.name)
			f.put(i)
		}
		for name := range gone {
			f.remove(name)
		}
	})
}

func (f *feed) onLoop(step func()) error {
	f.inbox.put(func() {
		if f.known != nil {
			step()
		}
	})
	return nil
}

func (f *feed) put(i *item) {
	switch f.known.Insert(i.name); {
	case i.object != nil:
		f.state.Put(i.object)
	case i.pod != nil:
		f.state.PutPod(i.pod)
	default:
		f.remove(i.name)
	}
}

func (f *feed) remove(name types.NamespacedName) {
	f.known.Delete(name)
	if _, isPod := f.example.(*corev1.Pod); isPod {
		f.state.DeletePod(name)
		return
	}
	object := client.ShallowCopy(f.example)
	object.SetNamespace(name.Namespace)
	object.SetName(name.Name)
	f.state.Delete(object)
}
