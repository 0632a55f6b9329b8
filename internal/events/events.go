// Package events records Kubernetes Events without making their source wait.
//
// client-go's broadcaster writes one Event at a time, which would cost a disk sync each. This one
// writes what has gathered all at once, so that it shares a commit.
package events

import (
	"context"
	"fmt"
	"hash/fnv"
	"reflect"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/klog/v2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	quotav1 "sluice.dev/sluice/apis/quota/v1"
	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/stack"
)

const (
	// gatherTime keeps Events out of the commit of the admission that they report.
	gatherTime = 50 * time.Millisecond
	writers    = 64
	// maxBacklog bounds memory. Events are advisory, so past it they are dropped, and counted in the log.
	maxBacklog       = 50_000
	maxMessageLength = 1024
)

// Event is something that happened to an object, of Sluice's or of the host's. Equal Events are stored once, with a count.
type Event struct {
	Warning         bool
	Source          string
	Reason, Message string
}

type occurrence struct {
	Event
	object corev1.ObjectReference
	at     time.Time
}

// store is the part of client.Client that Events need.
type store interface {
	Get(ctx context.Context, key client.Key) (client.Object, error)
	Create(ctx context.Context, object client.Object) error
	Update(ctx context.Context, object client.Object) error
}

// Recorder writes Events in the background.
type Recorder struct {
	store store
	pace  pace
	wake  chan struct{}

	lock             sync.Mutex
	backlog          []occurrence
	arrived, dropped int
}

// NewRecorder returns a recorder that writes once it runs.
func NewRecorder(c client.Client) *Recorder {
	// The two Events of an admission cost half as much as the admission.
	return &Recorder{store: c, pace: pace{burst: 20, patience: 5 * time.Second, most: maxBacklog}, wake: make(chan struct{}, 1)}
}

// Record never blocks.
func (r *Recorder) Record(object client.Object, event Event) {
	reference := corev1.ObjectReference{Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID()}
	reference.SetGroupVersionKind(kindOf(object))
	r.lock.Lock()
	defer r.lock.Unlock()
	if len(r.backlog) == maxBacklog {
		r.dropped++
		return
	}
	r.backlog = append(r.backlog, occurrence{Event: event, object: reference, at: time.Now()})
	r.arrived++
	r.signal()
}

// kindOf knows the types that Sluice serves, and Kubernetes' own. Any other object must state its kind, as an unstructured one does.
func kindOf(object client.Object) schema.GroupVersionKind {
	goType := client.KeyOf(object).Type.Elem()
	if goType.PkgPath() == reflect.TypeFor[kueue.Workload]().PkgPath() {
		return kueue.GroupVersion.WithKind(goType.Name())
	}
	if goType.PkgPath() == reflect.TypeFor[v1alpha1.Placement]().PkgPath() {
		return v1alpha1.GroupVersion().WithKind(goType.Name())
	}
	if goType == reflect.TypeFor[quotav1.ClusterResourceQuota]() {
		return quotav1.GroupVersion.WithKind(goType.Name())
	}
	if kinds, _, err := scheme.Scheme.ObjectKinds(object); err == nil {
		return kinds[0]
	}
	return object.GetObjectKind().GroupVersionKind()
}

func (r *Recorder) signal() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

func (r *Recorder) takeBatch() (batch []occurrence, dropped int) {
	r.lock.Lock()
	defer r.lock.Unlock()
	size := r.pace.batchSize(r.backlog, r.arrived)
	batch, dropped = r.backlog[:size], r.dropped
	r.backlog, r.arrived, r.dropped = r.backlog[size:], 0, 0
	if len(r.backlog) == 0 {
		r.backlog = nil
	} else {
		r.signal()
	}
	return batch, dropped
}

// Run writes Events until ctx ends.
func (r *Recorder) Run(ctx context.Context) error {
	for {
		select {
		case <-r.wake:
		case <-ctx.Done():
			return nil
		}
		time.Sleep(gatherTime)
		batch, dropped := r.takeBatch()
		if dropped > 0 {
			klog.FromContext(ctx).Info("Dropped Events that came faster than they could be stored", "count", dropped)
		}
		r.writeAll(ctx, batch)
	}
}

// writeAll gives each object's Events to one writer, which keeps their order and their counts.
func (r *Recorder) writeAll(ctx context.Context, batch []occurrence) {
	var shares [writers][]occurrence
	for _, o := range batch {
		i := hash(string(o.object.UID)) % writers
		shares[i] = append(shares[i], o)
	}
	var group sync.WaitGroup
	for _, share := range shares {
		if len(share) == 0 {
			continue
		}
		group.Go(func() {
			stack.Grow()
			for _, o := range share {
				// A namespace that is going, or gone, takes no Events. Nor does a full store, which says so itself.
				if err := r.write(ctx, o); err != nil && ctx.Err() == nil && !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) && !client.IsFull(err) {
					klog.FromContext(ctx).Error(err, "Could not store an Event", "object", klog.KRef(o.object.Namespace, o.object.Name), "reason", o.Reason)
				}
			}
		})
	}
	group.Wait()
}

func (r *Recorder) write(ctx context.Context, o occurrence) error {
	event := o.toAPI()
	if err := r.store.Create(ctx, event); !apierrors.IsAlreadyExists(err) {
		return err
	}
	stored, err := r.store.Get(ctx, client.KeyOf(event))
	if err != nil {
		return err
	}
	repeated := stored.(*corev1.Event)
	repeated.Count++
	repeated.LastTimestamp = event.LastTimestamp
	return r.store.Update(ctx, repeated)
}

// toAPI names the Event by its content, so that a repeat finds the first without any memory of it.
func (o occurrence) toAPI() *corev1.Event {
	const maxNamePrefix = 200
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: o.object.Namespace,
			Name:      fmt.Sprintf("%.*s.%016x", maxNamePrefix, o.object.Name, hash(string(o.object.UID)+o.Reason+o.Message)),
		},
		InvolvedObject: o.object, Type: corev1.EventTypeNormal, Reason: o.Reason, Message: o.Message,
		Source: corev1.EventSource{Component: o.Source}, ReportingController: o.Source,
		FirstTimestamp: metav1.NewTime(o.at), LastTimestamp: metav1.NewTime(o.at), Count: 1,
	}
	if event.Namespace == "" {
		event.Namespace = metav1.NamespaceDefault
	}
	if o.Warning {
		event.Type = corev1.EventTypeWarning
	}
	if len(event.Message) > maxMessageLength {
		event.Message = strings.ToValidUTF8(event.Message[:maxMessageLength], "") + " ..."
	}
	return event
}

func hash(text string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(text))
	return h.Sum64()
}
