// Package metrics serves /metrics: Kueue's series under Kueue's names, and the process's own beside them.
//
// Gauges are the scheduler's census at the time of the scrape. Counters and histograms are derived from the
// stored changes of Workloads. So no other part knows of metrics, but for the autoscaler, whose decisions leave no other trace.
package metrics

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/internal/queuestatus"
)

// censusTimeout leaves time to serve the other metrics, within the 10 seconds that Prometheus waits by default.
const censusTimeout = 5 * time.Second

// Registry is one server's metrics.
type Registry struct {
	Autoscaling *Autoscaling

	selection selection
	leader    queuestatus.Inspector
	// lasting has what outlives a term.
	lasting         *prometheus.Registry
	attempts        *prometheus.CounterVec
	attemptDuration *prometheus.HistogramVec
	tally           atomic.Pointer[tally]
}

// New returns a registry that serves some more collectors too.
func New(settings *config.Settings, leader queuestatus.Inspector, more ...prometheus.Collector) (*Registry, error) {
	selection, err := newSelection(settings)
	if err != nil {
		return nil, err
	}
	r := &Registry{
		Autoscaling: newAutoscaling(settings), selection: selection, leader: leader, lasting: prometheus.NewRegistry(),
		attempts: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "kueue_admission_attempts_total", ConstLabels: role(),
			Help: "Decisions that tried a Workload. The result is success if one was admitted, and else inadmissible.",
		}, []string{"result"}),
		attemptDuration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "kueue_admission_attempt_duration_seconds", ConstLabels: role(),
			Help: "Time taken by a decision that tried a Workload.",
		}, []string{"result"}),
	}
	r.lasting.MustRegister(r.attempts, r.attemptDuration, r.Autoscaling, buildInfo())
	r.lasting.MustRegister(more...)
	return r, nil
}

// Follow counts a term's changes from now on, and forgets those of the term before.
func (r *Registry) Follow(cache *client.Cache) {
	t := newTally(r.selection)
	cache.Listen(func(changes []client.Change) { t.apply(changes, time.Now()) })
	r.tally.Store(t)
}

// Forget drops the series of a term that has ended.
func (r *Registry) Forget() { r.tally.Store(nil) }

// Attempted counts a decision of the scheduler.
func (r *Registry) Attempted(admitted bool, took time.Duration) {
	result := "inadmissible"
	if admitted {
		result = "success"
	}
	r.attempts.WithLabelValues(result).Inc()
	r.attemptDuration.WithLabelValues(result).Observe(took.Seconds())
}

// ServeHTTP answers a scrape. Kubernetes' libraries keep their metrics in one registry for the whole process.
func (r *Registry) ServeHTTP(response http.ResponseWriter, request *http.Request) {
	queues := prometheus.NewRegistry()
	queues.MustRegister(r.queues(request.Context()))
	promhttp.HandlerFor(prometheus.Gatherers{r.lasting, queues, legacyregistry.DefaultGatherer}, promhttp.HandlerOpts{
		ProcessStartTime: legacyregistry.GetProcessStart(),
	}).ServeHTTP(response, request)
}

// queues returns the series of all queues and cohorts. Without an answer from the leader, it has no gauges.
func (r *Registry) queues(ctx context.Context) collected {
	t := r.tally.Load()
	if t == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, censusTimeout)
	defer cancel()
	census, err := r.leader.Census(ctx)
	if err != nil && !apierrors.IsServiceUnavailable(err) {
		klog.FromContext(ctx).Error(err, "Serving metrics without the gauges of queues")
	}
	counted, finished := t.snapshot()
	return append(counted, gaugesOf(census, finished, r.selection)...)
}

// collected is a Collector of series that are already at hand.
type collected []prometheus.Metric

// Describe promises nothing, which lets the series vary from scrape to scrape.
func (collected) Describe(chan<- *prometheus.Desc) {}

func (c collected) Collect(out chan<- prometheus.Metric) {
	for _, metric := range c {
		out <- metric
	}
}

// role is on each of Kueue's series. It is what Kueue says as it is usually installed, with leader election.
func role() prometheus.Labels { return prometheus.Labels{"replica_role": "leader"} }
