package bolt

import (
	"cmp"
	"context"

	"go.etcd.io/bbolt"

	"sluice.dev/sluice/storage/internal/kv"
)

// view calls read with the tables as of the published revision.
func (s *Store) view(read func(*tables) error) error {
	if err := s.Err(); err != nil {
		return err
	}
	return s.db.View(func(tx *bbolt.Tx) error {
		t, err := openTables(tx)
		if err != nil {
			return err
		}
		t.revision = min(t.revision, s.published.Load())
		return read(t)
	})
}

// Read implements kv.Store.
func (s *Store) Read(ctx context.Context, query kv.Query) (page kv.Page, err error) {
	if err := ctx.Err(); err != nil {
		return page, err
	}
	err = s.view(func(t *tables) error {
		page, err = t.read(query)
		return err
	})
	size := 0
	for _, entry := range page.Entries {
		size += len(entry.Value)
	}
	if size >= unmapInterval {
		err = s.db.View(unmapPages)
	}
	return page, err
}

// Snapshot implements kv.Snapshotter. No page can be reused meanwhile.
func (s *Store) Snapshot(begin func(revision int64) error, visit func(kv.Item) error) error {
	return s.view(func(t *tables) error {
		if err := begin(t.revision); err != nil {
			return err
		}
		return t.keys.ForEach(func(_, data []byte) error {
			revision, err := t.versionAt(decodeHead(data), t.revision)
			if err != nil || revision == 0 {
				return err
			}
			r, err := t.record(revision)
			if err != nil {
				return err
			}
			return visit(r.item())
		})
	})
}

func (t *tables) read(query kv.Query) (kv.Page, error) {
	at := cmp.Or(query.Revision, t.revision)
	if at > t.revision {
		return kv.Page{}, kv.ErrFutureRevision
	}
	if at < t.floor {
		return kv.Page{}, kv.ErrCompacted
	}
	page := kv.Page{Revision: t.revision}
	cursor := t.keys.Cursor()
	for key, data := cursor.Seek([]byte(query.Start)); key != nil && string(key) < query.End; key, data = cursor.Next() {
		revision, err := t.versionAt(decodeHead(data), at)
		if err != nil {
			return kv.Page{}, err
		}
		if revision == 0 {
			continue
		}
		page.Count++
		switch {
		case query.CountOnly, query.Limit > 0 && page.Count > query.Limit:
		case query.KeysOnly:
			page.Entries = append(page.Entries, kv.Entry{Key: string(key)})
		case query.Spare != nil && query.Spare(revision):
			page.Entries = append(page.Entries, kv.Entry{Key: string(key), Revision: revision})
		default:
			r, err := t.record(revision)
			if err != nil {
				return kv.Page{}, err
			}
			page.Entries = append(page.Entries, *r.entry())
		}
	}
	return page, nil
}

// versionAt follows a key's records back to the one in force at a revision. It returns that record's
// revision, or 0 if the key was absent.
func (t *tables) versionAt(h head, at int64) (int64, error) {
	for h.revision > at {
		r, err := t.record(h.revision)
		if err != nil {
			return 0, err
		}
		// What precedes a creation is a deletion or nothing, so it does not matter that it may have been swept.
		h = head{revision: r.previous, deleted: r.isCreation()}
	}
	if h.deleted {
		return 0, nil
	}
	return h.revision, nil
}
