package apiserver

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/endpoints/request"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apiserver/internal/inprocess"
	"sluice.dev/sluice/apiserver/internal/registry"
	"sluice.dev/sluice/apiserver/internal/registry/event"
	"sluice.dev/sluice/internal/events"
	"sluice.dev/sluice/storage"
)

func TestEventsAreCountedAndExpire(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	store, err := storage.Open(t.TempDir())
	require.NoError(t, err)
	running.Go(func() { assert.NoError(t, store.Run(ctx)) })
	scheme, err := newScheme()
	require.NoError(t, err)
	backend := registry.Backend{Store: store, Scheme: scheme, Encoder: serializer.NewCodecFactory(scheme).LegacyCodec(corev1.SchemeGroupVersion)}
	resource, err := registry.New(backend, event.Shape(3*time.Second), event.Rules())
	require.NoError(t, err)
	defer resource.Main.Destroy()
	recorder := events.NewRecorder(inprocess.NewClient([]*registry.Resource{resource}, scheme, inprocess.Admission{Chain: admission.NewChainHandler()}))
	running.Go(func() { assert.NoError(t, recorder.Run(ctx)) })

	stored := func() []corev1.Event {
		list, err := resource.Main.List(request.WithNamespace(ctx, metav1.NamespaceDefault), nil)
		require.NoError(t, err)
		return list.(*corev1.EventList).Items
	}
	for range 3 {
		recorder.Record(&kueue.Cohort{ObjectMeta: metav1.ObjectMeta{Name: strings.Repeat("c", 253)}}, events.Event{Reason: "Repeated"})
	}
	require.Eventually(t, func() bool { all := stored(); return len(all) == 1 && all[0].Count == 3 }, time.Minute, 10*time.Millisecond)
	require.Eventually(t, func() bool { return len(stored()) == 0 }, time.Minute, 10*time.Millisecond)
}
