package decision_test

import (
	"fmt"
	"slices"
	"strings"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/workload"
	"sluice.dev/sluice/scheduler/plugin"
)

// allowance is a plugin that limits the pods of namespaces. Only a change of its limit wakes a namespace.
type allowance struct {
	plugin.Handle
	limits map[string]int32
	// fault names the method whose next call goes wrong.
	fault string
	// keyless has any change of a Workload wake them instead.
	keyless bool
	asked   []string
}

func (w *world) addAllowance() *allowance {
	a := &allowance{limits: map[string]int32{}}
	w.plugins = append(w.plugins, plugin.Registration{
		Name: "Allowance", Reads: []plugin.Object{new(kueue.Workload)},
		New: func(handle plugin.Handle) (plugin.Plugin, error) {
			a.Handle = handle
			return a, nil
		},
	})
	w.restart()
	return a
}

func (s *scenario) allow(namespace string, pods int32) {
	if s.allowance == nil {
		s.allowance = s.addAllowance()
	}
	s.allowance.limits[namespace] = pods
	s.allowance.Wake(namespace)
}

func (a *allowance) takeAsked() string {
	asked := slices.Compact(a.asked)
	a.asked = nil
	return strings.Join(asked, " ")
}

func (a *allowance) Judges(w *kueue.Workload) bool {
	_, limited := a.limits[w.Namespace]
	return limited
}

func (a *allowance) Filter(c plugin.Candidate) plugin.Verdict {
	a.asked = append(a.asked, c.Workload.Name)
	if a.fault == "filter" {
		a.fault = ""
		return plugin.Verdict{Code: plugin.Error, Reason: "out of order"}
	}
	namespace := c.Workload.Namespace
	excess := -a.limits[namespace]
	for _, set := range c.PodSets {
		excess += set.Count
	}
	for w := range plugin.List[*kueue.Workload](a.View, namespace) {
		if workload.HoldsQuota(w) && !slices.ContainsFunc(c.Victims, func(victim *kueue.Workload) bool { return victim.UID == w.UID }) {
			excess += podsOf(w)
		}
	}
	if excess <= 0 {
		return plugin.Verdict{}
	}
	reason := fmt.Sprintf("allowance of %s: %d more needed", namespace, excess)
	verdict := plugin.Verdict{Code: plugin.Unresolvable, Reason: reason, StepsAside: true, Shared: true}
	if !a.keyless {
		verdict.WaitsFor = []string{namespace}
	}
	return verdict
}

func podsOf(w *kueue.Workload) (count int32) {
	for _, set := range w.Status.Admission.PodSetAssignments {
		count += *set.Count
	}
	return count
}

func (a *allowance) Reserve(c plugin.Candidate) plugin.Verdict {
	if a.fault == "reserve" {
		a.fault = ""
		return plugin.Verdict{Code: plugin.Unresolvable, Reason: "somebody was quicker", WaitsFor: []string{c.Workload.Namespace}}
	}
	a.asked = append(a.asked, "+"+c.Workload.Name)
	return plugin.Verdict{}
}

func (a *allowance) Unreserve(w *kueue.Workload) { a.asked = append(a.asked, "-"+w.Name) }
