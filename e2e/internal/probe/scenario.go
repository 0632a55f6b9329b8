package probe

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
)

// Scenario is some queues and a sequence of steps. All its names start with its own and a dash, so
// that many can share a server.
type Scenario struct {
	Name    string            `json:"name"`
	Objects []json.RawMessage `json:"objects"`
	Steps   []Step            `json:"steps"`
}

// Step submits or finishes one Workload.
type Step struct {
	Submit *Job   `json:"submit,omitempty"`
	Finish string `json:"finish,omitempty"`
	// Holding is who holds quota once the step has settled, as "NAME xCOUNT RESOURCE=FLAVOR...", with a
	// count and flavors for each pod set. It is nil until recorded.
	Holding []string `json:"holding"`
}

// ReadLines reads a file of JSON values.
func ReadLines[T any](path string) (all []T, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	for decoder := json.NewDecoder(file); decoder.More(); {
		var value T
		if err := decoder.Decode(&value); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		all = append(all, value)
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("%s is empty", path)
	}
	return all, nil
}

// stage takes scenarios through their steps together, on a server that has not seen them.
type stage struct {
	*Client
	scenarios []Scenario

	lock sync.Mutex
	// holding is by scenario and Workload.
	holding map[string]map[string]string
	// touched is when any Workload last changed, and moved is when a reservation did.
	touched, moved time.Time
}

// perform calls settle with -1 once the queues exist, and then after each step.
func perform(ctx context.Context, config *rest.Config, scenarios []Scenario, settle func(context.Context, *stage, int) error) error {
	c, err := Connect(ctx, config, "probe-"+scenarios[0].Name)
	if err != nil {
		return err
	}
	s := &stage{Client: c, scenarios: scenarios, holding: map[string]map[string]string{}}
	longest := len(slices.MaxFunc(scenarios, func(a, b Scenario) int { return len(a.Steps) - len(b.Steps) }).Steps)
	return c.WatchDuring(ctx, s.observe, func(ctx context.Context) error {
		for step := -1; step < longest; step++ {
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

func (s *stage) observe(w *Workload) error {
	s.lock.Lock()
	defer s.lock.Unlock()
	s.touched = time.Now()
	name := w.Metadata.Name
	scenario, _, _ := strings.Cut(name, "-")
	if _, held := s.holding[scenario][name]; held != w.HoldsQuota() {
		s.moved = s.touched
	}
	if !w.HoldsQuota() {
		delete(s.holding[scenario], name)
		return nil
	}
	words := []string{name}
	for _, set := range w.Status.Admission.PodSetAssignments {
		words = append(words, fmt.Sprint("x", set.Count))
		for _, resource := range slices.Sorted(maps.Keys(set.Flavors)) {
			words = append(words, resource+"="+set.Flavors[resource])
		}
	}
	if s.holding[scenario] == nil {
		s.holding[scenario] = map[string]string{}
	}
	s.holding[scenario][name] = strings.Join(words, " ")
	return nil
}

func (s *stage) held(scenario string) []string {
	s.lock.Lock()
	defer s.lock.Unlock()
	return append([]string{}, slices.Sorted(maps.Values(s.holding[scenario]))...)
}

func poll(ctx context.Context, limit time.Duration, done func() bool) error {
	return wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, limit, true, func(context.Context) (bool, error) { return done(), nil })
}

// Record fills in the outcomes. A step has settled when no Workload has changed for the quiet time.
// A scenario that has outcomes is cut before the first step that comes out differently, so recording
// repeatedly leaves only what does not depend on timing.
func Record(ctx context.Context, config *rest.Config, scenarios []Scenario, quiet time.Duration) error {
	return perform(ctx, config, scenarios, func(ctx context.Context, s *stage, step int) error {
		start := time.Now()
		err := poll(ctx, time.Minute, func() bool {
			s.lock.Lock()
			defer s.lock.Unlock()
			// Kueue can rewrite a blocked head's message without end. That only prolongs the wait.
			return min(time.Since(start), max(time.Since(s.touched), time.Since(s.moved)/3)) > quiet
		})
		if err != nil {
			return fmt.Errorf("step %d does not settle: %w", step+1, err)
		}
		for i := range scenarios {
			if scenario := &scenarios[i]; step >= 0 && step < len(scenario.Steps) {
				seen, before := s.held(scenario.Name), scenario.Steps[step].Holding
				if scenario.Steps[step].Holding = seen; before != nil && !slices.Equal(before, seen) {
					scenario.Steps = scenario.Steps[:step]
				}
			}
		}
		return nil
	})
}

// Replay returns, for each scenario that disagrees with its recording, the first step that does. It is for
// Sluice, and needs no quiet time: Sluice decides in order, so a later admission proves a step complete.
func Replay(ctx context.Context, config *rest.Config, scenarios []Scenario) (differences []string, err error) {
	const patience = 20 * time.Second
	marker, failed := scenarios[0].Name+"marker", map[string]bool{}
	disagreeing := func(s *stage, step int) []Scenario {
		return slices.DeleteFunc(slices.Clone(scenarios), func(scenario Scenario) bool {
			return failed[scenario.Name] || step >= len(scenario.Steps) || slices.Equal(s.held(scenario.Name), scenario.Steps[step].Holding)
		})
	}
	err = perform(ctx, config, scenarios, func(ctx context.Context, s *stage, step int) error {
		if step < 0 {
			return s.Create(ctx, append(Queues(marker, marker, 1000), Flavor(marker))...)
		}
		_ = poll(ctx, patience, func() bool { return len(disagreeing(s, step)) == 0 }) // What is left is reported below.
		// The first marker may share its cycle with the step. The second cannot.
		for range 2 {
			count := len(s.held(marker))
			if err := s.Submit(ctx, OneCPU(fmt.Sprint(marker, "-", count), marker)); err != nil {
				return err
			}
			if err := poll(ctx, patience, func() bool { return len(s.held(marker)) > count }); err != nil {
				return fmt.Errorf("the server has stopped admitting: %w", err)
			}
		}
		for _, scenario := range disagreeing(s, step) {
			failed[scenario.Name] = true
			differences = append(differences, fmt.Sprintf("%s, step %d:\n  recorded %q\n  seen     %q", scenario.Name, step+1, scenario.Steps[step].Holding, s.held(scenario.Name)))
		}
		return nil
	})
	return differences, err
}
