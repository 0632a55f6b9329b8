// Package scheduler admits Workloads. It is the thin loop around package decision: one goroutine owns the
// state, feeds it changes, and sends out the writes that it asks for.
//
// Its exported names are for package master. Programs start Sluice through that.
package scheduler

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/internal/events"
	"sluice.dev/sluice/internal/host"
	"sluice.dev/sluice/internal/queuestatus"
	"sluice.dev/sluice/internal/tenant/keeper"
	"sluice.dev/sluice/scheduler/internal/decision"
	"sluice.dev/sluice/scheduler/plugin"
)

// explainDelay is the time between batches of explanations. It saves those of Workloads that hardly wait.
const explainDelay = 50 * time.Millisecond

// maxBacklog is how many unfinished writes hold explanations back altogether.
const maxBacklog = 128

// explainLimit is the size of a batch. Explanations yield to arrivals and decisions: each is two more writes,
// and a watcher that falls behind under them does not hear of its admissions.
func explainLimit(busySinceLastBatch int) int { return max(4, 64-8*busySinceLastBatch) }

// Scheduler implements queuestatus.Source.
type Scheduler struct {
	writer    *writer
	attempted func(admitted bool, took time.Duration)
	broken    error
	advisers  advisers
	// remarks on the plugins are logged when it runs.
	remarks []remark
	// inbox is how other goroutines reach what the loop owns, which is all the fields after it.
	inbox     *mailbox[func()]
	state     *decision.State
	listeners []func(client.Key)
	// feeds is nil without a host, since the cache then has all that there is.
	feeds *feeds
	// busy counts the new objects and the decisions since the last batch of explanations.
	busy int
}

// Config is what a Scheduler works with.
type Config struct {
	Settings *config.Settings
	Client   client.Client
	Cache    *client.Cache
	Events   *events.Recorder
	Quotas   *keeper.Keeper
	// Host is nil when Sluice stands alone.
	Host *host.Host
	// Attempted, unless nil, hears of each decision that tried a Workload. It must not block.
	Attempted func(admitted bool, took time.Duration)
	// ExtraPlugins come after the built-in ones. Plugins is the result of SelectPlugins.
	ExtraPlugins []plugin.Registration
	Plugins      []string
}

// New returns a scheduler that has all of the cache's objects waiting in its inbox, so that its first
// decision already sees every stored reservation.
func New(c Config) *Scheduler {
	s := &Scheduler{inbox: newMailbox[func()](), state: decision.NewState(c.Settings), attempted: c.Attempted, advisers: newAdvisers(c.Cache)}
	if c.Host != nil {
		s.feeds = newFeeds(c.Host.Client, s.state, s.inbox)
	}
	s.broken = s.addPlugins(c)
	s.writer = newWriter(c.Client, c.Events, func(write *decision.Write, failure decision.Failure) {
		s.inbox.put(func() { s.state.Failed(write, failure, time.Now()) })
	})
	c.Cache.Listen(func(changes []client.Change) {
		s.inbox.put(func() {
			for _, change := range changes {
				if change.Old == nil {
					s.busy++
				}
				if change.New == nil {
					s.state.Delete(change.Old)
				} else {
					s.state.Put(change.New)
				}
			}
		})
	})
	return s
}

// Err is why the scheduler cannot run, or nil.
func (s *Scheduler) Err() error { return s.broken }

// Run schedules until ctx ends.
func (s *Scheduler) Run(ctx context.Context) error {
	if s.broken != nil {
		return s.broken
	}
	var background sync.WaitGroup
	defer background.Wait()
	background.Go(func() { s.writer.run(ctx) })
	for _, r := range s.remarks {
		klog.FromContext(ctx).Info(r.message, r.details...)
	}

	var explainDue, decideDue <-chan time.Time
	for {
		explain := false
		select {
		case <-s.inbox.ready:
		case <-decideDue:
		case <-explainDue:
			explain, explainDue = true, nil
		case <-ctx.Done():
			return nil
		}
		for _, step := range s.inbox.take() {
			step()
		}
		if s.feeds != nil && !s.feeds.adjust(ctx, &background) {
			continue
		}
		now := time.Now()
		decided := s.state.Decide(now)
		took := time.Since(now)
		s.writer.send(decided)
		s.busy += len(decided)
		if explain && s.writer.backlog() < maxBacklog {
			s.writer.send(s.state.Explain(now, explainLimit(s.busy)))
		}
		changed := s.state.TakeChanged()
		s.notify(changed)
		if changed.Tried && s.attempted != nil {
			s.attempted(slices.ContainsFunc(decided, func(w *decision.Write) bool { return w.Kind == decision.Admission }), took)
		}

		if explainDue == nil && s.state.HasUnexplained() {
			explainDue, s.busy = time.After(explainDelay), 0
		}
		decideDue = nil
		if next := s.state.NextDue(); !next.IsZero() {
			decideDue = time.After(time.Until(next))
		}
	}
}

func (s *Scheduler) notify(changed decision.Changed) {
	for _, listener := range s.listeners {
		for name := range changed.ClusterQueues {
			listener(client.KeyFor[*kueue.ClusterQueue]("", name))
		}
		for name := range changed.Cohorts {
			listener(client.KeyFor[*kueue.Cohort]("", name))
		}
		for name := range changed.LocalQueues {
			listener(client.KeyFor[*kueue.LocalQueue](name.Namespace, name.Name))
		}
	}
}

// Listen implements queuestatus.Source.
func (s *Scheduler) Listen(listener func(client.Key)) {
	s.inbox.put(func() { s.listeners = append(s.listeners, listener) })
}

// ClusterQueue implements queuestatus.Source.
func (s *Scheduler) ClusterQueue(ctx context.Context, name string) (queuestatus.Report[kueue.ClusterQueueStatus], error) {
	return ask(ctx, s, func() queuestatus.Report[kueue.ClusterQueueStatus] { return s.state.ClusterQueue(name) })
}

// Cohort implements queuestatus.Source.
func (s *Scheduler) Cohort(ctx context.Context, name string) (queuestatus.Report[kueue.CohortStatus], error) {
	return ask(ctx, s, func() queuestatus.Report[kueue.CohortStatus] { return s.state.Cohort(name) })
}

// LocalQueue implements queuestatus.Source.
func (s *Scheduler) LocalQueue(ctx context.Context, namespace, name string) (queuestatus.Report[kueue.LocalQueueStatus], error) {
	return ask(ctx, s, func() queuestatus.Report[kueue.LocalQueueStatus] {
		return s.state.LocalQueue(types.NamespacedName{Namespace: namespace, Name: name})
	})
}

// Line implements queuestatus.Inspector.
func (s *Scheduler) Line(ctx context.Context, clusterQueue string) ([]*kueue.Workload, error) {
	return ask(ctx, s, func() []*kueue.Workload { return s.state.Line(clusterQueue) })
}

// Census implements queuestatus.Inspector.
func (s *Scheduler) Census(ctx context.Context) (queuestatus.Census, error) {
	return ask(ctx, s, func() queuestatus.Census { return s.state.Census() })
}

func ask[T any](ctx context.Context, s *Scheduler, question func() T) (answer T, err error) {
	reply := make(chan T, 1)
	s.inbox.put(func() { reply <- question() })
	select {
	case answer = <-reply:
		return answer, nil
	case <-ctx.Done():
		return answer, ctx.Err()
	}
}
