package etcd

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"sluice.dev/sluice/storage/internal/kv"
)

// OpenUnused opens a database that no replica serves, for Snapshot alone.
func OpenUnused(ctx context.Context, config Config) (*Store, error) {
	s, err := newStore(ctx, config)
	if err != nil {
		return nil, err
	}
	found, err := s.survey(ctx)
	switch {
	case err != nil:
	case found.origin.written == 0:
		err = fmt.Errorf("%s holds no database", config)
	case found.origin.Loading:
		err = s.errLoading()
	case found.replicas > 0:
		err = s.errInUse()
	default:
		s.adopt(found.origin, found.native)
		s.opened = found.native
		return s, nil
	}
	return nil, errors.Join(err, s.Close())
}

// CheckUnused fails if a replica has come since OpenUnused, or one that seemed dead has written. Nothing locks them out.
func (s *Store) CheckUnused(ctx context.Context) error {
	written, err := call(ctx, rangeTimeout, func(ctx context.Context) (*clientv3.GetResponse, error) {
		return s.client.Get(ctx, s.prefix+"/", clientv3.WithPrefix(), clientv3.WithMinModRev(s.opened+1), clientv3.WithKeysOnly())
	})
	if err == nil && len(written.Kvs) > 0 {
		return s.errInUse()
	}
	return err
}

func (s *Store) errInUse() error {
	return fmt.Errorf("%s is in use: stop all replicas first; one that was killed counts for %s more", s.config, presenceLifetime)
}

// Load makes a database of the items under an empty prefix, at revisions beyond first, and returns the newest.
// No server opens it before verify has passed. What an interrupted Load has left counts as empty.
func Load(ctx context.Context, config Config, items iter.Seq2[kv.Item, error], first int64, verify func(kv.Snapshotter) error) (int64, error) {
	s, err := newStore(ctx, config)
	if err != nil {
		return 0, err
	}
	defer s.Close()
	found, err := s.survey(ctx)
	if err != nil {
		return 0, err
	}
	if found.origin.written != 0 && !found.origin.Loading {
		return 0, fmt.Errorf("%s is not empty: it holds a database; choose another with --etcd-prefix, or delete the keys under %s/", config, s.prefix)
	}
	become := func(former, next origin, first ...clientv3.Op) error {
		replaced, err := s.replaceOrigin(ctx, former, next, first...)
		if err == nil && !replaced {
			return fmt.Errorf("another process has written to %s meanwhile", config)
		}
		return err
	}
	offset := first - found.native*stride
	if err := become(found.origin, origin{Offset: offset, Loading: true}, clientv3.OpDelete(s.key("/"), clientv3.WithPrefix())); err != nil {
		return 0, err
	}
	if err := s.load(ctx, items); err != nil {
		return 0, err
	}
	if err := verify(s); err != nil {
		return 0, err
	}
	// History starts here, so a client from before is told to list again.
	err = become(s.origin, origin{Offset: offset})
	return s.Revision(), err
}

func (s *Store) load(ctx context.Context, items iter.Seq2[kv.Item, error]) error {
	var b batch
	for item, err := range items {
		if err != nil {
			return err
		}
		r := &request{Write: kv.Write{Key: item.Key, Value: item.Value}, lease: clientv3.WithLease(clientv3.NoLease)}
		if item.Expires != 0 {
			// A minute more lets items share a lease, and none ends before its transaction.
			deadline := time.UnixMilli(max(item.Expires, time.Now().UnixMilli())).Truncate(time.Minute).Add(2 * time.Minute)
			lease, err := s.leaseUntil(ctx, deadline)
			if err != nil {
				return err
			}
			r.lease = clientv3.WithLease(lease)
		}
		if b.add(r) {
			continue
		}
		if err := s.putAll(ctx, b.requests); err != nil {
			return err
		}
		b = batch{}
		b.add(r)
	}
	return s.putAll(ctx, b.requests)
}

// putAll compares no key, since the prefix was empty. etcd counts a key towards its limit on a request each time that it is
// named, so a compare-and-swap has no room for the largest values of a file.
func (s *Store) putAll(ctx context.Context, requests []*request) error {
	puts := make([]clientv3.Op, len(requests))
	for i, r := range requests {
		puts[i] = s.put(r, len(requests)-1-i)
	}
	response, err := call(ctx, requestTimeout, func(ctx context.Context) (*clientv3.TxnResponse, error) {
		return s.client.Txn(ctx).If(s.originIs(s.origin)).Then(puts...).Commit()
	})
	if err == nil && !response.Succeeded {
		return s.errReplaced()
	}
	return err
}
