package decision

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/amount"
	"sluice.dev/sluice/internal/tenant/ledger"
	"sluice.dev/sluice/scheduler/plugin"
)

// exam is what each stage says about a waiting Workload. A decision stops at the first refusal, and this does not.
type exam struct {
	*Fork
	entry    *entry
	findings []finding
	// hearing is nil if no judge has a say.
	hearing *hearing
	// isUnsure says that some stage has yet to read what it judges by.
	isUnsure bool
}

// finding is a verdict, with what a refusal is about.
type finding struct {
	v1alpha1.Verdict
	// short is the quota that is missing, and balance is that of a tenant quota.
	short   []slot
	balance *ledger.Balance
}

func (f finding) passes() bool { return f.Result == v1alpha1.ResultPasses }

// examine has only Passes and Later for results. markLasting tells which refusals are for good.
func (f *Fork) examine(e *entry) *exam {
	x := &exam{Fork: f, entry: e}
	if x.askQueue(); e.queue == nil || e.demand.flaw != "" {
		return x
	}
	x.hearing = f.state.openHearing(e)
	options := x.askQuota()
	if x.hearing != nil {
		for _, j := range x.hearing.judges {
			x.askJudge(j, options)
		}
	}
	x.askTogether()
	return x
}

func (x *exam) add(f finding, passes bool) {
	if f.Result = v1alpha1.ResultLater; passes {
		f.Result = v1alpha1.ResultPasses
	}
	x.findings = append(x.findings, f)
}

func (x *exam) verdicts() (verdicts []v1alpha1.Verdict) {
	for _, f := range x.findings {
		verdicts = append(verdicts, f.Verdict)
	}
	return verdicts
}

// markLasting takes the findings on the same Workload where nothing else runs or waits. If it can start after all,
// only single flavors can be closed to it.
func (x *exam) markLasting(alone []finding, canStart bool) {
	for _, lasting := range alone {
		if lasting.passes() || canStart && lasting.Flavor == "" || x.isUnsure && lasting.Stage != v1alpha1.StageQuota {
			continue
		}
		i := slices.IndexFunc(x.findings, func(f finding) bool {
			return f.Stage == lasting.Stage && f.Subject == lasting.Subject && f.PodSet == lasting.PodSet && f.Flavor == lasting.Flavor && f.Result == v1alpha1.ResultLater
		})
		if i < 0 {
			i, x.findings = len(x.findings), append(x.findings, lasting)
		}
		x.findings[i].Result, x.findings[i].Message = v1alpha1.ResultNever, lasting.Message
	}
}

// blockerOf returns the head that keeps a Workload from being tried, or nil.
func blockerOf(e *entry) *entry {
	switch {
	case e.queue == nil:
	case e.crowd != nil && e.crowd.inOrder && !e.crowd.scouts && e.crowd.first != e:
		return e.crowd.first
	case e.queue.line.head() != e && (e.crowd == nil || e.crowd.scouts):
		return e.queue.line.head()
	}
	return nil
}

func (x *exam) askQueue() {
	e, f := x.entry, finding{Verdict: v1alpha1.Verdict{Stage: v1alpha1.StageQueue}}
	if q := e.local.cluster; q != nil {
		f.Subject = string(q.name)
	}
	objection := x.objectionOfQueue()
	f.Message = cmp.Or(objection, "Nothing ahead of it holds it up")
	x.add(f, objection == "")
}

func (x *exam) objectionOfQueue() string {
	e, q := x.entry, x.entry.local.cluster
	r := e.reason
	switch blocker := blockerOf(e); {
	case e.queue == nil:
		r = x.state.barrier(e)
	case e.demand.flaw != "":
		return "Its requests are not valid: " + e.demand.flaw
	case blocker != nil && blocker.crowd != nil && blocker.crowd.inOrder:
		return "It is behind an earlier Workload of its namespace, and the queue is StrictFIFO"
	case blocker != nil && q.policy.strict:
		return "It is behind a Workload that cannot be admitted yet, and the queue is StrictFIFO"
	case blocker != nil:
		return "It is behind a Workload that is about to be admitted"
	case r == nil:
		return ""
	}
	switch r.cause {
	case noFlavor, preempting, behindHead, behindNeighbour:
		return ""
	case noLocalQueue:
		if r.subject == "" {
			return "It names no LocalQueue"
		}
		return fmt.Sprintf("Namespace %s has no LocalQueue %s", e.object.Namespace, r.subject)
	case localQueueStopped:
		return fmt.Sprintf("LocalQueue %s is stopped, or being deleted", r.subject)
	case clusterQueueInactive:
		_, causes, _ := strings.Cut(strings.TrimSuffix(q.active.Message, "."), ": ")
		return fmt.Sprintf("ClusterQueue %s %s", q.name, cmp.Or(causes, "is being deleted"))
	case namespaceNotSelected:
		if q.object.Spec.NamespaceSelector == nil {
			return fmt.Sprintf("ClusterQueue %s has no namespaceSelector, and so serves no namespace", q.name)
		}
		return fmt.Sprintf("The namespaceSelector of ClusterQueue %s does not match namespace %s", q.name, e.object.Namespace)
	case yieldsToPreemptor:
		return "The unused quota that it needs is held for the Workload that preempted it"
	case victimsTaken:
		return "Another Workload is evicting those that it would"
	case podsNotReady:
		return "Nothing is admitted until the pods of all admitted Workloads are ready"
	case pluginFailed:
		return x.quote(r.message(), "A plugin failed, and will be asked again")
	}
	return r.message()
}

// option is a flavor that one pod set may have for one resource group.
type option struct {
	searchKey
	flavor   kueue.ResourceFlavorReference
	requests []request
	hasRoom  bool
}

// askQuota judges each pod set by itself, with the fewest pods that it can do with.
func (x *exam) askQuota() (options []option) {
	q := x.entry.queue
	groups := q.object.Spec.ResourceGroups
	for i := range x.entry.demand.sets {
		set := &x.entry.demand.sets[i]
		verdict := v1alpha1.Verdict{Stage: v1alpha1.StageQuota, Subject: string(q.name), PodSet: string(set.name)}
		requests, uncovered := splitByGroup(set, groups)
		if uncovered != nil {
			var names []corev1.ResourceName
			for _, o := range uncovered {
				names = append(names, o.resource)
			}
			verdict.Message = fmt.Sprintf("ClusterQueue %s has no quota for %s", q.name, enumerate(names))
			x.add(finding{Verdict: verdict}, false)
		}
		for g, group := range groups {
			if len(requests[g]) == 0 {
				continue
			}
			for _, flavor := range group.Flavors {
				verdict.Flavor = string(flavor.Name)
				if o := mismatch(set.pod, x.state.flavors[flavor.Name]); o == nil {
					f := x.weigh(verdict, set, requests[g])
					x.add(f, f.short == nil)
					options = append(options, option{searchKey{i, g}, flavor.Name, requests[g], f.short == nil})
					continue
				} else if verdict.Message = "Its pods select other nodes than the flavor's"; o.kind == untoleratedTaint {
					verdict.Message = "Its pods do not tolerate the flavor's taint " + o.detail
				}
				x.add(finding{Verdict: verdict}, false)
			}
		}
	}
	return options
}

func (x *exam) weigh(verdict v1alpha1.Verdict, set *podSet, requests []request) finding {
	f, borrows := finding{Verdict: verdict}, false
	for _, r := range requests {
		at, size := slot{kueue.ResourceFlavorReference(verdict.Flavor), r.resource}, amount.Product(r.units, set.minCount)
		a := x.entry.queue.node.account(at)
		if _, o := (assigner{State: x.state, entry: x.entry}).tryResource(at, amount.Amount{}, size); o != nil {
			f.short = append(f.short, at)
		}
		borrows = borrows || size != amount.Amount{} && a.used.Plus(size).Exceeds(a.quota)
		f.Resources = append(f.Resources, v1alpha1.ResourceFit{
			Name: r.resource, Requested: size.Quantity(r.resource), Available: a.available().Quantity(r.resource),
			Used: a.used.Quantity(r.resource), Quota: a.quota.Quantity(r.resource), Capacity: a.capacity().Quantity(r.resource),
		})
	}
	switch {
	case f.short != nil:
		f.Message = shortage(f.Resources)
	case borrows:
		f.Message = "There is room, by borrowing"
	default:
		f.Message = "There is room"
	}
	if set.minCount < set.count {
		f.Message += fmt.Sprintf(" (for its minimum of %s)", count(int(set.minCount), "pod", "pods"))
	}
	return f
}

// shortage speaks only of what can never be had, if there is any such.
func shortage(resources []v1alpha1.ResourceFit) string {
	var never, later []string
	for _, r := range resources {
		if r.Requested.Cmp(r.Capacity) > 0 {
			never = append(never, fmt.Sprintf("%s %s and can have at most %s", &r.Requested, r.Name, &r.Capacity))
		} else if r.Requested.Cmp(r.Available) > 0 {
			later = append(later, fmt.Sprintf("%s %s and can have %s now", &r.Requested, r.Name, &r.Available))
		}
	}
	if never == nil && later == nil {
		return "Its request is too large to count"
	} else if never == nil {
		never = later
	}
	return "It needs " + strings.Join(never, "; ")
}

// candidate has one option, and for each other search the first with room, or else the first.
func (x *exam) candidate(chosen option, options []option) *assignment {
	a, choices := x.hearing.least(), map[searchKey]option{}
	for _, o := range options {
		if first, found := choices[o.searchKey]; !found || o.hasRoom && !first.hasRoom {
			choices[o.searchKey] = o
		}
	}
	choices[chosen.searchKey] = chosen
	for _, o := range choices {
		set := &a.sets[o.set]
		if set.Flavors == nil {
			set.Flavors = map[corev1.ResourceName]kueue.ResourceFlavorReference{}
		}
		for _, r := range o.requests {
			set.Flavors[r.resource] = o.flavor
		}
	}
	return a
}

func (x *exam) askJudge(j judge, options []option) {
	if _, isPlugin := j.(*pluginJudge); isPlugin && outsider(j) == nil {
		x.askTenants()
		return
	}
	for _, o := range options {
		t := x.hearing.trialOf(x.candidate(o, options))
		if n, isNodes := j.(*nodeJudge); isNodes {
			if t.assignment.sets = t.assignment.sets[o.set : o.set+1]; n.setsToFit(t) == nil {
				continue
			}
			x.isUnsure = x.isUnsure || n.lodgers == nil
		}
		v := j.filter(t)
		f := x.findingOf(j, v)
		f.PodSet, f.Flavor = string(x.entry.demand.sets[o.set].name), string(o.flavor)
		x.add(f, v == nil)
	}
}

func (x *exam) findingOf(j judge, v *veto) finding {
	f := finding{Verdict: v1alpha1.Verdict{Stage: v1alpha1.StagePlugin, Subject: j.name(), Message: "It agrees"}}
	n, isNodes := j.(*nodeJudge)
	if isNodes {
		f.Stage, f.Subject, f.Message = v1alpha1.StageNodeFit, "", "All pods find a node"
	} else if outsider(j) == nil {
		f.Stage, f.Subject = v1alpha1.StageTenantQuota, ""
	}
	switch {
	case v == nil:
	case isNodes && n.seesMetadata:
		f.Message = x.quote(v.Reason, "Not all pods find a node")
	case outsider(j) != nil:
		f.Message = x.quote(v.Reason, "Plugin "+j.name()+" refuses it")
	default:
		f.Message = v.Reason
	}
	return f
}

func (x *exam) askTenants() {
	for _, b := range x.tenants.Balances(x.hearing.trialOf(x.hearing.least()).toAPI()) {
		f := finding{Verdict: v1alpha1.Verdict{Stage: v1alpha1.StageTenantQuota, Subject: b.Quota.String(), Message: "There is room"}, balance: &b}
		for _, name := range slices.Sorted(maps.Keys(b.Requested)) {
			available := b.Hard[name].DeepCopy()
			if available.Sub(b.Occupied[name]); available.Sign() < 0 {
				available = resource.Quantity{}
			}
			f.Resources = append(f.Resources, v1alpha1.ResourceFit{
				Name: name, Requested: b.Requested[name], Available: available, Used: b.Occupied[name], Quota: b.Hard[name], Capacity: b.Hard[name],
			})
		}
		lacks := len(b.Lacking()) > 0
		if lacks {
			f.Message = shortage(f.Resources)
		}
		f.Message, x.isUnsure = cmp.Or(b.Objection, f.Message), x.isUnsure || b.IsCounting
		x.add(f, !lacks && b.Objection == "")
	}
}

// obstacles returns the refusals that keep the Workload out: those about all of it, and those of each flavor of a
// pod set's resource group in which none passes every stage.
func (x *exam) obstacles() []finding {
	type place struct{ set, flavor string }
	refused, hasWay := sets.New[place](), sets.New[place]()
	for _, f := range x.findings {
		if !f.passes() {
			refused.Insert(place{f.PodSet, f.Flavor})
		}
	}
	// A group goes by its first flavor.
	groupOf := map[string]string{}
	if q := x.entry.queue; q != nil {
		for _, group := range q.object.Spec.ResourceGroups {
			for _, flavor := range group.Flavors {
				groupOf[string(flavor.Name)] = string(group.Flavors[0].Name)
			}
		}
	}
	for _, f := range x.findings {
		if f.Flavor != "" && !refused.Has(place{f.PodSet, f.Flavor}) {
			hasWay.Insert(place{f.PodSet, groupOf[f.Flavor]})
		}
	}
	return slices.DeleteFunc(slices.Clone(x.findings), func(f finding) bool { return f.passes() || hasWay.Has(place{f.PodSet, groupOf[f.Flavor]}) })
}

// askTogether adds what is against pod sets that each pass by themselves.
func (x *exam) askTogether() {
	if slices.ContainsFunc(x.obstacles(), func(f finding) bool { return f.Stage != v1alpha1.StageQueue }) {
		return
	}
	a := x.state.assign(x.entry)
	if a.grade == fits {
		return
	}
	if v := a.wait.find(func(v *veto) bool { return v.Code != plugin.Fits }); v != nil {
		x.add(x.findingOf(v.by, v), false)
		return
	}
	f := finding{Verdict: v1alpha1.Verdict{Stage: v1alpha1.StageQuota, Subject: string(x.entry.queue.name), Message: "Its pod sets do not fit together"}}
	for _, r := range a.refusals {
		for _, o := range r.obstacles {
			if o.kind == quotaInUse {
				f.short = append(f.short, o.slot)
			}
		}
	}
	x.add(f, false)
}

// summary is the weightiest obstacle, in a sentence.
func (x *exam) summary(outcome v1alpha1.Outcome) string {
	wanted := v1alpha1.ResultLater
	if outcome == v1alpha1.OutcomeNever {
		wanted = v1alpha1.ResultNever
	}
	obstacles := slices.DeleteFunc(x.obstacles(), func(f finding) bool {
		return f.Result != wanted || wanted == v1alpha1.ResultLater && f.Flavor != "" && slices.ContainsFunc(x.findings, func(other finding) bool {
			return other.PodSet == f.PodSet && other.Flavor == f.Flavor && other.Result == v1alpha1.ResultNever
		})
	})
	if len(obstacles) == 0 {
		return "It waits for its turn."
	}
	// What holds for all flavors says more than what holds for one.
	f := slices.MinFunc(obstacles, func(a, b finding) int { return trueFirst(a.Flavor == "", b.Flavor == "") })
	var places []string
	if f.PodSet != "" && len(x.entry.demand.sets) > 1 {
		places = append(places, "pod set "+f.PodSet)
	}
	if f.Flavor != "" {
		places = append(places, "flavor "+f.Flavor)
	}
	if f.balance != nil && f.balance.Objection == "" {
		places = append(places, f.Subject)
	}
	if places == nil {
		return f.Message + "."
	}
	return fmt.Sprintf("%s (%s).", f.Message, strings.Join(places, ", "))
}
