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
	asked []string
}

func (s *scenario) allow(namespace string, pods int32) {
	if s.allowance == nil {
		s.allowance = &allowance{limits: map[string]int32{}}
		s.plugins = append(s.plugins, plugin.Registration{
			Name: "Allowance", Reads: []plugin.Object{new(kueue.Workload)},
			New: func(handle plugin.Handle) (plugin.Plugin, error) {
				s.allowance.Handle = handle
				return s.allowance, nil
			},
		})
		s.restart()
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
			excess += *w.Status.Admission.PodSetAssignments[0].Count
		}
	}
	if excess <= 0 {
		return plugin.Verdict{}
	}
	reason := fmt.Sprintf("allowance of %s: %d more needed", namespace, excess)
	return plugin.Verdict{Code: plugin.Unresolvable, Reason: reason, WaitsFor: []string{namespace}, StepsAside: true, Shared: true}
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
