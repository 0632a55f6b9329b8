package decision

import (
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/scheduler/plugin"
)

// AddPlugin makes a plugin, before any object is Put. Plugins are asked in the order in which they were added.
// later must not block, and has to get its argument called by the State's owner, before a Decide.
func (s *State) AddPlugin(r plugin.Registration, later func(func())) error {
	j := &pluginJudge{pluginName: r.Name, woken: sets.New[string]()}
	view := s.newView(r)
	made, err := r.New(plugin.Handle{View: view, Wake: func(keys ...string) {
		keys = slices.Clone(keys)
		later(func() { j.woken, s.hasNews = j.woken.Insert(keys...), true })
	}})
	if err != nil {
		return err
	}
	filter, ok := made.(plugin.WorkloadFilter)
	if !ok {
		return errors.New("it implements no filter")
	}
	j.plugin, s.judges = filter, append(s.judges, j)
	view.listen(func(_, _ plugin.Object) { j.readsChanged, s.hasNews = true, true })
	return nil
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
