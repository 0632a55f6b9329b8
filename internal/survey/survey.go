// Package survey makes the report of a member cluster: the kinds of work that it serves, and its room. The manager
// surveys a push member, and an agent its own cluster.
package survey

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	kueueclient "sigs.k8s.io/kueue/client-go/clientset/versioned/typed/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/jobs/frameworks"
)

// exploreInterval is how soon a new kind of job is noticed, or a permission that was granted or withdrawn.
const exploreInterval = time.Minute

// Surveyor watches what its credentials may list of a member's Nodes, Pods, ClusterQueues and Cohorts. It keeps
// only their amounts.
type Surveyor struct {
	config   *rest.Config
	onChange func()
	kinds    []v1alpha1.JobKind
	alive    context.Context
	stop     context.CancelFunc

	lock                         sync.Mutex
	core                         rest.Interface
	nodes, pods, queues, cohorts source
	servedJobs                   []v1alpha1.APIEnablement
	exploredAt                   time.Time
}

// source is one resource. Its store is nil unless it may be listed.
type source struct {
	client   rest.Interface
	resource string
	example  runtime.Object
	selector fields.Selector

	store  cache.Store
	synced cache.InformerSynced
	stop   context.CancelFunc
}

// New connects with the first Report. From then on it calls onChange, unless that is nil, when the room may have changed.
// The kinds are the configured ones, to be looked for besides those that are built in.
func New(config *rest.Config, onChange func(), kinds ...v1alpha1.JobKind) *Surveyor {
	if onChange == nil {
		onChange = func() {}
	}
	s := &Surveyor{config: config, onChange: onChange, kinds: kinds}
	s.alive, s.stop = context.WithCancel(context.Background())
	return s
}

// Close ends the watches.
func (s *Surveyor) Close() { s.stop() }

// Report fails if the member does not answer. The report has no summary if neither Nodes nor ClusterQueues may be listed.
func (s *Surveyor) Report(ctx context.Context) (report v1alpha1.MemberReport, err error) {
	s.lock.Lock()
	defer s.lock.Unlock()
	if err := s.connect(); err != nil {
		return report, err
	}
	// The watches would not tell that the member has gone, so this is asked every time.
	if report.APIEnablements, err = s.discover(ctx, kueue.GroupVersion); err != nil {
		return report, err
	}
	if time.Since(s.exploredAt) > exploreInterval {
		if err := s.explore(ctx); err != nil {
			return report, err
		}
	}
	for _, source := range s.sources() {
		if source.store != nil && !source.synced() && !cache.WaitForCacheSync(ctx.Done(), source.synced) {
			return report, fmt.Errorf("listing %s: %w", source.resource, ctx.Err())
		}
	}
	report.APIEnablements = append(report.APIEnablements, s.servedJobs...)
	report.ResourceSummary = summarize(s.nodes.tallies(), s.pods.tallies(), s.queues.tallies(), s.cohorts.tallies())
	return report, nil
}

func (s *Surveyor) connect() error {
	if s.core != nil {
		return nil
	}
	core, err := corev1client.NewForConfig(s.config)
	if err != nil {
		return err
	}
	queues, err := kueueclient.NewForConfig(s.config)
	if err != nil {
		return err
	}
	all, unfinished := fields.Everything(), fields.ParseSelectorOrDie("status.phase!=Succeeded,status.phase!=Failed")
	s.core = core.RESTClient()
	s.nodes = source{client: s.core, resource: "nodes", example: new(corev1.Node), selector: all}
	s.pods = source{client: s.core, resource: "pods", example: new(corev1.Pod), selector: unfinished}
	s.queues = source{client: queues.RESTClient(), resource: "clusterqueues", example: new(kueue.ClusterQueue), selector: all}
	s.cohorts = source{client: queues.RESTClient(), resource: "cohorts", example: new(kueue.Cohort), selector: all}
	return nil
}

// discover leaves out the versions that are not served.
func (s *Surveyor) discover(ctx context.Context, versions ...schema.GroupVersion) (enablements []v1alpha1.APIEnablement, _ error) {
	for _, version := range versions {
		var list metav1.APIResourceList
		err := s.core.Get().AbsPath("/apis", version.Group, version.Version).Do(ctx).Into(&list)
		if apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("asking for the kinds of %s: %w", version, err)
		}
		enablement := v1alpha1.APIEnablement{GroupVersion: version.String(), Kinds: []string{}}
		for _, resource := range list.APIResources {
			if !strings.Contains(resource.Name, "/") {
				enablement.Kinds = append(enablement.Kinds, resource.Kind)
			}
		}
		slices.Sort(enablement.Kinds)
		enablements = append(enablements, enablement)
	}
	return enablements, nil
}

func (s *Surveyor) sources() []*source { return []*source{&s.nodes, &s.pods, &s.queues, &s.cohorts} }

// explore finds out which kinds of job the member could be sent, and what may be watched there.
func (s *Surveyor) explore(ctx context.Context) (err error) {
	var versions []schema.GroupVersion
	for _, adapter := range frameworks.Portable(s.kinds...) {
		if version := adapter.Kind().GroupVersion(); !slices.Contains(versions, version) {
			versions = append(versions, version)
		}
	}
	if s.servedJobs, err = s.discover(ctx, versions...); err != nil {
		return err
	}
	for _, source := range s.sources() {
		if err := s.adjust(ctx, source); err != nil {
			return err
		}
	}
	s.exploredAt = time.Now()
	return nil
}

func (s *Surveyor) adjust(ctx context.Context, src *source) error {
	switch err := src.client.Get().Resource(src.resource).Param("limit", "1").Do(ctx).Error(); {
	case apierrors.IsNotFound(err) || apierrors.IsForbidden(err):
		if src.store != nil {
			src.stop()
		}
		src.store = nil
	case err != nil:
		return fmt.Errorf("listing %s: %w", src.resource, err)
	case src.store == nil:
		changed := func(any) { s.onChange() }
		store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
			ListerWatcher: cache.NewListWatchFromClient(src.client, src.resource, metav1.NamespaceAll, src.selector),
			ObjectType:    src.example,
			Transform:     func(object any) (any, error) { return tallyOf(object), nil },
			Handler: cache.ResourceEventHandlerFuncs{AddFunc: changed, DeleteFunc: changed, UpdateFunc: func(old, now any) {
				if !old.(*tally).equal(now.(*tally)) {
					s.onChange()
				}
			}},
		})
		watching, stop := context.WithCancel(s.alive)
		src.store, src.synced, src.stop = store, informer.HasSynced, stop
		go informer.RunWithContext(watching)
	}
	return nil
}

// tallies is nil, and not just empty, if the resource may not be listed.
func (s *source) tallies() []*tally {
	if s.store == nil {
		return nil
	}
	tallies := []*tally{}
	for _, item := range s.store.List() {
		tallies = append(tallies, item.(*tally))
	}
	return tallies
}
