package master

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"

	"sluice.dev/sluice/storage"
)

// election has a replica lead whenever it holds the Lease. The Lease only picks one: the epoch makes that safe.
type election struct {
	ElectionOptions
	newLock func() resourcelock.Interface
	// lead returns when ctx ends, or with the reason why this replica can lead no longer.
	lead func(ctx context.Context) error
	// following is called when another replica is seen to hold the Lease.
	following func()
}

// check names a Lease that may not be read, where client-go would try in silence.
func (e *election) check(ctx context.Context) error {
	lock := e.lock()
	if _, _, err := lock.Get(ctx); apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
		return fmt.Errorf("reading the Lease %s: %w", lock.Describe(), err)
	}
	return nil
}

func (e *election) run(ctx context.Context) error {
	for {
		err := e.stand(ctx)
		if err != nil && !isPassing(err) {
			return err
		}
		if ctx.Err() != nil {
			return nil //nolint:nilerr // What has passed is of no matter to a process that stops.
		}
		klog.FromContext(ctx).Info("No longer leading; the API is still served", "reason", cmp.Or(err, errors.New("the Lease could not be renewed")))
		// Another replica may be in better health, and gets the first try.
		select {
		case <-time.After(e.RetryPeriod):
		case <-ctx.Done():
		}
	}
}

// isPassing tells the reasons that leave the process fit to serve and to stand again: a successor, or an outage of
// the store or the host.
func isPassing(err error) bool {
	_, isOfNetwork := errors.AsType[net.Error](err)
	var status apierrors.APIStatus
	isOfServer := errors.As(err, &status) && (status.Status().Code >= http.StatusInternalServerError || apierrors.IsTooManyRequests(err))
	return isOfNetwork || isOfServer || errors.Is(err, errSuperseded) || storage.IsPassing(err)
}

// stand waits for the Lease, leads while it lasts, and only then gives it up.
func (e *election) stand(ctx context.Context) error {
	// The Lease is renewed until the term has stopped.
	electing, withdraw := context.WithCancel(context.WithoutCancel(ctx))
	lock, won := e.lock(), make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: lock, Name: e.ResourceName, LeaseDuration: e.LeaseDuration, RenewDeadline: e.RenewDeadline, RetryPeriod: e.RetryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(held context.Context) { won <- held },
			OnStoppedLeading: func() {},
			OnNewLeader: func(identity string) {
				if identity != lock.Identity() && identity != "" {
					e.following()
				}
			},
		},
	})
	if err != nil {
		withdraw()
		return err
	}
	var background sync.WaitGroup
	background.Go(func() { elector.Run(electing) })
	defer func() {
		withdraw()
		background.Wait()
		e.release(context.WithoutCancel(ctx), lock)
	}()
	select {
	case held := <-won:
		leading, stop := context.WithCancel(ctx)
		defer stop()
		defer context.AfterFunc(held, stop)()
		return e.lead(leading)
	case <-ctx.Done():
		return nil
	}
}

// release looks at who holds the Lease now. client-go's own goes by whom it last saw, and so a leader that wakes up
// would release its successor's.
func (e *election) release(ctx context.Context, lock resourcelock.Interface) {
	ctx, cancel := context.WithTimeout(ctx, e.RenewDeadline)
	defer cancel()
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		record, _, err := lock.Get(ctx)
		if err != nil || record.HolderIdentity != lock.Identity() {
			return err
		}
		record.HolderIdentity, record.RenewTime = "", metav1.Now()
		return lock.Update(ctx, *record)
	})
	if err != nil && !apierrors.IsNotFound(err) {
		klog.FromContext(ctx).Error(err, "Could not release the Lease, so it has to expire")
	}
}

func (e *election) lock() resourcelock.Interface {
	return impatientLock{Interface: e.newLock(), limit: e.RenewDeadline / 2}
}

// impatientLock leaves time for a second attempt when a server has fallen silent.
type impatientLock struct {
	resourcelock.Interface
	limit time.Duration
}

func (l impatientLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, l.limit)
	defer cancel()
	record, raw, err := l.Interface.Get(ctx)
	if err != nil {
		return nil, nil, err
	}
	// A renewal is told by these bytes, which have its time only to the second.
	return record, record.RenewTime.AppendFormat(raw, time.RFC3339Nano), nil
}

func (l impatientLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	ctx, cancel := context.WithTimeout(ctx, l.limit)
	defer cancel()
	return l.Interface.Create(ctx, record)
}

func (l impatientLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	ctx, cancel := context.WithTimeout(ctx, l.limit)
	defer cancel()
	return l.Interface.Update(ctx, record)
}

// hostLock is a Lease that is kept elsewhere than the data. A replica that reaches only the host must not hold it.
type hostLock struct {
	resourcelock.Interface
	store *storage.Store
}

func (l hostLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	if _, err := l.store.Sync(ctx); err != nil {
		return err
	}
	return l.Interface.Create(ctx, record)
}

func (l hostLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	if isRelease := record.HolderIdentity == ""; !isRelease {
		if _, err := l.store.Sync(ctx); err != nil {
			return err
		}
	}
	return l.Interface.Update(ctx, record)
}
