package jobs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/client"
)

// key names a job. Without a kind, it names a Workload that may be an orphan.
type key struct {
	kind            schema.GroupKind
	namespace, name string
}

func (k key) String() string { return k.kind.Kind + " " + k.namespace + "/" + k.name }

// view gathers the facts about jobs, from caches or afresh.
type view struct {
	*Scope
	client client.Client
	cache  *client.Cache
	kinds  map[schema.GroupKind]*watched

	lock sync.Mutex
	// workloads is by job and name.
	workloads map[key]map[string]*kueue.Workload
}

func newView(scope *Scope, c client.Client, objects *client.Cache) *view {
	v := &view{Scope: scope, client: c, cache: objects, kinds: map[schema.GroupKind]*watched{}, workloads: map[key]map[string]*kueue.Workload{}}
	for _, adapter := range scope.adapters {
		if queuer, ok := adapter.(Queuer); ok {
			v.kinds[adapter.Kind().GroupKind()] = newWatched(queuer)
		}
	}
	return v
}

// selector is for the objects that can be managed.
func (v *view) selector(kind Kind) string {
	if kind.Marker != "" || v.settings.ManageJobsWithoutQueueName {
		return kind.Marker
	}
	return QueueLabel
}

// jobOf reports false for a Workload that is none of an adapter's.
func (v *view) jobOf(w *kueue.Workload) (key, bool) {
	owners := w.OwnerReferences
	if parent := ParentOf(w); parent != nil && v.parentKind(*parent) != nil {
		owners = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod"}}
	}
	if controller := metav1.GetControllerOfNoCopy(w); controller != nil {
		owners = []metav1.OwnerReference{*controller}
	}
	for _, owner := range owners {
		if queuer := v.queuerOf(&owner); queuer != nil {
			return key{queuer.Kind().GroupKind(), w.Namespace, queuer.NameFor(w, owner)}, true
		}
	}
	return key{namespace: w.Namespace, name: w.Name}, isOrphan(w)
}

// file notes a change to a Workload, and returns the jobs that it concerns.
func (v *view) file(change client.Change) (keys []key) {
	v.lock.Lock()
	defer v.lock.Unlock()
	if old, ok := change.Old.(*kueue.Workload); ok {
		if k, ok := v.jobOf(old); ok {
			if delete(v.workloads[k], old.Name); len(v.workloads[k]) == 0 {
				delete(v.workloads, k)
			}
			keys = append(keys, k)
		}
	}
	if w, ok := change.New.(*kueue.Workload); ok {
		if k, ok := v.jobOf(w); ok {
			if v.workloads[k] == nil {
				v.workloads[k] = map[string]*kueue.Workload{}
			}
			v.workloads[k][w.Name], keys = w, append(keys, k)
		}
	}
	return slices.Compact(keys)
}

func (v *view) workloadsOf(k key) []*kueue.Workload {
	v.lock.Lock()
	defer v.lock.Unlock()
	return slices.Collect(maps.Values(v.workloads[k]))
}

func (v *view) objectsOf(k key) []Object {
	// The only error is for an index that does not exist.
	items, _ := v.kinds[k.kind].objects().ByIndex(jobIndex, k.String())
	return oldestFirst(items)
}

// jobsIn returns the jobs of some kinds in a namespace, or in all, in the order of their arrival.
func jobsIn(namespace string, kinds map[schema.GroupKind]*watched) []key {
	var found line
	for _, kind := range kinds {
		// With the index in place, and objects that have metadata, this cannot fail.
		_ = cache.ListAllByNamespace(kind.objects(), namespace, labels.Everything(), func(item any) { found.add(kind.keyOf(item.(Object)), item.(Object)) })
	}
	return found.keys()
}

// allJobs also has those of which only a Workload is left, and the orphans.
func (v *view) allJobs() []key {
	return v.withFiled(jobsIn(metav1.NamespaceAll, v.kinds), func(key) bool { return true })
}

// jobsOf is allJobs for one kind.
func (v *view) jobsOf(kind *watched) []key {
	name := kind.Kind().GroupKind()
	return v.withFiled(jobsIn(metav1.NamespaceAll, map[schema.GroupKind]*watched{name: kind}), func(k key) bool { return k.kind == name })
}

func (v *view) withFiled(keys []key, wanted func(key) bool) []key {
	known := sets.New(keys...)
	v.lock.Lock()
	defer v.lock.Unlock()
	for k := range v.workloads {
		if wanted(k) && !known.Has(k) {
			keys = append(keys, k)
		}
	}
	return keys
}

// cachedFacts does no I/O, and so leaves the ancestor out.
func (v *view) cachedFacts(k key, m mode) facts {
	f := facts{
		adapter: v.kinds[k.kind].Queuer, objects: v.objectsOf(k), workloads: v.workloadsOf(k),
		selected: v.selects(client.Get[*corev1.Namespace](v.cache, "", k.namespace)),
		mode:     m, catalog: v, settings: v.settings, now: time.Now(),
	}
	if len(f.objects) > 0 && len(f.workloads) == 0 {
		f.namesake = client.Get[*kueue.Workload](v.cache, k.namespace, situationOf(f).workloadName)
	}
	return f
}

// liveFacts reads the job and its Workloads from where they are stored.
func (v *view) liveFacts(ctx context.Context, k key, m mode, depth proof) (f facts, err error) {
	f = v.cachedFacts(k, m)
	if f.objects, err = v.liveObjects(ctx, k); err != nil {
		return f, fmt.Errorf("reading %v: %w", k, err)
	}
	s := situationOf(f)
	names := []string{s.workloadName}
	for _, w := range f.workloads {
		names = append(names, w.Name)
	}
	slices.Sort(names)
	f.workloads, f.namesake = nil, nil
	for _, name := range slices.Compact(names) {
		if err := v.addLiveWorkload(ctx, k, name, name == s.workloadName, &f); err != nil {
			return f, err
		}
	}
	if depth == liveJobAndPods && s.PodSelector != "" {
		pods, err := v.metadata.Resource(corev1.SchemeGroupVersion.WithResource("pods")).Namespace(k.namespace).List(ctx, metav1.ListOptions{
			LabelSelector: s.PodSelector, FieldSelector: "status.phase!=Succeeded,status.phase!=Failed",
		})
		if err != nil {
			return f, fmt.Errorf("listing the pods of %v: %w", k, err)
		}
		f.podsLeft = len(pods.Items) > 0
	}
	return f, errors.Join(v.addAncestor(ctx, &f), v.addParent(ctx, k, &f))
}

func (v *view) liveObjects(ctx context.Context, k key) ([]Object, error) {
	kind := v.kinds[k.kind]
	list, err := kind.ListWatch(v.host, k.namespace).ListWithContext(ctx, kind.Select(k.name))
	if apierrors.IsNotFound(err) && !kind.installed.Load() {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	items, err := meta.ExtractList(list)
	if err != nil {
		return nil, err
	}
	selector, err := labels.Parse(v.selector(kind.Kind()))
	return slices.DeleteFunc(oldestFirst(items), func(object Object) bool {
		return err != nil || kind.keyOf(object) != k || !selector.Matches(labels.Set(object.GetLabels()))
	}), err
}

func (v *view) addLiveWorkload(ctx context.Context, k key, name string, wanted bool, f *facts) error {
	if name == "" {
		return nil
	}
	object, err := v.client.Get(ctx, client.KeyFor[*kueue.Workload](k.namespace, name))
	if err != nil {
		return ignoreNotFound(err)
	}
	w := object.(*kueue.Workload)
	if owner, _ := v.jobOf(w); owner == k {
		f.workloads = append(f.workloads, w)
	} else if wanted {
		f.namesake = w
	}
	return nil
}

// addAncestor does I/O only for a job that mayBeChild.
func (v *view) addAncestor(ctx context.Context, f *facts) error {
	if len(f.objects) == 0 {
		return nil
	}
	above, err := v.ancestryOf(ctx, f.adapter.Kind(), f.objects[0].GetNamespace(), f.objects[0])
	f.ancestor = above.managed
	return err
}

func (v *view) flavor(name string) *kueue.ResourceFlavor {
	return client.Get[*kueue.ResourceFlavor](v.cache, "", name)
}

func (v *view) workloadPriorityClass(name string) *kueue.WorkloadPriorityClass {
	return client.Get[*kueue.WorkloadPriorityClass](v.cache, "", name)
}

func (v *view) priorityClasses() []*schedulingv1.PriorityClass {
	return client.List[*schedulingv1.PriorityClass](v.cache, "")
}
