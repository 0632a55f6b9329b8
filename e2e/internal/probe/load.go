package probe

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

const (
	loadQueues     = 30
	churnSlots     = 10
	loadClients    = 32
	latencySamples = 200
)

// Figures is the outcome of Load. CPU and memory are summed over the server's processes.
type Figures struct {
	IdleMiB, PeakMiB float64
	// OwnPeakMiB is that of the last process alone.
	OwnPeakMiB               float64
	CreatesPerSecond         float64
	MedianLatency, Latency99 time.Duration
	Burst, Churn             Rate
}

// Rate is the outcome of one phase.
type Rate struct {
	PerSecond float64
	CPUEach   time.Duration
}

type load struct {
	create   func(context.Context, Job) error
	n        int
	pids     []int
	admitted chan string
}

// Load measures four things on a server that it has not used before:
// latency, one Workload at a time, from its creation to Admitted;
// burst, n Workloads that all fit, from the first creation to the last admission;
// churn, n Workloads through tight quotas, each finished as soon as it is admitted;
// and, after the peak memory has been read, bare creates of n Workloads that name no queue, with no watch open.
// It fails if a quota is passed.
func Load(ctx context.Context, config *rest.Config, n int, pids []int) (figures Figures, err error) {
	const name = "probe-load"
	idle, err := measure(pids)
	if err != nil {
		return figures, err
	}
	c, err := Connect(ctx, config, name)
	if err != nil {
		return figures, err
	}
	objects := []json.RawMessage{Flavor(name)}
	for i := range loadQueues {
		objects = slices.Concat(objects, Queues(fmt.Sprint("roomy", i), name, 10_000_000), Queues(fmt.Sprint("tight", i), name, churnSlots))
	}
	if err := c.Create(ctx, objects...); err != nil {
		return figures, err
	}
	l := &load{create: c.Submit, n: n, pids: pids, admitted: make(chan string, 2*n+latencySamples)}
	err = c.WatchDuring(ctx, l.observer(), func(ctx context.Context) (err error) {
		time.Sleep(3 * time.Second) // So that the set-up's status writes are not measured.
		if figures.MedianLatency, figures.Latency99, err = l.latency(ctx); err != nil {
			return err
		}
		if figures.Burst, err = l.rate(ctx, "burst", "roomy", func(context.Context, string) error { return nil }); err != nil {
			return err
		}
		figures.Churn, err = l.rate(ctx, "churn", "tight", c.Finish)
		return err
	})
	if err != nil {
		return figures, err
	}
	end, err := measure(pids)
	if err != nil {
		return figures, err
	}
	own, err := measure(pids[len(pids)-1:])
	if err != nil {
		return figures, err
	}
	figures.IdleMiB, figures.PeakMiB, figures.OwnPeakMiB = idle.residentMiB, end.peakMiB, own.peakMiB
	start := time.Now()
	err = parallel(ctx, n, loadClients, func(ctx context.Context, i int) error { return c.Submit(ctx, OneCPU(fmt.Sprint("bare", i), "")) })
	figures.CreatesPerSecond = float64(n) / time.Since(start).Seconds()
	return figures, err
}

func (l *load) observer() func(*Workload) error {
	holding, holders, reported := map[string]string{}, map[string]int{}, map[string]bool{}
	return func(w *Workload) error {
		name := w.Metadata.Name
		if queue, held := holding[name]; held && !w.HoldsQuota() {
			holders[queue]--
			delete(holding, name)
		} else if !held && w.HoldsQuota() {
			queue = w.Status.Admission.ClusterQueue
			holding[name] = queue
			if holders[queue]++; strings.HasPrefix(queue, "tight") && holders[queue] > churnSlots {
				return fmt.Errorf("%s is over its quota", queue)
			}
		}
		if w.Is(kueue.WorkloadAdmitted) && !reported[name] {
			reported[name] = true
			l.admitted <- name
		}
		return nil
	}
}

func (l *load) submit(ctx context.Context, phase, queues string, i int) error {
	return l.create(ctx, OneCPU(fmt.Sprint(phase, i), fmt.Sprint(queues, i%loadQueues)))
}

func (l *load) nextAdmitted(ctx context.Context) (string, error) {
	select {
	case name := <-l.admitted:
		return name, nil
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func (l *load) latency(ctx context.Context) (median, p99 time.Duration, err error) {
	samples := make([]time.Duration, latencySamples)
	for i := range samples {
		start := time.Now()
		if err := l.submit(ctx, "latency", "roomy", i); err != nil {
			return 0, 0, err
		}
		if _, err := l.nextAdmitted(ctx); err != nil {
			return 0, 0, err
		}
		samples[i] = time.Since(start)
		time.Sleep(20 * time.Millisecond)
	}
	slices.Sort(samples)
	return samples[latencySamples/2-1], samples[latencySamples*99/100-1], nil
}

func (l *load) rate(ctx context.Context, phase, queues string, onAdmitted func(context.Context, string) error) (Rate, error) {
	before, err := measure(l.pids)
	if err != nil {
		return Rate{}, err
	}
	start := time.Now()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return parallel(ctx, l.n, loadClients, func(ctx context.Context, i int) error { return l.submit(ctx, phase, queues, i) })
	})
	group.Go(func() error {
		return parallel(ctx, l.n, loadClients, func(ctx context.Context, _ int) error {
			name, err := l.nextAdmitted(ctx)
			if err != nil {
				return err
			}
			return onAdmitted(ctx, name)
		})
	})
	if err := group.Wait(); err != nil {
		return Rate{}, err
	}
	elapsed := time.Since(start)
	time.Sleep(2 * time.Second) // So that this phase's Events count in its CPU, and not against the next.
	after, err := measure(l.pids)
	return Rate{PerSecond: float64(l.n) / elapsed.Seconds(), CPUEach: (after.cpu - before.cpu) / time.Duration(l.n)}, err
}

type consumption struct {
	cpu                  time.Duration
	residentMiB, peakMiB float64
}

func measure(pids []int) (total consumption, err error) {
	for _, pid := range pids {
		process, err := procfs.NewProc(pid)
		if err != nil {
			return total, err
		}
		stat, err := process.Stat()
		if err != nil {
			return total, err
		}
		status, err := process.NewStatus()
		if err != nil {
			return total, err
		}
		total.cpu += time.Duration(stat.CPUTime() * float64(time.Second))
		total.residentMiB += float64(status.VmRSS) / (1 << 20)
		total.peakMiB += float64(status.VmHWM) / (1 << 20)
	}
	return total, nil
}
