package probe

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

const (
	urgentPriority = 100
	urgentSamples  = 7
)

// MinBacklog leaves a Workload to admit for each that the clients finish at once.
const MinBacklog = loadClients

// Size is one step of a Growth.
type Size struct{ Waiting, Queues int }

// GrowthFigures is what was measured at one size.
type GrowthFigures struct {
	Size
	Flat, Deep TreeFigures
	// KiBEach is all the resident memory above that of the empty server, for each waiting Workload.
	KiBEach, KiBEachAfterRestart float64
	// Restart is from the start of the process to its first admission.
	Restart time.Duration
}

// TreeFigures is what was measured in one shape of the cohort tree.
type TreeFigures struct {
	Levels int
	// CPUEach and CPUEachAlone are the server's, for a finish, the admission that follows and the submission that refills
	// the backlog: from many clients at once, and from one.
	CPUEach, CPUEachAlone time.Duration
	// Fitting and Preempting are median times from the creation of a Workload of high priority to its admission.
	Fitting, Preempting time.Duration
	// Writes is how many one finish causes, itself included.
	Writes int64
}

// Growth measures a server with fair sharing on, as one cohort tree and its backlog grow. The tree is always full.
type Growth struct {
	// Shapes is how many kinds of Workload wait in each queue. Admissions is how many CPUEach is averaged over.
	Shapes, Admissions int
	// Start kills the server if it runs, and starts it on the same data.
	Start func(context.Context) (config *rest.Config, pid int, err error)
	// Report hears of each step as it begins.
	Report func(step string)

	client          *Client
	pid             int
	emptyMiB        float64
	queues, waiting int
	// backlogs has how many were added to each queue.
	backlogs  []int
	cohorts   sets.Set[string]
	holders   holders
	submitted atomic.Int64
}

// Run takes sizes that do not shrink.
func (g *Growth) Run(ctx context.Context, sizes []Size) ([]GrowthFigures, error) {
	if err := g.setUp(ctx); err != nil {
		return nil, err
	}
	all := make([]GrowthFigures, len(sizes))
	for i, size := range sizes {
		f := &all[i]
		f.Size, f.Flat.Levels = size, 1
		for _, step := range []struct {
			name string
			run  func() error
		}{
			{"adding queues", func() error {
				return g.asOwner(ctx, func(ctx context.Context) error { return g.growTree(ctx, size.Queues) })
			}},
			{"adding Workloads", func() error { return g.growBacklog(ctx, size.Waiting) }},
			{"reading memory", func() (err error) { f.KiBEach, err = g.memoryEach(); return err }},
			{"measuring in one cohort", func() error { return g.measureTree(ctx, &f.Flat) }},
			{"nesting cohorts", func() error {
				return g.asOwner(ctx, func(ctx context.Context) (err error) { f.Deep.Levels, err = g.reshape(ctx, true); return err })
			}},
			{"measuring in nested cohorts", func() error { return g.measureTree(ctx, &f.Deep) }},
			{"restarting", func() (err error) { f.Restart, err = g.restart(ctx); return err }},
			{"reading memory", func() (err error) { f.KiBEachAfterRestart, err = g.memoryEach(); return err }},
		} {
			name := fmt.Sprintf("%d waiting in %d queues: %s", size.Waiting, size.Queues, step.name)
			g.Report(name)
			if err := step.run(); err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	return all, nil
}

func (g *Growth) setUp(ctx context.Context) error {
	g.cohorts, g.holders = sets.New[string](), holders{queues: map[string]string{}, changed: make(chan struct{})}
	config, pid, err := g.Start(ctx)
	if err != nil {
		return err
	}
	if g.client, err = Connect(ctx, config, growthName); err != nil {
		return err
	}
	if err := g.client.Create(ctx, Flavor(growthName), object("Cohort", growthName, kueue.CohortSpec{})); err != nil {
		return err
	}
	empty, err := measure([]int{pid})
	g.pid, g.emptyMiB = pid, empty.residentMiB
	return err
}

// submit creates a Workload of one CPU. A toleration that changes nothing else gives it its shape.
func (g *Growth) submit(ctx context.Context, queue string) error {
	job := OneCPU(fmt.Sprint("w", g.submitted.Add(1)), queue)
	job.Tolerates = fmt.Sprint("shape", rand.IntN(g.Shapes))
	return g.client.Submit(ctx, job)
}

func (g *Growth) growTree(ctx context.Context, queues int) error {
	if _, err := g.reshape(ctx, false); err != nil {
		return err
	}
	if err := g.addQueues(ctx, queues); err != nil {
		return err
	}
	return g.holders.await(ctx, func() bool { return len(g.holders.queues) == queues*runningEach })
}

// growBacklog fills the queues evenly. It needs no watch, since nothing can be admitted or preempt.
func (g *Growth) growBacklog(ctx context.Context, waiting int) error {
	var queues []string
	g.backlogs = append(g.backlogs, make([]int, g.queues-len(g.backlogs))...)
	for depth := 1; g.waiting < waiting; depth++ {
		for i := 0; i < g.queues && g.waiting < waiting; i++ {
			if g.backlogs[i] < depth {
				queues, g.backlogs[i], g.waiting = append(queues, growthQueue(i)), depth, g.waiting+1
			}
		}
	}
	err := g.refill(ctx, queues)
	if err == nil {
		_, err = g.client.awaitRest(ctx)
	}
	return err
}

func (g *Growth) memoryEach() (kib float64, err error) {
	now, err := measure([]int{g.pid})
	return (now.residentMiB - g.emptyMiB) * 1024 / float64(g.waiting), err
}

func (g *Growth) measureTree(ctx context.Context, f *TreeFigures) error {
	return g.asOwner(ctx, func(ctx context.Context) (err error) {
		if f.CPUEach, err = g.churn(ctx, g.Admissions, loadClients); err != nil {
			return err
		}
		if f.CPUEachAlone, err = g.churn(ctx, max(1, g.Admissions/4), 1); err != nil {
			return err
		}
		if f.Writes, err = g.writesOfFinish(ctx); err != nil {
			return err
		}
		if f.Fitting, err = g.latency(ctx, spareResource); err != nil {
			return err
		}
		f.Preempting, err = g.latency(ctx, corev1.ResourceCPU)
		return err
	})
}

// churn starts at rest, and counts the CPU until the server is at rest again. All clients finish, and then all refill:
// a Workload that arrives with a finish gets the first go, and what its queue then takes is preempted again.
func (g *Growth) churn(ctx context.Context, n, clients int) (cpuEach time.Duration, err error) {
	before, err := measure([]int{g.pid})
	if err != nil {
		return 0, err
	}
	for done := 0; done < n; {
		queues, err := g.finishOldest(ctx, min(clients, n-done))
		if err != nil {
			return 0, err
		}
		done += len(queues)
		if err := g.refill(ctx, queues); err != nil {
			return 0, err
		}
	}
	if _, err := g.client.awaitRest(ctx); err != nil {
		return 0, err
	}
	after, err := measure([]int{g.pid})
	return (after.cpu - before.cpu) / time.Duration(n), err
}

// finishOldest finishes some Workloads at once, waits until the tree is full again, and returns their queues.
func (g *Growth) finishOldest(ctx context.Context, n int) (queues []string, err error) {
	var names []string
	full := g.queues * runningEach
	err = g.holders.await(ctx, func() bool {
		names, queues = g.holders.oldest(n)
		return len(g.holders.queues) == full
	})
	if err != nil {
		return nil, err
	}
	if err := parallel(ctx, len(names), n, func(ctx context.Context, i int) error { return g.client.Finish(ctx, names[i]) }); err != nil {
		return nil, err
	}
	return queues, g.holders.await(ctx, func() bool {
		return len(g.holders.queues) == full && !slices.ContainsFunc(names, func(name string) bool { return g.holders.queues[name] != "" })
	})
}

func (g *Growth) refill(ctx context.Context, queues []string) error {
	return parallel(ctx, len(queues), loadClients, func(ctx context.Context, i int) error { return g.submit(ctx, queues[i]) })
}

// writesOfFinish starts at rest.
func (g *Growth) writesOfFinish(ctx context.Context) (int64, error) {
	before, err := g.client.revision(ctx)
	if err != nil {
		return 0, err
	}
	queues, err := g.finishOldest(ctx, 1)
	if err != nil {
		return 0, err
	}
	after, err := g.client.awaitRest(ctx)
	if err != nil {
		return 0, err
	}
	return after - before, g.refill(ctx, queues)
}

func (g *Growth) urgent(queue int, wants corev1.ResourceName) Job {
	return Job{
		Name: fmt.Sprint("urgent", g.submitted.Add(1)), Queue: growthQueue(queue % g.queues), Priority: urgentPriority,
		PodSet: PodSet{Count: 1, Requests: corev1.ResourceList{wants: resource.MustParse("1")}},
	}
}

// latency includes the release of a victim, if there has to be one.
func (g *Growth) latency(ctx context.Context, wants corev1.ResourceName) (median time.Duration, err error) {
	samples := make([]time.Duration, urgentSamples)
	for i := range samples {
		// The last one's finish is not to count.
		time.Sleep(200 * time.Millisecond)
		job, start := g.urgent(i, wants), time.Now()
		if err := g.client.Submit(ctx, job); err != nil {
			return 0, err
		}
		if err := g.holders.await(ctx, func() bool { return g.holders.queues[job.Name] != "" }); err != nil {
			return 0, err
		}
		samples[i] = time.Since(start)
		if err := g.client.Finish(ctx, job.Name); err != nil {
			return 0, err
		}
	}
	slices.Sort(samples)
	return samples[len(samples)/2], nil
}

func (g *Growth) restart(ctx context.Context) (took time.Duration, err error) {
	start := time.Now()
	config, pid, err := g.Start(ctx)
	if err != nil {
		return 0, err
	}
	g.pid = pid
	if g.client, err = NewClient(config, growthName); err != nil {
		return 0, err
	}
	job := g.urgent(0, spareResource)
	if err := g.client.Submit(ctx, job); err != nil {
		return 0, err
	}
	for w := new(Workload); !w.HoldsQuota(); took = time.Since(start) {
		time.Sleep(10 * time.Millisecond)
		body, err := g.client.call(ctx, http.MethodGet, g.client.pathOf("Workload")+"/"+job.Name, "", nil)
		if err != nil {
			return 0, err
		}
		if err := json.Unmarshal(body, w); err != nil {
			return 0, err
		}
	}
	if err := g.client.Finish(ctx, job.Name); err != nil {
		return 0, err
	}
	_, err = g.client.awaitRest(ctx)
	return took, err
}
