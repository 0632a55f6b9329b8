// Package multikueuecluster keeps a courier going for each MultiKueueCluster, with the credentials that it names,
// and says in its Active condition whether the member is reached.
package multikueuecluster

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/controllers/internal/reconcile"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/multikueue"
	"sluice.dev/sluice/internal/multikueue/courier"
	"sluice.dev/sluice/internal/workload"
)

const (
	// A member is probed a few times within workerLostTimeout, but within these bounds. Its file is read as often.
	minProbeInterval, maxProbeInterval = 250 * time.Millisecond, 5 * time.Second
	// firstContact is how long a new member that does not answer can hold up the work of its check.
	firstContact = 5 * time.Second
	// secretsDelay is between looks at whether the Secrets have been listed.
	secretsDelay = 100 * time.Millisecond
)

// Kueue's reasons for the Active condition.
const (
	reasonActive        = "Active"
	reasonBadKubeconfig = "BadKubeConfig"
	reasonInsecure      = "InsecureKubeConfig"
	reasonProfile       = "BadClusterProfile"
	reasonUnreachable   = "ClientConnectionFailed"
)

var (
	errProfile = errors.New("ClusterProfiles are not supported; give a kubeConfig")
	errPulls   = errors.New("the MemberCluster of this name has syncMode Pull, so its agent delivers")
)

type controller struct {
	reconcile.Env
	queue         *reconcile.Queue
	secrets       *secrets
	probeInterval time.Duration

	lock  sync.Mutex
	links map[string]*link
}

// link is the courier for one kubeconfig.
type link struct {
	kubeconfig []byte
	courier    *courier.Courier
	// stop returns once the courier has.
	stop func()
	// active is nil until the first attempt has ended. The controller's lock guards it.
	active *metav1.Condition
}

func keyFor(name string) client.Key { return client.KeyFor[*kueue.MultiKueueCluster]("", name) }

// Start sets the controller up.
func Start(env reconcile.Env, queue *reconcile.Queue) reconcile.Func {
	c := &controller{Env: env, queue: queue, links: map[string]*link{}}
	c.probeInterval = min(max(env.Settings.MultiKueue.WorkerLostTimeout.Duration/4, minProbeInterval), maxProbeInterval)
	c.secrets = &secrets{host: env.Host, queue: queue, changed: func(name string) {
		for _, cluster := range client.List[*kueue.MultiKueueCluster](env.Cache, "") {
			if source := cluster.Spec.ClusterSource.KubeConfig; source != nil && source.Location == name {
				queue.Add(keyFor(cluster.Name))
			}
		}
	}}
	reconcile.OnChange(env.Cache, func(key client.Key, _, _ *kueue.MultiKueueCluster) { queue.Add(key) })
	reconcile.OnChange(env.Cache, func(key client.Key, old, now *v1alpha1.MemberCluster) {
		if old == nil || now == nil {
			queue.Add(keyFor(key.Name))
		}
	})
	reconcile.OnChange(env.Cache, func(_ client.Key, old, now *v1alpha1.Delivery) {
		order := cmp.Or(now, old)
		if l := c.linkOf(order.Spec.Copy.Cluster); l != nil {
			l.courier.Notify(order)
		}
	})
	return c.reconcile
}

func (c *controller) linkOf(name string) *link {
	c.lock.Lock()
	defer c.lock.Unlock()
	return c.links[name]
}

func (c *controller) reconcile(ctx context.Context, key client.Key) error {
	cluster := client.Get[*kueue.MultiKueueCluster](c.Cache, "", key.Name)
	if cluster == nil {
		c.unlink(key.Name)
		c.Members.Set(key.Name, multikueue.Connection{})
		return nil
	}
	err := c.ensureLink(ctx, cluster)
	if errors.Is(err, errNotYet) {
		if c.queue.AddAfter(key, secretsDelay); time.Since(c.secrets.began) < firstContact {
			return nil
		}
	}
	if err != nil {
		c.unlink(key.Name)
		if down := (multikueue.Connection{Tried: true}); c.Members.Get(key.Name) != down {
			c.Members.Set(key.Name, down)
		}
		return c.setActive(ctx, cluster, inactive(reasonFor(err), err.Error()))
	}
	c.lock.Lock()
	active := c.links[key.Name].active
	c.lock.Unlock()
	return c.setActive(ctx, cluster, active)
}

func reasonFor(err error) string {
	switch {
	case errors.Is(err, errInsecure):
		return reasonInsecure
	case errors.Is(err, errProfile):
		return reasonProfile
	}
	return reasonBadKubeconfig
}

func inactive(reason, message string) *metav1.Condition {
	return &metav1.Condition{Status: metav1.ConditionFalse, Reason: reason, Message: message}
}

func (c *controller) setActive(ctx context.Context, cluster *kueue.MultiKueueCluster, active *metav1.Condition) error {
	if active == nil {
		return nil
	}
	edited := cluster.DeepCopy()
	if !meta.SetStatusCondition(&edited.Status.Conditions, metav1.Condition{
		Type: kueue.MultiKueueClusterActive, Status: active.Status, Reason: active.Reason, Message: workload.Truncate(active.Message), ObservedGeneration: cluster.Generation,
	}) {
		return nil
	}
	return c.Client.UpdateStatus(ctx, edited)
}

func (c *controller) kubeconfigOf(ctx context.Context, cluster *kueue.MultiKueueCluster) ([]byte, error) {
	switch source := cluster.Spec.ClusterSource.KubeConfig; {
	case multikueue.Pulls(c.Cache, cluster.Name) != nil:
		return nil, errPulls
	case source == nil:
		return nil, errProfile
	case source.LocationType == kueue.PathLocationType:
		c.queue.AddAfter(keyFor(cluster.Name), c.probeInterval)
		return readFile(c.KubeconfigDir, source.Location)
	default:
		return c.secrets.read(ctx, source.Location)
	}
}

// ensureLink leaves a courier alone while its kubeconfig stays the same.
func (c *controller) ensureLink(ctx context.Context, cluster *kueue.MultiKueueCluster) error {
	name := cluster.Name
	text, err := c.kubeconfigOf(ctx, cluster)
	if l := c.linkOf(name); err != nil || l != nil && bytes.Equal(l.kubeconfig, text) {
		return err
	}
	config, err := parse(text)
	if err != nil {
		return err
	}
	// Without a host there is no flag for it, and the courier's few workers are the limit.
	if config.QPS = -1; c.Host != nil {
		config.QPS, config.Burst = c.Host.Config.QPS, c.Host.Config.Burst
	}
	c.unlink(name)
	settings := c.Settings.MultiKueue
	ctx, cancel := context.WithCancel(klog.NewContext(ctx, klog.FromContext(ctx).WithValues("member", name)))
	stopped := make(chan struct{})
	l := &link{kubeconfig: text, stop: func() { cancel(); <-stopped }, courier: &courier.Courier{
		Cluster: name, Origin: *settings.Origin, Orders: orders{name, c.Client, c.Cache}, Kinds: c.Settings.JobKinds,
		ProbeInterval: c.probeInterval, CollectInterval: settings.GCInterval.Duration,
	}}
	c.lock.Lock()
	c.links[name] = l
	c.lock.Unlock()
	c.Members.Set(name, multikueue.Connection{Tried: c.Members.Get(name).Tried})
	c.queue.Go(func() {
		defer close(stopped)
		silent := time.AfterFunc(firstContact, func() { c.giveUpWaiting(name, l) })
		defer silent.Stop()
		l.courier.Run(ctx, config, func(err error) { c.record(ctx, name, l, config, err) })
	})
	return nil
}

func (c *controller) unlink(name string) {
	c.lock.Lock()
	l := c.links[name]
	delete(c.links, name)
	c.lock.Unlock()
	if l != nil {
		l.stop()
	}
}

func (c *controller) giveUpWaiting(name string, l *link) {
	c.lock.Lock()
	defer c.lock.Unlock()
	if c.links[name] == l && l.active == nil {
		c.Members.Set(name, multikueue.Connection{Tried: true})
	}
}

// record takes the result of an attempt to connect, or the cause of a disconnection.
func (c *controller) record(ctx context.Context, name string, l *link, config *rest.Config, err error) {
	connection := multikueue.Connection{Tried: true, Config: rest.CopyConfig(config)}
	active := &metav1.Condition{Status: metav1.ConditionTrue, Reason: reasonActive, Message: "Connected"}
	if err != nil {
		connection.Config, active = nil, inactive(reasonUnreachable, multikueue.Redact(err.Error(), config))
	}
	c.lock.Lock()
	defer c.lock.Unlock()
	if l.active == nil || l.active.Status != active.Status {
		klog.FromContext(ctx).Info("The connection to a member has changed", "connected", err == nil, "message", active.Message)
		c.Members.Set(name, connection)
	}
	l.active = active
	c.queue.Add(keyFor(name))
}
