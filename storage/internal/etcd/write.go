package etcd

import (
	"context"
	"errors"
	"fmt"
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
	// lease is an option of the put.
	lease clientv3.OpOption
	// wanted ends when nobody waits for the outcome any more.
	wanted context.Context
	// taken is set by whoever sends it.
	taken atomic.Bool

	// outcome and err may be read once done is closed.
	outcome kv.Outcome
	err     error
	done    chan struct{}
}

// needsRoom is false of the writes that go on when etcd is full, so that work can finish and be deleted.
func (r *request) needsRoom() bool { return r.Expect == 0 && !r.Delete && !r.Essential }

// Write implements kv.Store.
func (s *Store) Write(ctx context.Context, write kv.Write) (kv.Outcome, error) {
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
	lease, err := s.leaseUntil(ctx, write.Expires)
	if r.lease = clientv3.WithLease(lease); errors.Is(err, kv.ErrFull) && write.Expect != 0 {
		// The key keeps its old deadline. So the leader's Lease is renewed on a full etcd too.
		r.lease = clientv3.WithIgnoreLease()
	} else if err != nil {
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
	// apart keeps the writes that need room from sharing the fate of the others.
	apart bool
}

// add reports whether there was room. etcd lets a transaction write a key only once, and makes all its comparisons first.
func (b *batch) add(r *request) bool {
	size := b.size + len(r.Key) + len(r.Value)
	clashes := func(earlier *request) bool {
		return earlier.Key == r.Key || earlier.Key == r.Guard.Key || b.apart && earlier.needsRoom() != r.needsRoom()
	}
	if len(b.requests) > 0 && (len(b.requests) == stride || size > maxBatchSize || slices.ContainsFunc(b.requests, clashes)) {
		return false
	}
	b.requests, b.size = append(b.requests, r), size
	return true
}

// runWriter has no batching timer: requests gather by themselves while the previous transaction is under way.
func (s *Store) runWriter() {
	var next *request
	var isFull bool
	for {
		if next == nil {
			select {
			case next = <-s.requests:
			case <-s.Done():
				return
			}
		}
		b := batch{apart: isFull}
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
		if slices.ContainsFunc(b.requests, (*request).needsRoom) {
			isFull = errors.Is(err, kv.ErrFull)
		}
		for _, r := range b.requests {
			// The transaction that fills etcd may have been applied all the same.
			if errors.Is(err, kv.ErrFull) && !r.needsRoom() {
				r.err = fmt.Errorf("%w: it has just reached its quota", kv.ErrUnavailable)
			} else if err != nil {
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
	// etcd holds a transaction to its quota only if a branch of the outermost has a put. This branch is never taken.
	var weight []clientv3.Op
	if slices.ContainsFunc(requests, (*request).needsRoom) {
		weight = append(weight, clientv3.OpPut(s.prefix+"/never", ""))
	}
	response, err := call(ctx, requestTimeout, func(ctx context.Context) (*clientv3.TxnResponse, error) {
		return s.client.Txn(ctx).Then(clientv3.OpTxn([]clientv3.Cmp{s.originIs(s.origin)}, operations, nil)).Else(weight...).Commit()
	})
	if err != nil {
		// The cause may be a lease that was revoked.
		s.leases.forget()
		return err
	}
	all := response.Responses[0].GetResponseTxn()
	if !all.Succeeded {
		return s.errReplaced()
	}
	end, applied := s.reached(response.Header.Revision), 0
	for i, r := range requests {
		result := all.Responses[i].GetResponseTxn()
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
		change = s.put(r, following)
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

func (s *Store) put(r *request, following int) clientv3.Op {
	return clientv3.OpPut(s.key(r.Key), encode(r.Value, following), r.lease)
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
