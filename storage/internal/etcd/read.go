package etcd

import (
	"context"
	"slices"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"sluice.dev/sluice/storage/internal/kv"
)

const snapshotPage = 500

func (s *Store) get(ctx context.Context, keys kv.Range, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	if err := s.Err(); err != nil {
		return nil, err
	}
	limit := requestTimeout
	if keys != kv.Key(keys.Start) {
		limit, options = rangeTimeout, append(options, clientv3.WithRange(s.key(keys.End)))
	}
	known := s.Revision()
	response, err := call(ctx, limit, func(ctx context.Context) (*clientv3.GetResponse, error) {
		return s.client.Get(ctx, s.key(keys.Start), options...)
	})
	// Reads are linearizable, so only a wipe or a restore takes etcd back.
	if err == nil && s.reached(response.Header.Revision) < known {
		return nil, s.errReplaced()
	}
	return response, err
}

// Read implements kv.Store.
func (s *Store) Read(ctx context.Context, query kv.Query) (kv.Page, error) {
	options := []clientv3.OpOption{clientv3.WithLimit(query.Limit)}
	if query.Revision != 0 {
		native := s.native(query.Revision)
		if query.Revision < s.CompactRevision() {
			return kv.Page{}, kv.ErrCompacted
		} else if query.Revision != s.end(native) {
			return s.readWithin(ctx, query)
		}
		options = append(options, clientv3.WithRev(native))
	}
	if query.CountOnly {
		options = append(options, clientv3.WithCountOnly())
	} else if query.KeysOnly {
		options = append(options, clientv3.WithKeysOnly())
	}
	response, err := s.get(ctx, query.Range, options...)
	if err != nil {
		return kv.Page{}, err
	}
	page := kv.Page{Count: response.Count, Revision: s.end(response.Header.Revision)}
	for _, stored := range response.Kvs {
		page.Entries = append(page.Entries, s.entry(stored))
	}
	return trim(page, query), nil
}

// trim takes from a page what the query has not asked for.
func trim(page kv.Page, query kv.Query) kv.Page {
	switch {
	case query.CountOnly:
		page.Entries = nil
	case query.Limit > 0 && int64(len(page.Entries)) > query.Limit:
		page.Entries = page.Entries[:query.Limit]
	}
	if query.KeysOnly {
		for i, entry := range page.Entries {
			page.Entries[i] = kv.Entry{Key: entry.Key}
		}
	}
	return page
}

// readWithin reads in the middle of a transaction, which etcd cannot: it reads before it, and adds its first writes.
func (s *Store) readWithin(ctx context.Context, query kv.Query) (kv.Page, error) {
	native := s.native(query.Revision)
	written, err := s.get(ctx, query.Range, clientv3.WithRev(native), clientv3.WithMinModRev(native))
	if err != nil {
		return kv.Page{}, err
	}
	before, err := s.get(ctx, query.Range, clientv3.WithRev(native-1), clientv3.WithLimit(query.Limit))
	if err != nil {
		return kv.Page{}, err
	}
	page := kv.Page{Count: before.Count, Revision: s.end(before.Header.Revision)}
	for _, stored := range before.Kvs {
		page.Entries = append(page.Entries, s.entry(stored))
	}
	for _, stored := range written.Kvs {
		entry := s.entry(stored)
		if entry.Revision > query.Revision {
			continue
		}
		i, found := slices.BinarySearchFunc(page.Entries, entry.Key, func(e kv.Entry, key string) int { return strings.Compare(e.Key, key) })
		if found {
			page.Entries[i] = entry
		} else if entry.CreateRevision == entry.Revision {
			page.Entries, page.Count = slices.Insert(page.Entries, i, entry), page.Count+1
		}
	}
	return trim(page, query), nil
}

// Snapshot implements kv.Snapshotter.
func (s *Store) Snapshot(begin func(revision int64) error, visit func(kv.Item) error) error {
	first, err := s.get(s.alive, kv.Key("/"))
	if err != nil {
		return err
	}
	if err := begin(s.end(first.Header.Revision)); err != nil {
		return err
	}
	deadlines := map[int64]int64{int64(clientv3.NoLease): 0}
	for rest, more := kv.Prefix(""), true; more; {
		page, err := s.get(s.alive, rest, clientv3.WithRev(first.Header.Revision), clientv3.WithLimit(snapshotPage))
		if err != nil {
			return err
		}
		for _, stored := range page.Kvs {
			if _, known := deadlines[stored.Lease]; !known {
				if deadlines[stored.Lease], err = s.deadlineOf(clientv3.LeaseID(stored.Lease)); err != nil {
					return err
				}
			}
			entry := s.entry(stored)
			if err := visit(kv.Item{Key: entry.Key, Value: entry.Value, Expires: deadlines[stored.Lease]}); err != nil {
				return err
			}
			rest.Start = kv.Key(entry.Key).End
		}
		more = page.More
	}
	return nil
}

// deadlineOf is in Unix milliseconds. It has passed if the lease is gone.
func (s *Store) deadlineOf(lease clientv3.LeaseID) (int64, error) {
	left, err := call(s.alive, requestTimeout, func(ctx context.Context) (*clientv3.LeaseTimeToLiveResponse, error) {
		return s.client.TimeToLive(ctx, lease)
	})
	if err != nil {
		return 0, err
	}
	return time.Now().Add(time.Duration(left.TTL) * time.Second).UnixMilli(), nil
}
