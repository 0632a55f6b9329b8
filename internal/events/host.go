package events

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"sluice.dev/sluice/internal/client"
)

const (
	// quietBatch and busyBatch are written in each gatherTime: at most 200 and 20 Events a second.
	quietBatch, busyBatch = 10, 1
	// busyArrivals in one gatherTime mean that admissions are going on.
	busyArrivals = 4
	// patience is how long an Event yields to them.
	patience = 30 * time.Second
)

// NewHostRecorder returns a recorder that writes to a cluster once it runs.
func NewHostRecorder(events corev1client.EventsGetter) *Recorder {
	return &Recorder{store: hostStore{events}, pace: hostPace, wake: make(chan struct{}, 1)}
}

// hostPace lets a burst's Events follow the burst. Each costs the host as much as starting a Job does.
func hostPace(backlog []occurrence, arrived int) int {
	if arrived >= busyArrivals && time.Since(backlog[0].at) < patience {
		return busyBatch
	}
	return quietBatch
}

type hostStore struct{ corev1client.EventsGetter }

func (s hostStore) Get(ctx context.Context, key client.Key) (client.Object, error) {
	return s.Events(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
}

func (s hostStore) Create(ctx context.Context, object client.Object) error {
	_, err := s.Events(object.GetNamespace()).Create(ctx, object.(*corev1.Event), metav1.CreateOptions{})
	return err
}

func (s hostStore) Update(ctx context.Context, object client.Object) error {
	_, err := s.Events(object.GetNamespace()).Update(ctx, object.(*corev1.Event), metav1.UpdateOptions{})
	return err
}
