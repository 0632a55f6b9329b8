package overview

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"
	visibility "sigs.k8s.io/kueue/apis/visibility/v1beta2"

	quotav1 "sluice.dev/sluice/apis/quota/v1"
	"sluice.dev/sluice/internal/cli/connect"
)

// Options say how much to read.
type Options struct {
	// Namespace confines the LocalQueues and Workloads. If it is empty, they are those of all namespaces, or
	// of the context's for a caller who may not read all.
	Namespace string
	// Workloads are costly, and the counts do not need them.
	Workloads bool
}

// Load reads an Overview once.
func Load(ctx context.Context, server *connect.Server, options Options) (*Overview, error) {
	r, err := read(ctx, server, options)
	if err != nil {
		return nil, err
	}
	return r.refresh(ctx)
}

// collection is the objects of one resource, in a namespace or in all.
type collection struct {
	client              rest.Interface
	resource, namespace string
	// selector is on fields, and may be empty.
	selector string
	// version is that of its last listing.
	version string
}

func (c collection) request(options metav1.ListOptions) *rest.Request {
	options.FieldSelector = c.selector
	return c.client.Get().NamespaceIfScoped(c.namespace, c.namespace != "").Resource(c.resource).SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

// reading is what has been read from a server since it was last reached.
type reading struct {
	*objects
	server  *connect.Server
	options Options
	// listed can be watched. applied, unless nil, stands in for the tenant quotas, and cannot.
	listed  []collection
	applied *collection
	// linesAreHidden says that the caller may see only LocalQueues' lines.
	linesAreHidden bool
}

func read(ctx context.Context, server *connect.Server, options Options) (*reading, error) {
	r := &reading{objects: newObjects(), server: server, options: options}
	if err := r.listQueues(ctx); err != nil {
		return nil, err
	}
	if err := r.listNamespaced(ctx); err != nil {
		return nil, err
	}
	if err := r.listNodeGroups(ctx); err != nil {
		return nil, err
	}
	if err := r.listPlacements(ctx); err != nil {
		return nil, err
	}
	return r, r.listTenantQuotas(ctx)
}

func (r *reading) listQueues(ctx context.Context) error {
	for _, kind := range []string{"ClusterQueues", "Cohorts"} {
		err := r.follow(ctx, collection{client: r.server.Kueue.KueueV1beta2().RESTClient(), resource: strings.ToLower(kind)})
		if apierrors.IsForbidden(err) {
			r.notes = append(r.notes, "You may not list "+kind+". The ClusterRole sluice-queue-reader allows it.")
			return nil
		} else if err != nil {
			return err
		}
		r.seesClusterQueues = true
	}
	return nil
}

func (r *reading) listNamespaced(ctx context.Context) error {
	resources, asked := []string{"localqueues"}, r.options.Namespace != ""
	if r.options.Workloads {
		resources = []string{"workloads", "localqueues"}
	}
	for i, resource := range resources {
		c := collection{client: r.server.Kueue.KueueV1beta2().RESTClient(), resource: resource, namespace: r.options.Namespace}
		err := r.follow(ctx, c)
		if apierrors.IsForbidden(err) && c.namespace == "" && i == 0 {
			r.options.Namespace, c.namespace = r.server.Namespace, r.server.Namespace
			if err = r.follow(ctx, c); err == nil {
				r.notes = append(r.notes, fmt.Sprintf("You may not read all namespaces. This is the view from %s; -n chooses another.", c.namespace))
			}
		}
		switch {
		case err == nil:
		// What the caller has asked for by name may not be missing, nor may everything.
		case !apierrors.IsForbidden(err) || i == 0 && (asked || !r.seesClusterQueues):
			return err
		default:
			r.notes = append(r.notes, fmt.Sprintf("You may not list %s in %s.", resource, cmp.Or(c.namespace, "all namespaces")))
			return nil
		}
	}
	return nil
}

func (r *reading) listTenantQuotas(ctx context.Context) error {
	client, err := groupClient(r.server.Config, quotav1.GroupVersion, quotav1.AddToScheme)
	if err != nil {
		return err
	}
	c := collection{client: client, resource: "appliedclusterresourcequotas", namespace: r.options.Namespace}
	if c.namespace != "" {
		r.applied = &c
		return nil
	}
	c.resource = "clusterresourcequotas"
	if err = r.follow(ctx, c); apierrors.IsForbidden(err) {
		r.notes = append(r.notes, "You may not list all tenant quotas; -n shows those of a namespace.")
	}
	return unlessHidden(err)
}

// unlessHidden lets a part be missing that the server lacks or withholds.
func unlessHidden(err error) error {
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func groupClient(config *rest.Config, version schema.GroupVersion, addTypes func(*runtime.Scheme) error) (rest.Interface, error) {
	scheme := runtime.NewScheme()
	if err := addTypes(scheme); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = "/apis", &version
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	return rest.RESTClientFor(config)
}

func (r *reading) follow(ctx context.Context, c collection) error {
	err := r.list(ctx, &c)
	if err == nil {
		r.listed = append(r.listed, c)
	}
	return err
}

// list holds no more than a few pages of whole objects.
func (r *reading) list(ctx context.Context, c *collection) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page, err := c.request(options).Do(ctx).Get()
		if err == nil {
			c.version, err = meta.NewAccessor().ResourceVersion(page)
		}
		return page, err
	})
	pages.PageBufferSize = 1
	return pages.EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		r.store(object, true)
		return nil
	})
}

// refresh reads what cannot be watched, and makes the Overview.
func (r *reading) refresh(ctx context.Context) (*Overview, error) {
	if r.applied != nil {
		clear(r.tenantQuotas)
		if err := unlessHidden(r.list(ctx, r.applied)); err != nil {
			return nil, err
		}
	}
	err := r.readPositions(ctx)
	if apierrors.IsForbidden(err) && !r.linesAreHidden {
		r.linesAreHidden = true
		err = r.readPositions(ctx)
	}
	view := r.overview()
	switch {
	// While Sluice stands by it has objects, and no scheduler.
	case apierrors.IsForbidden(err) || apierrors.IsServiceUnavailable(err):
		view.Notes = append(view.Notes, "The server gives no positions: "+err.Error())
	case err != nil:
		return nil, err
	}
	return view, nil
}

// readPositions asks the scheduler, because its order also depends on fair sharing, preemption and settings.
func (r *reading) readPositions(ctx context.Context) error {
	const concurrency = 4
	queues := r.queuesWithLines()
	lines := make([]visibility.PendingWorkloadsSummary, len(queues))
	var group errgroup.Group
	group.SetLimit(concurrency)
	for i, queue := range queues {
		group.Go(func() error {
			// The typed client cannot pass a limit, and the default is 1000.
			const maxLimit = 100_000
			request := r.server.Kueue.VisibilityV1beta2().RESTClient().Get()
			if queue.Namespace == "" {
				request.Resource("clusterqueues")
			} else {
				request.Namespace(queue.Namespace).Resource("localqueues")
			}
			err := request.Name(queue.Name).SubResource("pendingworkloads").Param("limit", strconv.Itoa(maxLimit)).Do(ctx).Into(&lines[i])
			if apierrors.IsNotFound(err) {
				return nil
			}
			return err
		})
	}
	err := group.Wait()
	clear(r.positions)
	for _, line := range lines {
		for _, w := range line.Items {
			r.positions[types.NamespacedName{Namespace: w.Namespace, Name: w.Name}] = int(w.PositionInClusterQueue) + 1
		}
	}
	return err
}

// queuesWithLines names the ClusterQueues in which the Workloads wait, or else their LocalQueues.
func (r *reading) queuesWithLines() []types.NamespacedName {
	queues := map[types.NamespacedName]bool{}
	for _, w := range r.workloads {
		name := types.NamespacedName{Namespace: w.Namespace, Name: w.LocalQueue}
		switch local := r.localQueues[name]; {
		case w.State != Waiting || local == nil:
		case r.options.Namespace != "" || r.linesAreHidden:
			queues[name] = true
		case local.Spec.ClusterQueue != "":
			queues[types.NamespacedName{Name: string(local.Spec.ClusterQueue)}] = true
		}
	}
	return slices.Collect(maps.Keys(queues))
}
