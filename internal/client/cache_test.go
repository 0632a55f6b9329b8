package client

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// compactedFeed loses its history after each snapshot but the last.
type compactedFeed struct {
	Feed
	snapshots [][]Object
	stop      func()
}

func (f *compactedFeed) Snapshot(context.Context) (objects []Object, _ int64, _ error) {
	objects, f.snapshots = f.snapshots[0], f.snapshots[1:]
	return objects, 0, nil
}

func (f *compactedFeed) Follow(context.Context, int64, func([]Write)) error {
	if len(f.snapshots) == 0 {
		f.stop()
	}
	return errors.New("compacted")
}

func TestListenersHearWhatALostHistoryHid(t *testing.T) {
	object := func(name string, uid types.UID, version string) Object {
		return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, UID: uid, ResourceVersion: version}}
	}
	ctx, stop := context.WithCancel(t.Context())
	cache, err := NewCache(ctx, &compactedFeed{stop: stop, snapshots: [][]Object{
		{object("same", "a", "1"), object("edited", "b", "2"), object("replaced", "c", "3"), object("deleted", "d", "4")},
		{object("same", "a", "1"), object("edited", "b", "5"), object("replaced", "e", "6"), object("created", "f", "7")},
	}})
	require.NoError(t, err)
	var heard []string
	cache.Listen(func(changes []Change) {
		heard = nil
		for _, c := range changes {
			heard = append(heard, fmt.Sprint(c.Latest().GetName(), " ", c.Old != nil, c.New != nil))
		}
	})
	require.Len(t, heard, 4)
	require.NoError(t, cache.Run(ctx))
	require.Equal(t, []string{"edited true true", "replaced true false", "replaced false true", "created false true", "deleted true false"}, heard)
	require.Nil(t, Get[*corev1.Namespace](cache, "", "deleted"))
	require.Len(t, List[*corev1.Namespace](cache, ""), 4)
}
