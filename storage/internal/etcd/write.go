package etcd

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"sluice.dev/sluice/storage/internal/kv"
)

const (
	// maxBatchSize leaves a batch well within etcd's limit on a request. A larger write goes alone.
	maxBatchSize = 512 << 10
	// overtakeDelay is how long a write that has asked for no place waits behind others. A transaction that a failing
	// member has swallowed takes many seconds to fail, and must not hold up all others, the leader's renewal among them.
	overtakeDelay = 500 * time.Millisecond
)

// request is a write that has its place.
type request struct {
	kv.Write
	lease clientv3.LeaseID
	// wanted ends when nobody waits for the outcome any more.
	wanted context.Context
	// taken is set by whoever sends it.
	taken atomic.Bool

	// outcome and err may be read once done is closed.
	outcome kv.Outcome
	err     error
	done    chan struct{}
}

// Write implements kv.Store.
func (s *Store) Write(ctx context.Context, write kv.Write) (_ kv.Outcome, err error) {
	if len(write.Key)+len(write.Value) > kv.MaxWriteSize {
		return kv.Outcome{}, kv.ErrTooLarge
	}
	if write.Key == "" {
		return kv.Outcome{}, errors.New("the key is empty")
	}
	r := &request{Write: write, done: make(chan struct{})}
	// A deletion leaves no value to say where in a batch it was.
	if write.Delete {
		return s.commitAlone(ctx, r)
	}
	if r.lease, err = s.leaseUntil(ctx, write.Expires); err != nil {
		return kv.Outcome{}, err
	}
	limited, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	r.wanted = limited
	var impatient <-chan time.Time
	if write.Queued == nil {
		impatient = time.After(overtakeDelay)
	}
	for queue := s.requests; ; {
		select {
		case queue <- r:
			if queue = nil; write.Queued != nil {
				write.Queued()
			}
		case <-impatient:
			if !r.taken.Swap(true) {
				return s.commitAlone(ctx, r)
			}
		case <-r.done:
			return r.outcome, r.err
		case <-limited.Done():
			return kv.Outcome{}, translate(ctx, limited.Err())
		case <-s.Done():
			return kv.Outcome{}, s.Err()
		}
	}
}

func (s *Store) commitAlone(ctx context.Context, r *request) (kv.Outcome, error) {
	if err := s.commit(ctx, []*request{r}); err != nil {
		return kv.Outcome{}, err
	}
	return r.outcome, r.err
}

// batch is the writes of one transaction.
type batch struct {
	requests []*request
	size     int
}

// add reports whether there was room. etcd lets a transaction write a key only once, and makes all its comparisons first.
func (b *batch) add(r *request) bool {
	size := b.size + len(r.Key) + len(r.Value)
	clashes := func(earlier *request) bool { return earlier.Key == r.Key || earlier.Key == r.Guard.Key }
	if len(b.requests) > 0 && (len(b.requests) == stride || size > maxBatchSize || slices.ContainsFunc(b.requests, clashes)) {
		return false
	}
	b.requests, b.size = append(b.requests, r), size
	return true
}

// runWriter has no batching timer: requests gather by themselves while the previous transaction is under way.
func (s *Store) runWriter() {
	var next *request
	for {
		if next == nil {
			select {
			case next = <-s.requests:
			case <-s.Done():
				return
			}
		}
		var b batch
		for next != nil && b.add(next) {
			if next = nil; len(s.requests) > 0 {
				next = <-s.requests
			}
		}
		b.requests = slices.DeleteFunc(b.requests, func(r *request) bool { return r.wanted.Err() != nil || r.taken.Swap(true) })
		if len(b.requests) == 0 {
			continue
		}
		err := s.commit(s.alive, b.requests)
		for _, r := range b.requests {
			if err != nil {
				r.err = err
			}
			close(r.done)
		}
	}
}

// commit sends one transaction, and fills in the outcomes. It never repeats one, which may have been applied.
func (s *Store) commit(ctx context.Context, requests []*request) error {
	if err := s.Err(); err != nil {
		return err
	}
	began, operations := time.Now(), make([]clientv3.Op, len(requests))
	for i, r := range requests {
		operations[i] = s.operation(r, len(requests)-1-i)
	}
	response, err := call(ctx, requestTimeout, func(ctx context.Context) (*clientv3.TxnResponse, error) {
		return s.client.Txn(ctx).If(s.originIs(s.origin)).Then(operations...).Commit()
	})
	if err != nil {
		// The cause may be a lease that was revoked.
		s.leases.forget()
		return err
	} else if !response.Succeeded {
		return s.errReplaced()
	}
	end, applied := s.reached(response.Header.Revision), 0
	for i, r := range requests {
		result := response.Responses[i].GetResponseTxn()
		r.outcome = kv.Outcome{Applied: result.Succeeded, Revision: end}
		if result.Succeeded {
			r.outcome.Revision -= int64(len(requests) - 1 - i)
			applied++
			continue
		}
		for _, current := range result.Responses[0].GetResponseRange().Kvs {
			r.outcome.Current = new(s.entry(current))
		}
		if r.Guard.Key != "" {
			if guard := result.Responses[1].GetResponseRange().Kvs; len(guard) == 0 || s.entry(guard[0]).Revision != r.Guard.Revision {
				r.outcome, r.err = kv.Outcome{}, kv.ErrSuperseded
			}
		}
	}
	if applied > 0 {
		s.commits.Observe(began, applied)
	}
	return nil
}

// operation is a write's own compare-and-swap.
func (s *Store) operation(r *request, following int) clientv3.Op {
	key := s.key(r.Key)
	change, conditions, reads := clientv3.OpDelete(key), []clientv3.Cmp{s.isAt(key, r.Expect)}, []clientv3.Op{clientv3.OpGet(key)}
	if !r.Delete {
		change = clientv3.OpPut(key, encode(r.Value, following), clientv3.WithLease(r.lease))
	} else if r.Expect == 0 {
		// What is absent cannot be deleted.
		conditions = append(conditions, clientv3.Compare(clientv3.ModRevision(key), ">", 0))
	}
	if r.Guard.Key != "" {
		guard := s.key(r.Guard.Key)
		conditions, reads = append(conditions, s.isAt(guard, r.Guard.Revision)), append(reads, clientv3.OpGet(guard))
	}
	return clientv3.OpTxn(conditions, []clientv3.Op{change}, reads)
}

func (s *Store) isAt(key string, revision int64) clientv3.Cmp {
	native := int64(0)
	if revision != 0 {
		// No key is at etcd's first revision, so one from before this database matches nothing.
		native = max(s.native(revision), 1)
	}
	return clientv3.Compare(clientv3.ModRevision(key), "=", native)
}

// leases has etcd's by the second in which they end. Kubernetes gives many writes the same deadline.
type leases struct {
	sync.Mutex
	byDeadline map[int64]clientv3.LeaseID
}

func (l *leases) forget() {
	l.Lock()
	defer l.Unlock()
	l.byDeadline = nil
}

func (s *Store) leaseUntil(ctx context.Context, deadline time.Time) (clientv3.LeaseID, error) {
	if deadline.IsZero() {
		return clientv3.NoLease, nil
	}
	l, now := &s.leases, time.Now().Unix()
	l.Lock()
	lease, found := l.byDeadline[deadline.Unix()]
	l.Unlock()
	// One that ends before its transaction arrives would fail all of that.
	if found && time.Until(deadline) > 2*requestTimeout {
		return lease, nil
	}
	granted, err := call(ctx, requestTimeout, func(ctx context.Context) (*clientv3.LeaseGrantResponse, error) {
		return s.client.Grant(ctx, max(deadline.Unix()-now, 1))
	})
	if err != nil {
		return clientv3.NoLease, err
	}
	l.Lock()
	defer l.Unlock()
	if l.byDeadline == nil {
		l.byDeadline = map[int64]clientv3.LeaseID{}
	}
	maps.DeleteFunc(l.byDeadline, func(end int64, _ clientv3.LeaseID) bool { return end < now })
	l.byDeadline[deadline.Unix()] = granted.ID
	return granted.ID, nil
}
