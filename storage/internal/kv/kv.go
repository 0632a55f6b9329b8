// Package kv is the contract of a revisioned key-value store: the part of etcd's model that
// Kubernetes' storage layer relies on.
package kv

import (
	"context"
	"errors"
	"time"
)

// MaxWriteSize is etcd's limit on a request. Every engine has it, so that stored data can move. etcd also counts the
// rest of a transaction, and so refuses a little less.
const MaxWriteSize = 1536 << 10

var (
	// ErrCompacted reports a read or watch of history that has been discarded.
	ErrCompacted = errors.New("the revision has been compacted")
	// ErrFutureRevision reports a read at a revision that has not been reached.
	ErrFutureRevision = errors.New("the revision lies in the future")
	// ErrTooLarge reports a write above the size limit. Nothing was written.
	ErrTooLarge = errors.New("the value is too large")
	// ErrFull reports a write for which there is no room. Nothing was written.
	ErrFull = errors.New("Sluice's storage is full") //nolint:staticcheck // It starts with a name.
	// ErrUnavailable reports an outage. The outcome of a write is then unknown.
	ErrUnavailable = errors.New("Sluice's storage, etcd, is unavailable") //nolint:staticcheck // It starts with a name.
	// ErrSuperseded reports a write whose Guard has changed. Nothing was written.
	ErrSuperseded = errors.New("another replica has taken over as the leader")
)

// Store has one revision counter, which each successful write advances.
// A write is acknowledged, and visible to reads and watches, only once it is durable.
type Store interface {
	// Revision is that of the newest durable write that this process knows of. A Read learns of all.
	Revision() int64
	// CompactRevision is the oldest revision that can still be read.
	CompactRevision() int64
	Read(ctx context.Context, query Query) (Page, error)
	// Write compares and swaps. After a context error its outcome is unknown.
	Write(ctx context.Context, write Write) (Outcome, error)
	// Watch calls deliver with every change in the range, in order and once each, until the
	// context ends or something fails. It returns the cause.
	Watch(ctx context.Context, watch Watch, deliver func(Batch) error) error
	// RequestProgress makes every open watch that asked for progress deliver a batch without events.
	RequestProgress()
}

// Snapshotter is a store that can be copied.
type Snapshotter interface {
	// Snapshot calls begin with the newest revision, and then visit with each key of that revision, in order.
	// Neither may wait for a client. A value lasts as long as its call.
	Snapshot(begin func(revision int64) error, visit func(Item) error) error
}

// RevisionBeyond returns a revision above any that a store which had reached known can have gone on to.
// Revisions start at the time in microseconds and fall behind it. If the clock is wrong, a wide margin must do.
func RevisionBeyond(known int64) int64 {
	if now := time.Now().UnixMicro(); now > known {
		return now
	}
	return known + 1e9
}

// Range is the keys from Start up to, and without, End.
type Range struct{ Start, End string }

// Key is the range of one key.
func Key(key string) Range { return Range{Start: key, End: key + "\x00"} }

// Prefix is the range of the keys under a prefix. Keys are text, so none holds the byte 0xff.
func Prefix(prefix string) Range { return Range{Start: prefix, End: prefix + "\xff"} }

// Contains reports whether key lies in the range.
func (r Range) Contains(key string) bool { return r.Start <= key && key < r.End }

// Entry is one version of a key.
type Entry struct {
	Key            string
	Value          []byte
	CreateRevision int64
	Revision       int64
}

// Item is a live key, as a backup holds it. It has no revision, because a restore gives it a new one.
type Item struct {
	Key   string
	Value []byte
	// Expires is in Unix milliseconds, or 0.
	Expires int64
}

// Query selects entries as they were at one revision.
type Query struct {
	Range
	// Revision is 0 for the newest.
	Revision int64
	// Limit is 0 for all entries.
	Limit int64
	// KeysOnly leaves all but Entry.Key unset, and CountOnly returns no entries.
	KeysOnly, CountOnly bool
	// Spare, unless nil, says of a revision that its entry may come with only that and its key.
	Spare func(revision int64) bool
}

// Page answers a Query.
type Page struct {
	Entries []Entry
	// Count is the number of keys in the whole range, whatever the limit.
	Count int64
	// Revision is the store's newest, whatever revision was read.
	Revision int64
}

// Write sets or deletes a key if it is still at the expected revision.
type Write struct {
	Key    string
	Value  []byte
	Delete bool
	// Expect is the key's present revision, or 0 if it must be absent.
	Expect int64
	// Expires, unless zero, is when the key is deleted if it has not been written again.
	Expires time.Time
	// Essential lets a write in above the size quota.
	Essential bool
	// Guard, unless zero, is a further condition.
	Guard Guard
	// Queued, unless nil, is called once the write has its place: any value that this process queues later
	// gets a later revision.
	Queued func()
}

// Guard is another key, and the revision that it must still be at.
type Guard struct {
	Key      string
	Revision int64
}

// Outcome answers a Write.
type Outcome struct {
	Applied bool
	// Revision is the write's own if it was applied, and else the store's.
	Revision int64
	// Current is the entry that stood in the way of a write that was not applied, if any.
	Current *Entry
}

// Watch selects the changes to follow.
type Watch struct {
	Range
	// After is the last revision that the caller has seen.
	After int64
	// Progress asks for a batch without events at intervals.
	Progress bool
	// KeepsHistory holds compaction back until the watch has read what concerns it.
	KeepsHistory bool
	// Brief allows an update's Previous to have only its revision. A deletion's is always whole.
	Brief bool
}

// Event is one change. For a deletion, Entry has only its key and revision.
type Event struct {
	Entry
	Deleted bool
	// Previous is nil for a creation.
	Previous *Entry
}

// Batch is the next events of a watch. With it, all events through Revision have been delivered.
type Batch struct {
	Events   []Event
	Revision int64
}
