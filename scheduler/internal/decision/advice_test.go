package decision_test

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/cockroachdb/datadriven"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/scheduler/plugin"
)

// advise runs the scenarios' blocks "explain NAME" and "try". The latter has changes as "do" has, and takes them back.
// With the argument "member", the asker may list only the default namespace.
func (s *scenario) advise(d *datadriven.TestData) string {
	out, inquiry := &answer{scenario: s}, s.inquiry()
	if d.HasArg("member") {
		inquiry.MayList = func(name string) bool { return name == namespace }
	}
	if d.Cmd == "explain" {
		out.outlook(s.fork().Explain(inquiry, get[*kueue.Workload](s.stored, namespace, d.CmdArgs[0].Key)))
		return out.String()
	}
	s.changeAll(d.Input)
	var objects []plugin.Object
	for _, write := range s.undelivered {
		objects = append(objects, write.Object)
	}
	s.undelivered = nil
	for key := range s.stored {
		if s.stored[key] = s.seen[key]; s.seen[key] == nil {
			delete(s.stored, key)
		}
	}
	status := s.fork().Try(inquiry, objects)
	for _, submission := range status.Submissions {
		out.outlook(submission.Outlook)
	}
	out.list("admitted", status.Admitted)
	out.list("evicted", status.Evicted)
	return out.String()
}

type answer struct {
	*scenario
	strings.Builder
}

func (a *answer) line(isShown bool, words ...any) {
	if isShown {
		fmt.Fprintln(a, strings.Join(strings.Fields(fmt.Sprintln(words...)), " "))
	}
}

func (a *answer) outlook(o v1alpha1.Outlook) {
	a.line(true, o.Outcome+":", o.Message)
	a.line(o.Position > 0, "position", o.Position, "of", o.Waiting)
	a.line(o.Assignments != nil, "on", flavorsIn(o.Assignments))
	for _, v := range o.Verdicts {
		a.line(true, v.Stage, v.PodSet, v.Flavor, v.Result+":", v.Message)
		for _, r := range v.Resources {
			a.line(v.Result != v1alpha1.ResultPasses, "-", r.Name, "requested", &r.Requested, "available", &r.Available, "used", &r.Used, "quota", &r.Quota, "capacity", &r.Capacity)
		}
	}
	a.list("victim", o.Victims)
	a.list("holder", o.Holders)
	a.line(o.Preemption != "", "preemption:", o.Preemption)
	if start := o.Estimate.Start; start != nil {
		a.line(true, "starts in", start.Sub(a.now).Round(1e9).String()+":", o.Estimate.Message)
	} else {
		a.line(o.Estimate.Message != "", "start:", o.Estimate.Message)
	}
	a.list("undeclared", o.Estimate.Undeclared)
	for _, remedy := range o.Remedies {
		a.line(true, "remedy:", remedy.Message)
		for _, c := range remedy.Changes {
			a.line(true, "-", c.Verb, c.Resource, c.Namespace, c.Name, c.Patch)
		}
		a.list("- evicts", remedy.Victims)
	}
	for _, note := range o.Notes {
		a.line(true, "note:", note)
	}
}

func (a *answer) list(role string, workloads v1alpha1.Workloads) {
	for _, w := range workloads.Items {
		var ends string
		if w.EndsBy != nil {
			ends = "ends in " + w.EndsBy.Sub(a.now).Round(1e9).String()
		}
		a.line(true, role, w.Namespace+"/"+cmp.Or(w.Name, "?"), "of", w.ClusterQueue, ends, w.Message)
	}
}
