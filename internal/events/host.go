package events

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"sluice.dev/sluice/internal/client"
)

// NewHostRecorder returns a recorder that writes to a cluster once it runs.
func NewHostRecorder(events corev1client.EventsGetter) *Recorder {
	// Each Event costs the host as much as starting a Job does. So it gets at most 200 a second, and 20 during a burst.
	return &Recorder{store: hostStore{events}, pace: pace{burst: 4, patience: 30 * time.Second, least: 1, most: 10}, wake: make(chan struct{}, 1)}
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
