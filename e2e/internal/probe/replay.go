package probe

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/client-go/rest"
)

// Replay returns, for each scenario that disagrees with its recording, the first step that does. It is for
// Sluice, and needs no quiet time: Sluice decides in order, so a later admission proves a step complete.
func Replay(ctx context.Context, config *rest.Config, scenarios []Scenario) (differences []string, err error) {
	failed := map[string]bool{}
	disagreeing := func(s *stage, step int) []Scenario {
		return slices.DeleteFunc(slices.Clone(scenarios), func(scenario Scenario) bool {
			return failed[scenario.Name] || step >= len(scenario.Steps) || scenario.Steps[step].allows(s.held(scenario.Name))
		})
	}
	err = perform(ctx, config, scenarios, func(ctx context.Context, s *stage, step int) error {
		if step < 0 {
			return nil
		}
		_ = poll(ctx, patience, func() bool { return len(disagreeing(s, step)) == 0 }) // What is left is reported below.
		if err := s.awaitRest(ctx); err != nil {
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
