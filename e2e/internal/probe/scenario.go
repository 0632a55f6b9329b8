package probe

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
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
	// count and flavors for each pod set. It is nil until recorded. A step that never settles is the
	// last of its scenario, and has the one entry "preemption loop".
	Holding []string `json:"holding"`
}

const preemptionLoop = "preemption loop"

func loops(holding []string) bool { return slices.Equal(holding, []string{preemptionLoop}) }

// allows reports whether an outcome is right. A loop never is, and where Kueue looped, any other is.
func (s Step) allows(holding []string) bool {
	return !loops(holding) && (loops(s.Holding) || slices.Equal(s.Holding, holding))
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
