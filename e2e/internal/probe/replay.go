package probe

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/client-go/rest"
)

const replayPatience = 20 * time.Second

// Replay returns, for each scenario that disagrees with its recording, the first step that does. It is for
// Sluice, and needs no quiet time: Sluice decides in order, so a later admission proves a step complete.
func Replay(ctx context.Context, config *rest.Config, scenarios []Scenario) (differences []string, err error) {
	marker, failed := scenarios[0].Name+"marker", map[string]bool{}
	disagreeing := func(s *stage, step int) []Scenario {
		return slices.DeleteFunc(slices.Clone(scenarios), func(scenario Scenario) bool {
			return failed[scenario.Name] || step >= len(scenario.Steps) || scenario.Steps[step].allows(s.held(scenario.Name))
		})
	}
	err = perform(ctx, config, scenarios, func(ctx context.Context, s *stage, step int) error {
		if step < 0 {
			return s.Create(ctx, append(Queues(marker, marker, 1_000_000), Flavor(marker))...)
		}
		_ = poll(ctx, replayPatience, func() bool { return len(disagreeing(s, step)) == 0 }) // What is left is reported below.
		if err := s.awaitRest(ctx, marker); err != nil {
			return err
		}
		for _, scenario := range disagreeing(s, step) {
			failed[scenario.Name] = true
			differences = append(differences, fmt.Sprintf("%s, step %d:\n  recorded %q\n  seen     %q", scenario.Name, step+1, scenario.Steps[step].Holding, s.held(scenario.Name)))
		}
		return nil
	})
	return differences, err
}

// awaitRest submits Workloads to the marker's queue until two in a row are admitted with no victim released
// meanwhile. The first may share its cycle with the step or with a release. The second cannot.
func (s *stage) awaitRest(ctx context.Context, marker string) error {
	for calm := 0; calm < 2; {
		released, admitted := s.releases(), len(s.held(marker))
		if err := s.Submit(ctx, OneCPU(fmt.Sprint(marker, "-", admitted), marker)); err != nil {
			return err
		}
		if err := poll(ctx, replayPatience, func() bool { return len(s.held(marker)) > admitted }); err != nil {
			return fmt.Errorf("the server has stopped admitting: %w", err)
		}
		if calm++; s.releases() != released {
			calm = 0
		}
	}
	return nil
}
