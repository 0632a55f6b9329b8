package probe

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

const (
	// loopEvictions is how often one step must evict the same Workload to count as a loop.
	loopEvictions = 5
	// patience is how long a server may take to decide.
	patience = 20 * time.Second
)

// stage takes scenarios through their steps together, on a server that has not seen them.
// It acts as the owner of their Workloads.
type stage struct {
	*Client
	// marker names a queue of the stage's own, which always has room.
	marker string

	lock sync.Mutex
	// holding is by scenario and Workload.
	holding map[string]map[string]string
	// evictions counts by Workload, within a step.
	evictions map[string]int
	// looped has the scenarios whose victims are no longer released, which is what stops their loop.
	looped map[string]bool
	// answers counts the releases that the owner has begun.
	answers int
	// touched is when any Workload last changed, and moved is when a reservation was made, evicted or ended.
	touched, moved time.Time
}

func newStage(c *Client, marker string) *stage {
	return &stage{Client: c, marker: marker, holding: map[string]map[string]string{}, evictions: map[string]int{}, looped: map[string]bool{}}
}

// perform calls settle with -1 once the queues exist, and then after each step.
func perform(ctx context.Context, config *rest.Config, scenarios []Scenario, settle func(context.Context, *stage, int) error) error {
	c, err := Connect(ctx, config, "probe-"+scenarios[0].Name)
	if err != nil {
		return err
	}
	s := newStage(c, scenarios[0].Name+"marker")
	if err := s.Create(ctx, append(Queues(s.marker, s.marker, 1_000_000), Flavor(s.marker))...); err != nil {
		return err
	}
	// Releasing on the watch's goroutine means that every eviction is answered before a later change is seen.
	own := func(w *Workload) error {
		if release := s.observe(w); release {
			return c.Release(ctx, w.Metadata.Name)
		}
		return nil
	}
	longest := len(slices.MaxFunc(scenarios, func(a, b Scenario) int { return len(a.Steps) - len(b.Steps) }).Steps)
	return c.WatchDuring(ctx, own, func(ctx context.Context) error {
		for step := -1; step < longest; step++ {
			s.beginStep()
			if err := parallel(ctx, len(scenarios), 4, func(ctx context.Context, i int) error { return s.take(ctx, scenarios[i], step) }); err != nil {
				return err
			}
			if err := settle(ctx, s, step); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *stage) beginStep() {
	s.lock.Lock()
	defer s.lock.Unlock()
	clear(s.evictions)
}

func (s *stage) take(ctx context.Context, scenario Scenario, step int) error {
	switch {
	case step < 0:
		return s.Create(ctx, scenario.Objects...)
	case step >= len(scenario.Steps):
		return nil
	case scenario.Steps[step].Submit != nil:
		return s.Submit(ctx, *scenario.Steps[step].Submit)
	default:
		return s.Finish(ctx, scenario.Steps[step].Finish)
	}
}

// observe notes a version of a Workload, and reports whether its owner should give its quota back.
func (s *stage) observe(w *Workload) (release bool) {
	s.lock.Lock()
	defer s.lock.Unlock()
	name := w.Metadata.Name
	scenario, _, _ := strings.Cut(name, "-")
	if s.looped[scenario] {
		return false
	}
	_, held := s.holding[scenario][name]
	release = w.HoldsQuota() && w.Is(kueue.WorkloadEvicted)
	s.touched = time.Now()
	if release || held != w.HoldsQuota() {
		s.moved = s.touched
	}
	if release {
		s.answers++
	}
	switch {
	case w.HoldsQuota():
		if s.holding[scenario] == nil {
			s.holding[scenario] = map[string]string{}
		}
		s.holding[scenario][name] = describe(w)
	case held:
		delete(s.holding[scenario], name)
		if !w.Is(kueue.WorkloadFinished) {
			s.evictions[name]++
			s.looped[scenario] = s.evictions[name] >= loopEvictions
		}
	}
	return release
}

func describe(w *Workload) string {
	words := []string{w.Metadata.Name}
	for _, set := range w.Status.Admission.PodSetAssignments {
		words = append(words, fmt.Sprint("x", set.Count))
		for _, resource := range slices.Sorted(maps.Keys(set.Flavors)) {
			words = append(words, resource+"="+set.Flavors[resource])
		}
	}
	return strings.Join(words, " ")
}

// held is a scenario's present outcome, in the form of Step.Holding.
func (s *stage) held(scenario string) []string {
	s.lock.Lock()
	defer s.lock.Unlock()
	if s.looped[scenario] {
		return []string{preemptionLoop}
	}
	return append([]string{}, slices.Sorted(maps.Values(s.holding[scenario]))...)
}

func (s *stage) releases() int {
	s.lock.Lock()
	defer s.lock.Unlock()
	return s.answers
}

// quietFor is how long the Workloads have been at rest. Kueue can rewrite a blocked head's message without
// end, so a change that moves no quota only prolongs the wait.
func (s *stage) quietFor() time.Duration {
	s.lock.Lock()
	defer s.lock.Unlock()
	return max(time.Since(s.touched), time.Since(s.moved)/3)
}

// awaitRest submits Workloads to the marker's queue until two in a row are admitted with no victim released
// meanwhile. The first may share its cycle with the step or with a release. The second cannot.
func (s *stage) awaitRest(ctx context.Context) error {
	for calm := 0; calm < 2; {
		released, admitted := s.releases(), len(s.held(s.marker))
		if err := s.Submit(ctx, OneCPU(fmt.Sprint(s.marker, "-", admitted), s.marker)); err != nil {
			return err
		}
		if err := poll(ctx, patience, func() bool { return len(s.held(s.marker)) > admitted }); err != nil {
			return fmt.Errorf("the server has stopped admitting: %w", err)
		}
		if calm++; s.releases() != released {
			calm = 0
		}
	}
	return nil
}

func poll(ctx context.Context, limit time.Duration, done func() bool) error {
	return wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, limit, true, func(context.Context) (bool, error) { return done(), nil })
}
