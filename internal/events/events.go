// Package events records Kubernetes Events without making their source wait.
//
// client-go's broadcaster writes one Event at a time, which would cost a disk sync each. This one
// writes what has gathered all at once, so that it shares a commit.
package events

import (
	"context"
	"fmt"
	"hash/fnv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/client"
)

const (
	// gatherTime keeps Events out of the commit of the admission that they report.
	gatherTime = 50 * time.Millisecond
	writers    = 64
	// maxBacklog bounds memory. Events are advisory, so past it they are dropped, and counted in the log.
	maxBacklog       = 50_000
	maxMessageLength = 1024
)

// Event is something that happened to an object of Kueue's group. Equal Events are stored once, with a count.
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

// Recorder writes Events in the background.
type Recorder struct {
	client client.Client
	wake   chan struct{}

	lock    sync.Mutex
	backlog []occurrence
	dropped int
}

// NewRecorder returns a recorder that writes once it runs.
func NewRecorder(c client.Client) *Recorder {
	return &Recorder{client: c, wake: make(chan struct{}, 1)}
}

// Record never blocks.
func (r *Recorder) Record(object client.Object, event Event) {
	reference := corev1.ObjectReference{
		APIVersion: kueue.GroupVersion.String(), Kind: client.KeyOf(object).Type.Elem().Name(),
		Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID(),
	}
	r.lock.Lock()
	defer r.lock.Unlock()
	if len(r.backlog) == maxBacklog {
		r.dropped++
		return
	}
	r.backlog = append(r.backlog, occurrence{Event: event, object: reference, at: time.Now()})
	select {
	case r.wake <- struct{}{}:
	default:
	}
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
		r.lock.Lock()
		batch, dropped := r.backlog, r.dropped
		r.backlog, r.dropped = nil, 0
		r.lock.Unlock()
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
			for _, o := range share {
				// A namespace that is going, or gone, takes no Events.
				if err := r.write(ctx, o); err != nil && ctx.Err() == nil && !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
					klog.FromContext(ctx).Error(err, "Could not store an Event", "object", klog.KRef(o.object.Namespace, o.object.Name), "reason", o.Reason)
				}
			}
		})
	}
	group.Wait()
}

func (r *Recorder) write(ctx context.Context, o occurrence) error {
	event := o.toAPI()
	if err := r.client.Create(ctx, event); !apierrors.IsAlreadyExists(err) {
		return err
	}
	stored, err := r.client.Get(ctx, client.KeyOf(event))
	if err != nil {
		return err
	}
	repeated := stored.(*corev1.Event)
	repeated.Count++
	repeated.LastTimestamp = event.LastTimestamp
	return r.client.Update(ctx, repeated)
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
