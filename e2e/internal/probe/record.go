package probe

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/client-go/rest"
)

// Record fills in the outcomes. A step has settled when no Workload has changed for the quiet time.
// A scenario that has outcomes is cut before the first step that comes out differently, so recording
// repeatedly leaves only what does not depend on timing.
func Record(ctx context.Context, config *rest.Config, scenarios []Scenario, quiet time.Duration) error {
	return perform(ctx, config, scenarios, func(ctx context.Context, s *stage, step int) error {
		// A scheduler that is stuck, or far behind, is quiet too.
		if err := s.awaitRest(ctx); err != nil {
			return fmt.Errorf("step %d: %w", step+1, err)
		}
		start := time.Now()
		// A loop takes a few of Kueue's one-second timers for each eviction.
		if err := poll(ctx, 2*time.Minute+3*quiet, func() bool { return min(time.Since(start), s.quietFor()) > quiet }); err != nil {
			return fmt.Errorf("step %d does not settle: %w", step+1, err)
		}
		for i := range scenarios {
			if scenario := &scenarios[i]; step >= 0 && step < len(scenario.Steps) {
				scenario.note(step, s.held(scenario.Name))
			}
		}
		return nil
	})
}

// note stores a step's outcome, and drops the steps that can then have none.
func (s *Scenario) note(step int, holding []string) {
	if before := s.Steps[step].Holding; before != nil && !slices.Equal(before, holding) {
		s.Steps = s.Steps[:step]
		return
	}
	if s.Steps[step].Holding = holding; loops(holding) {
		s.Steps = s.Steps[:step+1]
	}
}
