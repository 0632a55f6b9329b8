package dashboard

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"sluice.dev/sluice/internal/cli/overview"
)

// row is a line of the page's list. Its time is in milliseconds since 1970.
type row struct {
	Namespace    string         `json:"namespace"`
	Name         string         `json:"name"`
	LocalQueue   string         `json:"localQueue"`
	ClusterQueue string         `json:"clusterQueue"`
	State        overview.State `json:"state"`
	Position     int            `json:"position"`
	Priority     int32          `json:"priority"`
	Requests     []request      `json:"requests"`
	Flavors      []string       `json:"flavors,omitempty"`
	Since        int64          `json:"since"`
	Reason       string         `json:"reason"`
	Message      string         `json:"message"`
}

type request struct {
	Resource corev1.ResourceName `json:"resource"`
	Value    float64             `json:"value"`
}

func newRow(w *overview.Workload) row {
	r := row{
		Namespace: w.Namespace, Name: w.Name, LocalQueue: w.LocalQueue, ClusterQueue: w.ClusterQueue,
		State: w.State, Position: w.Position, Priority: w.Priority, Requests: []request{}, Flavors: w.Flavors,
		Since: since(w).UnixMilli(), Reason: w.Reason, Message: w.Message,
	}
	for _, name := range slices.Sorted(maps.Keys(w.Requests)) {
		r.Requests = append(r.Requests, request{name, whole(w.Requests[name])})
	}
	return r
}

// messageOf is what an owner, an admission check or an eviction has said about a Workload. That of one that waits
// would only repeat its explanation.
func (p *picture) messageOf(namespace, name string) string {
	for i := range p.workloads {
		if w := &p.workloads[i]; w.Name == name && w.Namespace == namespace && w.State != overview.Waiting {
			return w.Message
		}
	}
	return ""
}

// since is when a Workload began to run, or else to wait.
func since(w *overview.Workload) time.Time {
	if holdsQuota(w) && !w.AdmittedAt.IsZero() {
		return w.AdmittedAt
	}
	return w.QueuedAt
}

// matching keeps the Workloads that have every word of a search somewhere, in any case.
func matching(workloads []*overview.Workload, search string) []*overview.Workload {
	words := strings.Fields(strings.ToLower(search))
	if len(words) == 0 {
		return workloads
	}
	return slices.DeleteFunc(slices.Clone(workloads), func(w *overview.Workload) bool {
		text := strings.ToLower(strings.Join([]string{w.Namespace + "/" + w.Name, w.Owner, w.LocalQueue, w.ClusterQueue, w.Reason}, " "))
		return slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
	})
}
