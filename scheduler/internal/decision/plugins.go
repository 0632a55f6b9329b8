package decision

import (
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/nodefit"
	"sluice.dev/sluice/scheduler/plugin"
)

// AddPlugin makes a plugin, before any object is Put. Those of a kind are asked in the order in which they were
// added. later must not block, and has to get its argument called by the State's owner, before a Decide.
//
// Besides the public contracts, a plugin can be a nodefit.Plugin. AddPlugin returns what it has made.
func (s *State) AddPlugin(r plugin.Registration, later func(func())) (plugin.Plugin, error) {
	j, view := &pluginJudge{pluginName: r.Name, woken: sets.New[string]()}, s.newView(r)
	var filtersWorkloads, filtersNodes bool
	note := func(keys []string, readsChanged bool) {
		if s.hasNews = true; filtersWorkloads {
			j.woken, j.readsChanged = j.woken.Insert(keys...), j.readsChanged || readsChanged
		}
		if filtersNodes {
			s.nodes.anythingChanged = true
		}
	}
	view.listen(func() { note(nil, true) })
	made, err := r.New(plugin.Handle{View: view, Wake: func(keys ...string) {
		keys = slices.Clone(keys)
		later(func() { note(keys, false) })
	}})
	if err != nil {
		return nil, err
	}

	switch filter := made.(type) {
	case nodefit.Plugin:
		filtersNodes = true
		s.addNodePlugin(filter)
	case plugin.NodeFilter:
		filtersNodes = true
		s.addNodePlugin(adaptNodeFilter(r.Name, filter))
		s.nodes.seesMetadata = true
	}
	switch j.plugin, filtersWorkloads = made.(plugin.WorkloadFilter); {
	case filtersWorkloads && s.nodes != nil:
		s.judges = slices.Insert(s.judges, len(s.judges)-1, judge(j))
	case filtersWorkloads:
		s.judges = append(s.judges, j)
	case !filtersNodes:
		return nil, errors.New("it implements no filter")
	}
	return made, nil
}

func adaptNodeFilter(name string, filter plugin.NodeFilter) nodefit.Plugin {
	codes := map[plugin.Code]nodefit.Code{plugin.Fits: nodefit.Fits, plugin.DoesNotFit: nodefit.DoesNotFit, plugin.Unresolvable: nodefit.Unresolvable}
	return nodefit.Plugin{Name: name, Prepare: func(c *nodefit.Candidate) nodefit.Check {
		return func(node *nodefit.Node, count int32) nodefit.Verdict {
			verdict := filter.FilterNode(c.Pod, count, node)
			code, known := codes[verdict.Code]
			if !known {
				code = nodefit.Error
			}
			return nodefit.Verdict{Code: code, Reasons: verdict.Reasons}
		}
	}}
}

// pluginJudge is a WorkloadFilter.
type pluginJudge struct {
	pluginName string
	plugin     plugin.WorkloadFilter
	// woken and readsChanged are its news.
	woken        sets.Set[string]
	readsChanged bool
}

func (j *pluginJudge) name() string         { return j.pluginName }
func (j *pluginJudge) judges(e *entry) bool { return j.plugin.Judges(e.object) }
func (j *pluginJudge) filter(t trial) *veto { return j.vetoOf(j.plugin.Filter(t.toAPI())) }

func (j *pluginJudge) reserve(t trial) *veto {
	if reserver, ok := j.plugin.(plugin.Reserver); ok {
		return j.vetoOf(reserver.Reserve(t.toAPI()))
	}
	return nil
}

func (j *pluginJudge) unreserve(w *kueue.Workload) {
	if reserver, ok := j.plugin.(plugin.Reserver); ok {
		reserver.Unreserve(w)
	}
}

func (j *pluginJudge) mayLift(v *veto) bool {
	return j.woken.HasAny(v.WaitsFor...) || len(v.WaitsFor) == 0 && j.readsChanged
}

func (j *pluginJudge) forgetNews() {
	clear(j.woken)
	j.readsChanged = false
}

func (j *pluginJudge) vetoOf(verdict plugin.Verdict) *veto {
	if verdict.Code == plugin.Fits {
		return nil
	}
	if verdict.Reason == "" {
		verdict.Reason = "refused by plugin " + j.pluginName
	}
	return &veto{Verdict: verdict, by: j}
}

func (t trial) toAPI() plugin.Candidate {
	c := plugin.Candidate{Workload: t.entry.object, ClusterQueue: t.entry.queue.object}
	for i, assigned := range t.assignment.sets {
		set := plugin.PodSet{Name: assigned.Name, Count: *assigned.Count, Pod: t.pods[i]}
		for _, name := range flavorsIn(assigned) {
			set.Flavors = append(set.Flavors, t.state.flavors[name])
		}
		c.PodSets = append(c.PodSets, set)
	}
	for _, e := range t.gone() {
		c.Victims = append(c.Victims, e.object)
	}
	return c
}
