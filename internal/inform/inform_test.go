package inform

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// vanishing has a node in its first list only, and no watch tells of that.
type vanishing struct{ lists []metav1.ListOptions }

func (*vanishing) IsWatchListSemanticsUnSupported() bool { return true }

func (v *vanishing) List(_ context.Context, options metav1.ListOptions) (*corev1.NodeList, error) {
	if v.lists = append(v.lists, options); len(v.lists) > 1 {
		return &corev1.NodeList{ListMeta: metav1.ListMeta{ResourceVersion: "2"}}, nil
	}
	return &corev1.NodeList{ListMeta: metav1.ListMeta{ResourceVersion: "1"}, Items: []corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "gone"}}}}, nil
}

func (v *vanishing) Watch(context.Context, metav1.ListOptions) (watch.Interface, error) {
	if len(v.lists) == 1 {
		return nil, apierrors.NewResourceExpired("compacted")
	}
	return watch.NewFake(), nil
}

func TestAMissedDeletionIsHeardWithItsObject(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nodes := new(vanishing)
		informer := cache.NewSharedIndexInformer(cache.ToListWatcherWithWatchListSemantics(Current(ListWatch(nodes), "pool"), nodes), new(corev1.Node), 0, nil)
		heard := make(chan [2]*corev1.Node)
		require.NoError(t, OnChange(informer, func(old, now *corev1.Node) { heard <- [2]*corev1.Node{old, now} }))
		go informer.RunWithContext(t.Context())

		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "gone"}}
		require.Equal(t, [2]*corev1.Node{nil, node}, <-heard)
		require.Equal(t, [2]*corev1.Node{node, nil}, <-heard)
		for _, options := range nodes.lists {
			require.Equal(t, "pool", options.LabelSelector)
			require.Empty(t, options.ResourceVersion)
		}
	})
}
