// Package visibility serves visibility.kueue.x-k8s.io: who waits in a queue, and in which place.
// It stores nothing. Each answer is the scheduler's order at that moment.
package visibility

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/server"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	visibilityv1beta1 "sigs.k8s.io/kueue/apis/visibility/v1beta1"
	visibility "sigs.k8s.io/kueue/apis/visibility/v1beta2"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/queuestatus"
)

// Group returns the API group. The scheme must have the types of both versions.
func Group(scheme *runtime.Scheme, serializer runtime.NegotiatedSerializer, objects client.Client, leader queuestatus.Inspector) *server.APIGroupInfo {
	clusterQueues, localQueues := queues{singular: "clusterqueue"}, queues{singular: "localqueue", namespaced: true}
	endpoints := map[string]rest.Storage{
		"clusterqueues": clusterQueues, "clusterqueues/pendingworkloads": pending{clusterQueues, objects, leader},
		"localqueues": localQueues, "localqueues/pendingworkloads": pending{localQueues, objects, leader},
	}
	return &server.APIGroupInfo{
		PrioritizedVersions: []schema.GroupVersion{visibility.GroupVersion, visibilityv1beta1.GroupVersion},
		VersionedResourcesStorageMap: map[string]map[string]rest.Storage{
			visibility.GroupVersion.Version: endpoints, visibilityv1beta1.GroupVersion.Version: endpoints,
		},
		OptionsExternalVersion: &schema.GroupVersion{Version: "v1"},
		Scheme:                 scheme, ParameterCodec: checkedParameters{runtime.NewParameterCodec(scheme)}, NegotiatedSerializer: serializer,
	}
}

// queues has no verbs. It is there because a subresource needs a parent.
type queues struct {
	singular   string
	namespaced bool
}

func (queues) New() runtime.Object       { return new(visibility.PendingWorkloadsSummary) }
func (queues) Destroy()                  {}
func (q queues) NamespaceScoped() bool   { return q.namespaced }
func (q queues) GetSingularName() string { return q.singular }

// pending is the subresource pendingworkloads.
type pending struct {
	queues
	objects client.Client
	leader  queuestatus.Inspector
}

var _ rest.GetterWithOptions = pending{}

func (pending) NewGetOptions() (_ runtime.Object, takesSubpath bool, subpathKey string) {
	// A request without any parameter is not defaulted.
	options := new(visibility.PendingWorkloadOptions)
	visibility.SetDefaults_PendingWorkloadOptions(options)
	return options, false, ""
}

func (p pending) Get(ctx context.Context, name string, options runtime.Object) (runtime.Object, error) {
	key := client.KeyFor[*kueue.ClusterQueue]("", name)
	if p.namespaced {
		key = client.KeyFor[*kueue.LocalQueue](request.NamespaceValue(ctx), name)
	}
	queue, err := p.objects.Get(ctx, key)
	if apierrors.IsNotFound(err) {
		return nil, apierrors.NewNotFound(visibility.Resource(p.singular), name)
	}
	if err != nil {
		return nil, err
	}
	page := newPage(ctx, options.(*visibility.PendingWorkloadOptions))
	clusterQueue := name
	if local, ok := queue.(*kueue.LocalQueue); ok {
		clusterQueue, page.only = string(local.Spec.ClusterQueue), localQueue{local.Namespace, kueue.LocalQueueName(name)}
	}
	line, err := p.leader.Line(ctx, clusterQueue)
	if err != nil {
		return nil, err
	}
	return &visibility.PendingWorkloadsSummary{Items: page.of(line)}, nil
}
