package decision_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/tenant/evaluator"
	"sluice.dev/sluice/internal/tenant/ledger"
	"sluice.dev/sluice/internal/workload"
	"sluice.dev/sluice/scheduler/internal/decision"
	"sluice.dev/sluice/scheduler/internal/plugins/tenantquota"
	"sluice.dev/sluice/scheduler/plugin"
)

// These tests ask a fork, and then let the same thing really happen to the State that it was made of.

// TestTryPredictsSubmitting submits Workloads and edits queues. A twin of the state shows what would have happened anyway.
func TestTryPredictsSubmitting(t *testing.T) {
	eachSeed(t, []string{"Admitted", "Preempting", "Waiting", "Never", "admits", "evicts"}, func(t *testing.T, seed uint64, saw func(string)) {
		r, control := newReality(t, seed), newReality(t, seed)
		for i := range pick(r.history, 1, 1, 2, 3) {
			if r.IntN(4) == 0 {
				r.putQueue(i)
			} else {
				w := r.newWorkload()
				w.Name, w.Spec.Priority = fmt.Sprint("new", i), new(1+r.Int32N(4))
				r.put(w)
			}
		}
		var objects []plugin.Object
		var submitted []string
		writes := r.undelivered
		for _, write := range writes {
			objects = append(objects, write.Object)
			if _, isWorkload := write.Object.(*kueue.Workload); isWorkload {
				submitted = append(submitted, write.Object.GetName())
			}
		}
		r.undelivered, control.now = nil, r.now
		predicted := r.fork().Try(r.inquiry(), objects)

		r.decide()
		r.evicted = sets.New[string]()
		before := r.running()
		for _, write := range writes {
			r.undelivered = append(r.undelivered, write)
			r.decide()
		}
		atOnce := r.running()
		r.settle()
		control.decide()
		control.evicted = sets.New[string]()
		control.settle()

		require.Len(t, predicted.Submissions, len(submitted))
		for i, name := range submitted {
			o := predicted.Submissions[i].Outlook
			saw(string(o.Outcome))
			require.Equal(t, atOnce.Has(name) && !r.evicted.Has(name), o.Outcome == v1alpha1.OutcomeAdmitted, "%s: %s", name, o.Message)
			require.Equal(t, r.flavorsOf(name), flavorsIn(o.Assignments), "%s: %s", name, o.Message)
			if !atOnce.Has(name) && r.running().Has(name) {
				require.Equal(t, sets.List(r.victims[name]), namesIn(o.Victims))
				require.Equal(t, len(r.victims[name]) > 0, o.Outcome == v1alpha1.OutcomePreempting)
			}
		}
		require.Equal(t, sets.List(r.running().Difference(control.running()).Difference(before).Delete(submitted...)), namesIn(predicted.Admitted),
			"%v ran before, and %v would have anyway", sets.List(before), sets.List(control.running()))
		require.Equal(t, sets.List(r.evicted.Intersection(control.running()).Difference(control.evicted)), namesIn(predicted.Evicted))
		if predicted.Admitted.Total > 0 {
			saw("admits")
		}
		if predicted.Evicted.Total > 0 {
			saw("evicts")
		}
	})
}

// TestRemediesAdmit makes a remedy's changes as kubectl would, one after another, in a twin of the state.
func TestRemediesAdmit(t *testing.T) {
	kinds := []string{"Use LocalQueue", "Run ", "Give it the priority", "End ", "the quota of ClusterQueue", "ResourceQuota tenant", "esume ClusterQueue"}
	eachSeed(t, kinds, func(t *testing.T, seed uint64, saw func(string)) {
		asked := newReality(t, seed)
		for _, w := range asked.someWaiting(2) {
			o := asked.explain(w)
			if len(o.Remedies) > 0 {
				saw("with a remedy")
			} else if o.Assignments == nil {
				saw("without a remedy")
			}
			for _, remedy := range o.Remedies {
				r := newReality(t, seed)
				r.decide()
				require.NotEmpty(t, remedy.Changes)
				for _, change := range remedy.Changes {
					r.apply(change)
					r.decide()
				}
				r.settle()
				require.True(t, r.running().Has(w.Name), "%s still waits after: %s %v", w.Name, remedy.Message, remedy.Changes)
				for _, kind := range kinds {
					if strings.Contains(remedy.Message, kind) {
						saw(kind)
					}
				}
			}
		}
	})
}

// TestEstimateIsTheRealStart lets every Workload run for just the time that it declares, or for ever. One that is
// promised a start gets it to the nanosecond, and the others never start.
func TestEstimateIsTheRealStart(t *testing.T) {
	eachSeed(t, []string{"later", "unknown", "never"}, func(t *testing.T, seed uint64, saw func(string)) {
		r, outlooks := newReality(t, seed), map[string]v1alpha1.Outlook{}
		for _, w := range r.someWaiting(4) {
			outlooks[w.Name] = r.explain(w)
		}
		asked := r.now
		starts := r.runOut()
		for name, o := range outlooks {
			start, hasStarted := starts[name]
			switch {
			case o.Assignments != nil:
				require.Equal(t, asked, start, name)
			case o.Estimate.Start != nil:
				saw("later")
				require.Equal(t, o.Estimate.Start.Time, start, name)
			case o.Outcome == v1alpha1.OutcomeNever:
				saw("never")
				require.False(t, hasStarted, "%s starts at %s, though: %s", name, start, o.Message)
				require.True(t, slices.ContainsFunc(o.Verdicts, func(v v1alpha1.Verdict) bool { return v.Result == v1alpha1.ResultNever }), "%+v", o)
			default:
				saw("unknown")
				require.False(t, hasStarted, "%s starts at %s, though: %s", name, start, o.Estimate.Message)
				for _, w := range o.Estimate.Undeclared.Items {
					require.Nil(t, r.workload(w.Name).Spec.MaximumExecutionTimeSeconds)
				}
			}
		}
	})
}

func TestAnswersNameOnlyWhomTheAskerMayList(t *testing.T) {
	names := regexp.MustCompile(`\bw\d+\b|UID`)
	eachSeed(t, []string{"hidden"}, func(t *testing.T, seed uint64, saw func(string)) {
		r := newReality(t, seed)
		inquiry := r.inquiry()
		inquiry.MayList = func(string) bool { return false }
		w := r.newWorkload()
		w.Name, w.Spec.Priority = "new", new(int32(2))
		r.put(w)
		answers := map[string]any{w.Name: r.fork().Try(inquiry, []plugin.Object{w})}
		for _, w := range r.someWaiting(1) {
			o := r.fork().Explain(inquiry, w)
			if answers[w.Name] = o; o.Holders.Total > 0 {
				saw("hidden")
			}
		}
		for own, answer := range answers {
			text, err := json.Marshal(answer)
			require.NoError(t, err)
			require.Subset(t, []string{own}, names.FindAllString(string(text), -1), "%s", text)
			require.NotContains(t, string(text), "allowance of", "a plugin from outside could name anybody")
		}
	})
}

// eachSeed fails if some case that the test is about never came up.
func eachSeed(t *testing.T, cases []string, test func(t *testing.T, seed uint64, saw func(string))) {
	var lock sync.Mutex
	seen := map[string]int{}
	t.Cleanup(func() {
		t.Log(seen)
		require.Subset(t, slices.Collect(maps.Keys(seen)), cases)
	})
	for seed := range *seeds / 5 {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			test(t, seed, func(name string) {
				lock.Lock()
				defer lock.Unlock()
				seen[name]++
			})
		})
	}
}

// reality is a random state with owners around it. The same seed gives the same one.
type reality struct {
	*history
	// tenants is nil without a tenant quota.
	tenants decision.Tenants
	// unstored are in flight when the question is asked.
	unstored []*decision.Write
	// evicted has all that were, and victims has them by preemptor.
	evicted sets.Set[string]
	victims map[string]sets.Set[string]
	// explanations is how many conditions are written after each decision.
	explanations int
}

// newReality has node fit, a tenant quota or a plugin from outside in three seeds of five. Victims may be stopping.
func newReality(t *testing.T, seed uint64) *reality {
	r := &reality{history: newHistory(t, seed), evicted: sets.New[string](), victims: map[string]sets.Set[string]{}}
	switch seed % 5 {
	case 0:
		r.onNodes, r.settings.NodeFit.ByDefault = true, true
		r.restart()
	case 1:
		r.allowance = r.addAllowance()
		r.allowance.limits[namespace], r.allowance.keyless = 8+r.Int32N(20), true
	}
	if seed%5 == 2 {
		r.addTenant(fmt.Sprint(8 + r.IntN(20)))
	}
	undeclared := pick(r.history, 0, 0, 4)
	for step := range 40 {
		switch choice := r.IntN(100); {
		case r.onNodes && (step < 4 || choice < 20):
			r.actOnNodes()
		case choice < 75:
			w := r.newWorkload()
			if w.Name = fmt.Sprint("w", step); r.IntN(20) >= undeclared {
				w.Spec.MaximumExecutionTimeSeconds = new(pick(r.history, 60, 600, 1+r.Int32N(3600)))
			}
			r.put(w)
		case choice < 80:
			r.put(&kueue.Cohort{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("c", r.IntN(3))}, Spec: kueue.CohortSpec{ParentName: "root", ResourceGroups: r.quotas(4, true)}})
		case choice < 83:
			r.putQueue(r.IntN(4))
		case choice < 90:
			r.settle()
		default:
			r.now = r.now.Add(time.Second)
			r.start()
		}
		r.decide()
	}
	w := r.newWorkload()
	w.Name, w.Spec.MaximumExecutionTimeSeconds = "w99", new(int32(90))
	r.put(w)
	r.deliver(len(r.undelivered))
	r.unstored = append(r.state.Decide(r.now), r.state.Explain(r.now, 3)...)
	r.explanations = 1
	return r
}

// addTenant takes a draft for the real ledger. The test tells it what ends.
func (r *reality) addTenant(cpu string) {
	object := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "tenant"}}
	require.NoError(r, json.Unmarshal([]byte(`{"requests.cpu": `+cpu+`}`), &object.Spec.Hard))
	r.put(object)
	accounts, quota := ledger.New(), ledger.Quota{Namespace: namespace, Name: object.Name}
	accounts.SetQuota(quota, ledger.Limits{Hard: object.Spec.Hard})
	accounts.Join(quota, namespace)
	accounts.Count(evaluator.Pods(), nil)
	demandOf := func(w *kueue.Workload, counts evaluator.Counts) evaluator.Demand {
		return evaluator.DemandOf(w, counts, evaluator.Defaults{})
	}
	accounts.TakeNews()
	r.plugins = append(r.plugins, plugin.Registration{Name: "TenantQuota", New: func(handle plugin.Handle) (plugin.Plugin, error) {
		r.tenants = tenantquota.OnDraft(accounts.Draft(), demandOf, handle.Wake)
		return r.tenants, nil
	}})
	r.restart()
}

func (w *world) fork() *decision.Fork { return w.state.Fork(func(call func()) { call() }) }

func (w *world) inquiry() decision.Inquiry {
	return decision.Inquiry{
		Now: w.now, MayList: func(string) bool { return true }, Timer: func() func() bool { return func() bool { return false } },
		Classes: []*kueue.WorkloadPriorityClass{{ObjectMeta: metav1.ObjectMeta{Name: "high"}, Value: 2}, {ObjectMeta: metav1.ObjectMeta{Name: "top"}, Value: 9}},
	}
}

func (r *reality) explain(w *kueue.Workload) v1alpha1.Outlook {
	return r.fork().Explain(r.inquiry(), w)
}

func (r *reality) workload(name string) *kueue.Workload {
	return get[*kueue.Workload](r.stored, namespace, name)
}

// someWaiting draws nothing from the seed, which a twin would miss.
func (r *reality) someWaiting(count int) []*kueue.Workload {
	waiting := slices.DeleteFunc(list[*kueue.Workload](r.seen), func(w *kueue.Workload) bool { return !isWaiting(w) })
	return waiting[:min(count, len(waiting))]
}

func (r *reality) running() sets.Set[string] {
	names := sets.New[string]()
	for _, w := range list[*kueue.Workload](r.stored) {
		if workload.HoldsQuota(w) && !workload.Is(w, kueue.WorkloadEvicted) {
			names.Insert(w.Name)
		}
	}
	return names
}

// decide brings the scheduler to rest.
func (r *reality) decide() {
	for first := true; first || len(r.unstored) > 0; first = false {
		for _, write := range r.unstored {
			name := write.Workload.Name
			if require.True(r, r.commit(write)); write.Kind == decision.Preemption {
				r.evicted.Insert(name)
				r.victims[write.Preemptor.Name] = r.victims[write.Preemptor.Name].Union(sets.New(name))
			}
		}
		r.deliver(len(r.undelivered))
		r.unstored = append(r.state.Decide(r.now), r.state.Explain(r.now, r.explanations)...)
	}
}

// settle also has the owners stop what is evicted, as the reconciler of jobs does.
func (r *reality) settle() {
	for changed := true; changed; changed = len(r.undelivered) > 0 {
		r.decide()
		for _, w := range r.leaving() {
			r.stop(w)
			w = w.DeepCopy()
			w.Status.Admission = nil
			for condition, status := range map[string]metav1.ConditionStatus{kueue.WorkloadQuotaReserved: "False", kueue.WorkloadPodsReady: "False", kueue.WorkloadRequeued: "True"} {
				workload.SetCondition(w, r.now, metav1.Condition{Type: condition, Status: status, Reason: kueue.WorkloadEvictedByPreemption})
			}
			workload.SyncAdmitted(w, r.now)
			r.write(w)
		}
		for _, pod := range list[*corev1.Pod](r.stored) {
			if pod.DeletionTimestamp != nil {
				r.delete(pod)
			}
		}
	}
}

// start has the pods become ready that blockAdmission waits for.
func (r *reality) start() {
	for _, w := range r.starting() {
		r.setTrue(w, kueue.WorkloadPodsReady)
	}
}

// stop ends a Workload's pods.
func (r *reality) stop(w *kueue.Workload) {
	if !workload.HoldsQuota(w) {
		return
	}
	for _, pod := range list[*corev1.Pod](r.stored) {
		if pod.Annotations[kueue.WorkloadAnnotation] == w.Name {
			r.delete(pod)
		}
	}
	if r.tenants != nil {
		r.tenants.End(w)
	}
}

// runOut lets time pass until nothing more happens, and returns when each Workload was first seen to run.
func (r *reality) runOut() map[string]time.Time {
	starts := map[string]time.Time{}
	for idleSince := r.now; r.now.Sub(idleSince) < 11*time.Minute; {
		r.settle()
		var ends []time.Time
		var due []*kueue.Workload
		for _, name := range sets.List(r.running()) {
			w := r.workload(name)
			if _, started := starts[name]; !started {
				starts[name] = r.now
			}
			if limit := w.Spec.MaximumExecutionTimeSeconds; limit != nil {
				left := time.Duration(*limit-ptr.Deref(w.Status.AccumulatedPastExecutionTimeSeconds, 0)) * time.Second
				ends, due = append(ends, workload.ConditionIf(w, kueue.WorkloadAdmitted, "True").LastTransitionTime.Add(left)), append(due, w)
			}
		}
		if r.start(); len(r.undelivered) > 0 {
			continue
		}
		next := r.now.Add(time.Hour)
		for _, at := range append(slices.Clone(ends), r.state.NextDue()) {
			if !at.IsZero() && at.Before(next) {
				next = at
			}
		}
		if next.After(r.now) {
			r.now = next
		}
		for i, w := range due {
			if idleSince = r.now; !ends[i].After(r.now) {
				r.stop(w)
				r.finish(w)
			}
		}
	}
	return starts
}

func (r *reality) apply(change v1alpha1.Change) {
	var object client.Object
	for key, stored := range r.stored {
		if key.Namespace == change.Namespace && key.Name == change.Name && strings.HasPrefix(change.Resource, strings.ToLower(key.Type.Elem().Name())+"s") {
			object = stored
		}
	}
	require.NotNil(r, object, "%+v", change)
	if change.Verb == "delete" {
		r.stop(object.(*kueue.Workload))
		r.delete(object)
		return
	}
	patch, err := jsonpatch.DecodePatch([]byte(change.Patch))
	require.NoError(r, err)
	text, err := json.Marshal(object)
	require.NoError(r, err)
	text, err = patch.Apply(text)
	require.NoError(r, err)
	patched := reflect.New(reflect.TypeOf(object).Elem()).Interface().(client.Object)
	require.NoError(r, json.Unmarshal(text, patched))
	if quota, ok := patched.(*corev1.ResourceQuota); ok {
		r.tenants.SetHard(ledger.Quota{Namespace: quota.Namespace, Name: quota.Name}, quota.Spec.Hard)
	}
	r.put(patched)
}

// flavorsOf is empty unless the Workload runs.
func (r *reality) flavorsOf(name string) (sets []string) {
	if r.running().Has(name) {
		for _, set := range r.workload(name).Status.Admission.PodSetAssignments {
			sets = append(sets, fmt.Sprint(set.Name, " ", *set.Count, set.Flavors))
		}
	}
	return sets
}

func flavorsIn(assignments []v1alpha1.Assignment) (sets []string) {
	for _, a := range assignments {
		sets = append(sets, fmt.Sprint(a.PodSet, " ", a.Count, a.Flavors))
	}
	return sets
}

func namesIn(workloads v1alpha1.Workloads) []string {
	names := []string{}
	for _, w := range workloads.Items {
		names = append(names, w.Name)
	}
	slices.Sort(names)
	return names
}
