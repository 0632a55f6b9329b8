package probe

import (
	"fmt"
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

const gpu corev1.ResourceName = "example.com/gpu"

// Policies says what a scenario's queues have besides quota.
type Policies struct {
	Preemption bool
	// FairSharing gives weights to queues and cohorts. They count only on a server that is configured for it.
	FairSharing bool
}

type generator struct {
	*rand.Rand
	Policies
	name string
	// groups has the resources and flavors that every queue of the scenario lists.
	groups []kueue.ResourceGroup
}

// Generate returns a random scenario without outcomes: a cohort tree up to four deep, one or two resource
// groups, and Workloads of up to three pod sets. Its name must have no dash.
func Generate(name string, seed uint64, steps int, policies Policies) Scenario {
	g := generator{Rand: rand.New(rand.NewPCG(seed, 0)), Policies: policies, name: name}
	s := Scenario{Name: name}
	covered := [][]corev1.ResourceName{{corev1.ResourceCPU, pick(g, corev1.ResourceMemory, corev1.ResourcePods)}, {gpu}}
	for i, resources := range covered[:1+g.IntN(2)] {
		group := kueue.ResourceGroup{CoveredResources: resources[:1+g.IntN(len(resources))]}
		for j := range 1 + g.IntN(3-i) {
			flavor := fmt.Sprintf("%s-f%d%d", name, i, j)
			spec := kueue.ResourceFlavorSpec{NodeLabels: map[string]string{fmt.Sprint("pool", i): flavor}}
			if j > 0 && g.oneIn(3) {
				spec.NodeTaints = []corev1.Taint{{Key: "spot", Value: "true", Effect: corev1.TaintEffectNoSchedule}}
			}
			s.Objects = append(s.Objects, object("ResourceFlavor", flavor, spec))
			group.Flavors = append(group.Flavors, kueue.FlavorQuotas{Name: kueue.ResourceFlavorReference(flavor)})
		}
		g.groups = append(g.groups, group)
	}
	cohorts := []kueue.CohortReference{kueue.CohortReference(name + "-root")}
	for i := range g.IntN(4) {
		cohort := fmt.Sprint(name, "-c", i)
		s.Objects = append(s.Objects, object("Cohort", cohort, kueue.CohortSpec{ParentName: pick(g, cohorts...), ResourceGroups: g.quotas(0, 3), FairSharing: g.weight()}))
		cohorts = append(cohorts, kueue.CohortReference(cohort))
	}
	var queues []string
	for i := range 1 + g.IntN(4) {
		queues = append(queues, fmt.Sprint(name, "-q", i))
		s.Objects = append(s.Objects, withLocalQueue(queues[i], g.clusterQueue(pick(g, cohorts...), steps))...)
	}
	// Priorities are distinct because Kueue breaks ties by UID, which no recording can repeat.
	var unfinished []string
	for k, priority := range g.Perm(steps) {
		if len(unfinished) > 5 && g.oneIn(3) {
			i := g.IntN(len(unfinished))
			s.Steps = append(s.Steps, Step{Finish: unfinished[i]})
			unfinished = slices.Delete(unfinished, i, i+1)
			continue
		}
		job := &Job{Name: fmt.Sprintf("%s-w%02d", name, k+1), Queue: pick(g, queues...), Priority: int32(priority), PodSet: g.podSet()}
		if job.Count > 1 && g.oneIn(4) {
			job.MinCount = new(int32(1))
		}
		for range pick(g, 0, 0, 1, 1, 2) {
			job.More = append(job.More, g.podSet())
		}
		unfinished, s.Steps = append(unfinished, job.Name), append(s.Steps, Step{Submit: job})
	}
	return s
}

func (g generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func pick[T any](g generator, options ...T) T { return options[g.IntN(len(options))] }

func quantity(name corev1.ResourceName, n int) resource.Quantity {
	if name == corev1.ResourceMemory {
		return resource.MustParse(fmt.Sprint(n, "Gi"))
	}
	return resource.MustParse(fmt.Sprint(n))
}

// clusterQueue is for Workloads whose priorities are below the given number.
func (g generator) clusterQueue(cohort kueue.CohortReference, priorities int) kueue.ClusterQueueSpec {
	spec := kueue.ClusterQueueSpec{
		CohortName: cohort, ResourceGroups: g.quotas(1, 8),
		QueueingStrategy:  pick(g, kueue.BestEffortFIFO, kueue.BestEffortFIFO, kueue.StrictFIFO),
		FlavorFungibility: &kueue.FlavorFungibility{WhenCanBorrow: pick(g, kueue.MayStopSearch, kueue.TryNextFlavor)},
		FairSharing:       g.weight(),
	}
	if !g.Preemption {
		return spec
	}
	search := spec.FlavorFungibility
	search.WhenCanPreempt = pick(g, kueue.MayStopSearch, kueue.TryNextFlavor)
	// The API takes a preference only where neither setting stops the search.
	if search.WhenCanBorrow == kueue.TryNextFlavor && search.WhenCanPreempt == kueue.TryNextFlavor {
		search.Preference = new(pick(g, kueue.BorrowingOverPreemption, kueue.PreemptionOverBorrowing))
	}
	never, lower, anyone := kueue.PreemptionPolicyNever, kueue.PreemptionPolicyLowerPriority, kueue.PreemptionPolicyAny
	spec.Preemption = &kueue.ClusterQueuePreemption{WithinClusterQueue: pick(g, never, lower, lower), ReclaimWithinCohort: pick(g, never, lower, anyone, anyone)}
	if spec.Preemption.ReclaimWithinCohort != never && !g.FairSharing && g.oneIn(3) {
		spec.Preemption.BorrowWithinCohort = &kueue.BorrowWithinCohort{
			Policy: kueue.BorrowWithinCohortPolicyLowerPriority, MaxPriorityThreshold: pick(g, nil, new(int32(g.IntN(priorities+1)))),
		}
	}
	return spec
}

func (g generator) weight() *kueue.FairSharing {
	if !g.FairSharing {
		return nil
	}
	return &kueue.FairSharing{Weight: new(resource.MustParse(pick(g, "1", "1", "2", "500m")))}
}

func (g generator) quotas(least, most int) (groups []kueue.ResourceGroup) {
	for _, template := range g.groups {
		group := *template.DeepCopy()
		for i := range group.Flavors {
			for _, name := range group.CoveredResources {
				nominal := least + g.IntN(most-least+1)
				quota := kueue.ResourceQuota{Name: name, NominalQuota: quantity(name, nominal)}
				if g.oneIn(4) {
					quota.BorrowingLimit = new(quantity(name, g.IntN(8)))
				}
				if g.oneIn(4) {
					quota.LendingLimit = new(quantity(name, g.IntN(nominal+1)))
				}
				group.Flavors[i].Resources = append(group.Flavors[i].Resources, quota)
			}
		}
		groups = append(groups, group)
	}
	return groups
}

func (g generator) podSet() PodSet {
	set := PodSet{Count: 1 + g.Int32N(3), Requests: corev1.ResourceList{}, Tolerates: pick(g, "", "spot")}
	for i, group := range g.groups {
		for _, name := range group.CoveredResources {
			if name != corev1.ResourcePods && (name != gpu || g.oneIn(2)) {
				set.Requests[name] = quantity(name, 1+g.IntN(2))
			}
		}
		if g.oneIn(5) {
			set.NodeSelector = map[string]string{fmt.Sprint("pool", i): string(pick(g, group.Flavors...).Name)}
		}
	}
	return set
}
