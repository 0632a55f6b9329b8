package etcd

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"sluice.dev/sluice/storage/internal/kv"
)

// formatVersion must rise with any change to the layout, or to the form of the keys and values.
const formatVersion = 1

// origin makes a prefix a database. It is written once, and history starts with it.
type origin struct {
	Format int   `json:"format"`
	Offset int64 `json:"offset"`
	// Loading is set until a copy or a restore has been verified.
	Loading bool `json:"loading,omitempty"`

	// written is etcd's revision of it, or 0 if there is none.
	written int64
}

// survey is what a prefix held at one of etcd's revisions.
type survey struct {
	origin         origin
	keys, replicas int64
	native         int64
}

func (s *Store) survey(ctx context.Context) (survey, error) {
	response, err := call(ctx, requestTimeout, func(ctx context.Context) (*clientv3.TxnResponse, error) {
		return s.client.Txn(ctx).Then(
			clientv3.OpGet(s.prefix+originKey),
			clientv3.OpGet(s.prefix+"/", clientv3.WithPrefix(), clientv3.WithCountOnly()),
			clientv3.OpGet(s.prefix+replicasFolder, clientv3.WithPrefix(), clientv3.WithCountOnly()),
		).Commit()
	})
	if err != nil {
		return survey{}, err
	}
	found := survey{keys: response.Responses[1].GetResponseRange().Count, replicas: response.Responses[2].GetResponseRange().Count, native: response.Header.Revision}
	for _, stored := range response.Responses[0].GetResponseRange().Kvs {
		if err := json.Unmarshal(stored.Value, &found.origin); err != nil || found.origin.Format < 1 {
			return found, s.errForeign()
		}
		found.origin.written = stored.ModRevision
	}
	switch {
	case found.origin.Format > formatVersion:
		return found, fmt.Errorf("%s has format version %d, and this Sluice reads up to %d: use a newer Sluice", s.config, found.origin.Format, formatVersion)
	case found.origin.written == 0 && found.keys > 0:
		return found, s.errForeign()
	}
	return found, nil
}

func (s *Store) errForeign() error {
	return fmt.Errorf("%s has keys that are not Sluice's; choose another with --etcd-prefix", s.config)
}

func (s *Store) errLoading() error {
	return fmt.Errorf("%s holds a copy or a restore that has not finished; if it was interrupted, run it again", s.config)
}

// replaceOrigin writes the next in place of one that may be absent, with some other operations first.
// It reports whether the former still stood, and if so adopts the next.
func (s *Store) replaceOrigin(ctx context.Context, former, next origin, first ...clientv3.Op) (bool, error) {
	next.Format = formatVersion
	encoded, err := json.Marshal(next)
	if err != nil {
		return false, err
	}
	response, err := call(ctx, rangeTimeout, func(ctx context.Context) (*clientv3.TxnResponse, error) {
		return s.client.Txn(ctx).If(s.originIs(former)).Then(append(first, clientv3.OpPut(s.prefix+originKey, string(encoded)))...).Commit()
	})
	if err != nil || !response.Succeeded {
		return false, err
	}
	next.written = response.Header.Revision
	s.adopt(next, next.written)
	return true, nil
}

func (s *Store) originIs(o origin) clientv3.Cmp {
	return clientv3.Compare(clientv3.ModRevision(s.prefix+originKey), "=", o.written)
}

func (s *Store) adopt(o origin, native int64) {
	s.origin, s.offset = o, o.Offset
	s.floor.Store(s.end(o.written))
	s.newest.Store(s.end(native))
}

// join adopts the origin. Of the replicas that find none, one makes it.
func (s *Store) join(ctx context.Context, firstRevision int64) error {
	if firstRevision == 0 {
		firstRevision = time.Now().UnixMicro()
	}
	for {
		found, err := s.survey(ctx)
		switch {
		case err != nil:
			return err
		case found.origin.Loading:
			return s.errLoading()
		case found.origin.written != 0:
			s.adopt(found.origin, found.native)
			return nil
		}
		if made, err := s.replaceOrigin(ctx, origin{}, origin{Offset: firstRevision - found.native*stride}); made || err != nil {
			return err
		}
	}
}

// errReplaced ends the store, so that nothing more is built on what this process remembers.
func (s *Store) errReplaced() error {
	err := fmt.Errorf("%w: %s no longer holds the database that this process opened", kv.ErrUnavailable, s.config)
	s.stop(err)
	return err
}
