package master

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"

	"sluice.dev/sluice/internal/datadir"
	"sluice.dev/sluice/internal/fence"
	"sluice.dev/sluice/internal/host"
	"sluice.dev/sluice/internal/host/registration"
	"sluice.dev/sluice/internal/replica"
	"sluice.dev/sluice/internal/users"
	"sluice.dev/sluice/storage"
)

var errSuperseded = errors.New("another replica has taken over as the leader")

// replication is what a Master has besides when its store is shared.
type replication struct {
	// name is the same after a restart, which therefore takes its own Lease back at once.
	name string
	link *replica.Link
	// address is where the others reach this one.
	address string

	lock sync.Mutex
	// latest is the last epoch that was seen. supersede ends the last that this process began.
	latest    int64
	supersede context.CancelCauseFunc
}

// claimDataDir gives a replica its name, and keeps a second from writing the same kubeconfig.
func (m *Master) claimDataDir(ctx context.Context) (runFunc, error) {
	if !m.config.onEtcd() {
		return nil, nil
	}
	claim, name, err := datadir.ClaimForReplica(m.config.dataDir)
	if err != nil {
		return nil, err
	}
	if storage.Exists(m.config.dataDir) {
		klog.FromContext(ctx).Info("The data directory has a database, which is not used with --etcd-servers; 'sluice db copy' moves it", "dir", m.config.dataDir)
	}
	m.replica, m.leader.isElected = &replication{name: name}, true
	return func(ctx context.Context) error {
		<-ctx.Done()
		return claim.Close()
	}, nil
}

// joinReplicas needs the port, and comes before the server that shows its certificate.
func (m *Master) joinReplicas(ctx context.Context) (_ *replica.Link, err error) {
	if m.replica == nil {
		return nil, nil
	}
	name := m.config.election.AdvertiseAddress
	if ip := m.address.Addr().Unmap(); name == "" && !ip.IsUnspecified() {
		name = ip.String()
	} else if name == "" {
		routed, err := utilnet.ChooseHostInterface()
		if err != nil {
			return nil, fmt.Errorf("finding the address at which other replicas reach this one: %w; set --advertise-address", err)
		}
		name = routed.String()
	}
	m.replica.address = net.JoinHostPort(name, strconv.Itoa(int(m.address.Port())))
	m.replica.link, err = replica.Load(ctx, m.store)
	return m.replica.link, err
}

// followReplicas keeps this one abreast of what the others change outside the API: who leads, the users, and the
// authority that the host trusts.
func (m *Master) followReplicas(context.Context) (runFunc, error) {
	if m.replica == nil {
		return nil, nil
	}
	return func(ctx context.Context) error {
		var background sync.WaitGroup
		defer background.Wait()
		if m.host == nil {
			background.Go(func() { m.store.Notify(ctx, users.RosterName, m.roster.Refresh) })
		} else {
			background.Go(func() { m.store.Notify(ctx, registration.AuthorityName, m.attached.certificate.Refresh) })
		}
		m.store.FollowEpochs(ctx, func(epoch storage.Epoch) { m.replica.observe(ctx, epoch) })
		return nil
	}, nil
}

func (r *replication) observe(ctx context.Context, epoch storage.Epoch) {
	r.lock.Lock()
	defer r.lock.Unlock()
	if epoch.Number <= r.latest {
		return
	}
	r.latest = epoch.Number
	address, name, _ := strings.Cut(epoch.Holder, " ")
	if name == r.name {
		r.link.Follow("")
		return
	}
	klog.FromContext(ctx).Info("Following", "leader", name, "address", address)
	if r.link.Follow(address); r.supersede != nil {
		r.supersede(errSuperseded)
	}
}

// begin has supersede called as soon as a later epoch is seen, which may have happened already.
func (r *replication) begin(epoch storage.Epoch, supersede context.CancelCauseFunc) {
	r.lock.Lock()
	defer r.lock.Unlock()
	if r.latest > epoch.Number {
		supersede(errSuperseded)
		return
	}
	r.latest, r.supersede = epoch.Number, supersede
	r.link.Follow("")
}

// lead raises the epoch before anything is read, so that a term has all that the earlier ones will ever write.
// It calls started once it decides.
func (m *Master) lead(ctx context.Context, started func()) error {
	epoch, err := m.store.BeginEpoch(ctx, m.replica.address+" "+m.replica.name)
	if err == nil {
		var end context.CancelCauseFunc
		ctx, end = context.WithCancelCause(ctx)
		defer end(nil)
		m.replica.begin(epoch, end)
		err = m.leadIn(ctx, epoch, started)
	}
	if cause := context.Cause(ctx); errors.Is(cause, errSuperseded) {
		return cause
	} else if cause != nil {
		// The parts were cut short, and their errors only say so.
		return nil
	}
	return err
}

func (m *Master) leadIn(ctx context.Context, epoch storage.Epoch, started func()) error {
	ctx = fence.With(storage.WithEpoch(ctx, epoch), func(ctx context.Context) error { return m.store.CheckEpoch(ctx, epoch) })
	// The counters are the leader's, and a second set would be summed with them.
	defer m.metrics.Forget()
	m.epoch = epoch
	parts, all := newLifetime(ctx), []part{{"term", m.runTerm}}
	if m.host != nil {
		all = m.attachedLeadingParts()
	}
	if err := parts.start(all...); err != nil {
		return err
	}
	klog.FromContext(ctx).Info("Leading", "replica", m.replica.name, "epoch", epoch.Number)
	started()
	return parts.wait()
}

// runElection returns once this replica leads, or has seen that another does.
func (m *Master) runElection(ctx context.Context) (runFunc, error) {
	settled := make(chan struct{})
	settle := sync.OnceFunc(func() { close(settled) })
	run := func(ctx context.Context) error { return m.lead(ctx, settle) }
	if !m.config.election.Disabled {
		e, err := m.newElection(run, settle)
		if err == nil {
			err = e.check(ctx)
		}
		if err != nil {
			return nil, err
		}
		run = e.run
	}
	// It outlasts this start, and ends in its turn.
	running := newLifetime(context.WithoutCancel(ctx))
	if err := running.start(part{"election", func(context.Context) (runFunc, error) { return run, nil }}); err != nil {
		return nil, err
	}
	select {
	case <-settled:
		return running.run, nil
	case <-running.stopped:
	case <-ctx.Done():
		running.end()
	}
	return nil, errors.Join(running.wait(), ctx.Err())
}

func (m *Master) newElection(lead runFunc, following func()) (_ *election, err error) {
	o, namespace := m.config.election, host.DefaultNamespace
	var leases coordinationv1client.LeasesGetter
	if m.host == nil {
		leases = m.api.Leases()
	} else {
		// A renewal must not wait behind Sluice's other writes.
		config := rest.CopyConfig(m.host.Config)
		config.QPS, namespace = -1, m.host.Namespace
		if leases, err = coordinationv1client.NewForConfig(config); err != nil {
			return nil, err
		}
	}
	return &election{
		ElectionOptions: o, lead: lead, following: following,
		newLock: func() resourcelock.Interface {
			lock := &resourcelock.LeaseLock{
				LeaseMeta: metav1.ObjectMeta{Namespace: cmp.Or(o.ResourceNamespace, namespace), Name: o.ResourceName}, Labels: host.Labels(),
				Client: leases, LockConfig: resourcelock.ResourceLockConfig{Identity: m.replica.name},
			}
			if m.host == nil {
				return lock
			}
			return hostLock{Interface: lock, store: m.store}
		},
	}, nil
}
