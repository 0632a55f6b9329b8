package decision

import (
	"fmt"
	"slices"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/workload"
)

// unmetTopology keeps a Workload out of line, where it could block others, unless a member cluster is to place its pods.
func (s *State) unmetTopology(e *entry) *reason {
	sets := e.object.Spec.PodSets
	for i := range sets {
		if level := workload.RequiredTopology(&sets[i]); level != "" && !s.settings.Gates.IgnoreTopology && !s.sendsAway(e.local.cluster.object) {
			return &reason{cause: needsTopology, subject: fmt.Sprintf("pod set %s requires %q", sets[i].Name, level)}
		}
	}
	return nil
}

func (s *State) sendsAway(queue *kueue.ClusterQueue) bool {
	return slices.ContainsFunc(workload.RequiredChecks(nil, queue), func(name kueue.AdmissionCheckReference) bool {
		return s.checks[name].controller == kueue.MultiKueueControllerName
	})
}
