package storage

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"google.golang.org/grpc/codes"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"sluice.dev/sluice/storage/internal/etcd"
	"sluice.dev/sluice/storage/internal/kv"
)

// startEtcd runs a real one, which `make test` builds, and returns its URL.
func startEtcd(t *testing.T, flags ...string) []string {
	var urls []string
	var listeners []net.Listener
	for range 2 {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		require.NoError(t, err)
		urls, listeners = append(urls, "http://"+listener.Addr().String()), append(listeners, listener)
	}
	for _, listener := range listeners {
		require.NoError(t, listener.Close())
	}
	command := exec.CommandContext(context.WithoutCancel(t.Context()), "../bin/kubernetes/etcd", append([]string{"--data-dir", t.TempDir(), "--unsafe-no-fsync",
		"--listen-client-urls", urls[0], "--advertise-client-urls", urls[0], "--listen-peer-urls", urls[1]}, flags...)...)
	require.NoError(t, command.Start(), "run `make bin/kubernetes/etcd`")
	t.Cleanup(func() {
		require.NoError(t, command.Process.Kill())
		_ = command.Wait() // It would only say that it was killed.
	})
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		s, err := Options{}.OpenEtcd(t.Context(), Etcd{Servers: urls[:1], Prefix: "/up"})
		require.NoError(c, err)
		require.NoError(c, s.engine.Close())
	}, 2*patience, poll)
	return urls[:1]
}

func openEtcd(t *testing.T, servers []string) *Store {
	s, err := Options{}.OpenEtcd(t.Context(), Etcd{Servers: servers, Prefix: t.Name()})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.engine.Close()) })
	return s
}

func TestEtcd(t *testing.T) {
	servers := startEtcd(t)
	for name, test := range map[string]func(*testing.T, []string){
		"queued writes keep their order": queuedWritesKeepTheirOrder,
		"a watch catches up":             aWatchCatchesUpFromBeforeTheTail,
		"an epoch fences":                func(t *testing.T, servers []string) { anEpochFences(t, openEtcd(t, servers), openEtcd(t, servers)) },
		"a copied file never goes back":  aCopiedFileNeverGoesBack,
		"the largest object moves":       theLargestObjectMoves,
		"a prefix is guarded":            aPrefixIsGuarded,
	} {
		t.Run(name, func(t *testing.T) { test(t, servers) })
	}
}

// queueAll starts each write once the one before has its place.
func queueAll(t *testing.T, s *Store, writes []kv.Write) []kv.Outcome {
	var all sync.WaitGroup
	outcomes := make([]kv.Outcome, len(writes))
	for i, write := range writes {
		queued := make(chan struct{})
		write.Queued = func() { close(queued) }
		all.Go(func() {
			var err error
			outcomes[i], err = s.engine.Write(t.Context(), write)
			assert.NoError(t, err)
		})
		<-queued
	}
	all.Wait()
	return outcomes
}

// collect watches until it has a number of events.
func collect(t *testing.T, s *Store, after int64, count int) (events []kv.Event) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	err := s.engine.Watch(ctx, kv.Watch{Range: kv.Prefix("/k"), After: after}, func(batch kv.Batch) error {
		if events = append(events, batch.Events...); len(events) >= count {
			cancel()
		}
		return nil
	})
	require.ErrorIs(t, err, context.Canceled)
	return events
}

// queuedWritesKeepTheirOrder also reads and watches from every revision, most of which lie inside a transaction.
func queuedWritesKeepTheirOrder(t *testing.T, servers []string) {
	writer, reader, random := openEtcd(t, servers), openEtcd(t, servers), rand.New(rand.NewPCG(1, 0))
	start, latest := writer.Revision(), map[string]int64{}
	var log []kv.Entry
	for round := range 4 {
		var writes []kv.Write
		for i := range 40 {
			key := fmt.Sprintf("/k%02d", random.IntN(60))
			writes = append(writes, kv.Write{Key: key, Value: fmt.Append(nil, round, "-", i), Expect: latest[key]})
		}
		for i, outcome := range queueAll(t, writer, writes) {
			// Of two writes to a key in one round, the second expects what the first has replaced.
			require.Equal(t, writes[i].Expect == latest[writes[i].Key], outcome.Applied)
			if !outcome.Applied {
				require.Equal(t, latest[writes[i].Key], outcome.Current.Revision)
				continue
			}
			if len(log) > 0 {
				require.Greater(t, outcome.Revision, log[len(log)-1].Revision)
			}
			latest[writes[i].Key], log = outcome.Revision, append(log, kv.Entry{Key: writes[i].Key, Value: writes[i].Value, Revision: outcome.Revision})
		}
	}
	plain := func(e kv.Entry) kv.Entry { return kv.Entry{Key: e.Key, Value: e.Value, Revision: e.Revision} }
	state := map[string]kv.Entry{}
	for i, entry := range log {
		events := collect(t, reader, start, len(log)-i)
		require.Len(t, events, len(log)-i)
		require.Equal(t, entry, plain(events[0].Entry))
		previous, existed := state[entry.Key]
		require.Equal(t, !existed, events[0].CreateRevision == entry.Revision)
		if existed {
			require.Equal(t, previous, plain(*events[0].Previous))
		}
		state[entry.Key], start = entry, entry.Revision

		limit := random.IntN(len(state) + 1)
		page, err := reader.engine.Read(t.Context(), kv.Query{Range: kv.Prefix("/k"), Revision: entry.Revision, Limit: int64(limit)})
		require.NoError(t, err)
		require.EqualValues(t, len(state), page.Count)
		keys := slices.Sorted(maps.Keys(state))[:cmp.Or(limit, len(state))]
		require.Len(t, page.Entries, len(keys))
		for j, key := range keys {
			require.Equal(t, state[key], plain(page.Entries[j]))
		}
	}
}

func aWatchCatchesUpFromBeforeTheTail(t *testing.T, servers []string) {
	s := openEtcd(t, servers)
	start := s.Revision()
	// That is more than the tail holds.
	writes := make([]kv.Write, 12)
	for i := range writes {
		writes[i] = kv.Write{Key: fmt.Sprint("/k", i), Value: make([]byte, 1<<20)}
	}
	outcomes := queueAll(t, s, writes)
	for _, reader := range []*Store{s, openEtcd(t, servers)} {
		events := collect(t, reader, start, len(writes))
		require.Len(t, events, len(writes))
		for i, event := range events {
			require.Equal(t, outcomes[i].Revision, event.Revision)
		}
	}
	// Another replica compacts, and this one has not heard of it.
	late := openEtcd(t, servers)
	require.NoError(t, s.engine.Compact(t.Context(), s.Revision()))
	require.ErrorIs(t, late.engine.Watch(t.Context(), kv.Watch{Range: kv.Prefix("/k"), After: start}, nil), kv.ErrCompacted)
	_, err := late.engine.Read(t.Context(), kv.Query{Range: kv.Prefix("/k"), Revision: outcomes[0].Revision})
	require.ErrorIs(t, err, kv.ErrCompacted)
}

func anEpochFences(t *testing.T, one, other *Store) {
	first, err := one.BeginEpoch(t.Context(), "one")
	require.NoError(t, err)
	inFirst, records := WithEpoch(t.Context(), first), one.Records("r").In(first)
	require.NoError(t, records.Create(t.Context(), "kept", []byte("1")))
	require.NoError(t, one.CheckEpoch(t.Context(), first))

	second, err := other.BeginEpoch(t.Context(), "other")
	require.NoError(t, err)
	require.Greater(t, second.Number, first.Number)
	_, err = one.engine.Write(inFirst, kv.Write{Key: "/k"})
	for _, refusal := range []error{err, one.CheckEpoch(t.Context(), first), records.Create(t.Context(), "late", nil), records.Delete(t.Context(), "kept")} {
		require.ErrorIs(t, refusal, kv.ErrSuperseded)
	}
	require.NoError(t, other.Records("r").In(second).Create(t.Context(), "new", []byte("2")))
	values, err := records.List(t.Context())
	require.NoError(t, err)
	require.Equal(t, map[string][]byte{"kept": []byte("1"), "new": []byte("2")}, values)
}

func TestAnEpochFencesOnAFile(t *testing.T) {
	s, err := Open(t.TempDir())
	require.NoError(t, err)
	defer s.engine.Close()
	anEpochFences(t, s, s)
}

func aPrefixIsGuarded(t *testing.T, servers []string) {
	raw, err := clientv3.New(clientv3.Config{Endpoints: servers})
	require.NoError(t, err)
	defer raw.Close()
	_, err = raw.Put(t.Context(), "/registry/pods/x", "a Pod")
	require.NoError(t, err)
	_, err = Options{}.OpenEtcd(t.Context(), Etcd{Servers: servers, Prefix: "registry/"})
	require.ErrorContains(t, err, "has keys that are not Sluice's")

	// A copy that fails its check is never served, and can be made again.
	target := Etcd{Servers: servers, Prefix: "/copy"}
	one := func(key string) *transfer {
		return &transfer{progress: func(int) {}, items: func(yield func(kv.Item, error) bool) { yield(kv.Item{Key: key, Value: []byte("v")}, nil) }}
	}
	damaged := one("/k1")
	_, err = etcd.Load(t.Context(), target.config(), damaged.recorded(t.Context()), 1, func(copied kv.Snapshotter) error {
		_, err := raw.Put(t.Context(), "/copy/keys/k1", "0w")
		require.NoError(t, err)
		return damaged.verify(copied)
	})
	require.ErrorContains(t, err, "the copy of /k1 differs")
	_, err = Options{}.OpenEtcd(t.Context(), target)
	require.ErrorContains(t, err, "has not finished")
	_, err = one("/k2").toEtcd(t.Context(), target)
	require.NoError(t, err)

	// A replica that starts in the middle of a copy spoils it.
	dir := t.TempDir()
	_, err = CopyFromEtcd(t.Context(), target, dir, func(int, int) {
		late, err := Options{}.OpenEtcd(t.Context(), target)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, late.engine.Close()) })
	})
	require.ErrorContains(t, err, "is in use")
	require.False(t, Exists(dir))

	// A process whose database is wiped under it stops, and writes nothing.
	s, err := Options{}.OpenEtcd(t.Context(), target)
	require.NoError(t, err)
	_, err = raw.Delete(t.Context(), "/copy/", clientv3.WithPrefix())
	require.NoError(t, err)
	_, err = s.engine.Write(t.Context(), kv.Write{Key: "/k3", Expires: time.Now().Add(time.Hour)})
	require.Error(t, err)
	require.ErrorContains(t, s.Run(t.Context()), "no longer holds the database")
	left, err := raw.Get(t.Context(), "/copy/", clientv3.WithPrefix())
	require.NoError(t, err)
	require.Empty(t, left.Kvs)
}

func aCopiedFileNeverGoesBack(t *testing.T, servers []string) {
	dir := t.TempDir()
	s, err := Open(dir)
	require.NoError(t, err)
	require.NoError(t, s.Records("r").Create(t.Context(), "name", []byte("value")))
	require.NoError(t, s.engine.Close())
	copied, err := CopyToEtcd(t.Context(), dir, Etcd{Servers: servers, Prefix: t.Name()}, func(int, int) {})
	require.NoError(t, err)
	require.Equal(t, 1, copied.Keys)
	s, err = Open(dir)
	require.NoError(t, err)
	defer s.engine.Close()
	require.Greater(t, s.engine.CompactRevision(), copied.Revision)
}

// theLargestObjectMoves has the 1,535 KiB that the API allows, and the longest key, which a compare-and-swap names three times.
func theLargestObjectMoves(t *testing.T, servers []string) {
	key := objectPrefix + "/workloads.kueue.x-k8s.io/" + strings.Repeat("n", 63) + "/" + strings.Repeat("w", 253)
	value, source := make([]byte, kv.MaxWriteSize-1<<10), open(t, t.TempDir())
	set(t, source, kv.Write{Key: key, Value: value})
	_, err := RestoreToEtcd(t.Context(), save(t, source), Etcd{Servers: servers, Prefix: t.Name()})
	require.NoError(t, err)

	client := openEtcd(t, servers).etcd.Kubernetes
	stored, err := client.Get(t.Context(), key, kubernetes.GetOptions{})
	require.NoError(t, err)
	require.Len(t, stored.KV.Value, len(value))
	_, err = client.OptimisticPut(t.Context(), key, value, stored.KV.ModRevision, kubernetes.PutOptions{})
	require.True(t, apierrors.IsRequestEntityTooLargeError(err), err)
	// By these two the handlers know to try again without managed fields.
	require.EqualError(t, err, "etcdserver: request is too large")
	require.Equal(t, codes.InvalidArgument, err.(interface{ Code() codes.Code }).Code())
}

func TestAFullEtcdRefusesOnlyCreations(t *testing.T) {
	servers := startEtcd(t, "--quota-backend-bytes", "1000000", "--backend-batch-limit", "1")
	s, hour := openEtcd(t, servers), time.Now().Add(time.Hour)
	kept, err := s.engine.Write(t.Context(), kv.Write{Key: "/kept", Expires: hour})
	for i := 0; err == nil; i++ {
		require.Less(t, i, 100, "etcd's quota does not hold")
		_, err = s.engine.Write(t.Context(), kv.Write{Key: fmt.Sprint("/k", i), Value: make([]byte, 100<<10)})
	}
	require.ErrorIs(t, err, kv.ErrFull)

	// A replica can start, lead, renew its Lease and delete.
	late := openEtcd(t, servers)
	_, err = late.BeginEpoch(t.Context(), "late")
	require.NoError(t, err)
	for _, deletes := range []bool{false, true} {
		kept, err = late.engine.Write(t.Context(), kv.Write{Key: "/kept", Expect: kept.Revision, Expires: hour, Delete: deletes})
		require.NoError(t, err)
		require.True(t, kept.Applied)
	}
}

func TestEtcdFlagsAreChecked(t *testing.T) {
	plain, secure := []string{"http://127.0.0.1:2379"}, []string{"https://127.0.0.1:2379"}
	for want, e := range map[string]Etcd{
		"without --etcd-servers": {Prefix: "/p"},
		"go together":            {Servers: secure, CertFile: "c"},
		"must name a folder":     {Servers: plain, Prefix: "//"},
		"is not a URL":           {Servers: []string{"127.0.0.1:2379"}},
		"all must be https":      {Servers: append(secure, plain...)},
		"is not https":           {Servers: plain, CAFile: "ca"},
	} {
		require.ErrorContains(t, e.Check(), want)
	}
	require.NoError(t, Etcd{Servers: secure, CAFile: "ca", CertFile: "c", KeyFile: "k", Prefix: "p"}.Check())
}
