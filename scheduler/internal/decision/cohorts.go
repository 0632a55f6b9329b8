package decision

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/workload"
)

// reasonCohortCycle is Sluice's own. Kueue calls such a queue active, and admits nothing from it.
const reasonCohortCycle = "CohortCycle"

// cohort needs no object: a name that queues share is a cohort without quota.
type cohort struct {
	name    kueue.CohortReference
	object  *kueue.Cohort
	parent  *cohort
	cohorts sets.Set[*cohort]
	queues  sets.Set[*clusterQueue]
	// node is as of the last rebuild.
	node *node
}

// tree is the queues that share quota. What happens in one tree never bears on another.
type tree struct {
	// queues is sorted by name.
	queues []*clusterQueue
	// preempts says that some queue in it may.
	preempts bool
	// evictions counts each Workload's preemptions since the last input.
	evictions map[*entry]int
}

func (n *node) root() *node {
	for n.parent != nil {
		n = n.parent
	}
	return n
}

func (n *node) contains(other *node) bool {
	for other != nil && other != n {
		other = other.parent
	}
	return other == n
}

// path is the names from the root down, as in "/root/cohort/queue".
func (n *node) path() (path string) {
	for ; n != nil; n = n.parent {
		path = "/" + n.name + path
	}
	return path
}

// branches returns the children of two queues' lowest common cohort that lead to each.
func branches(a, b *node) (toA, toB *node) {
	for a != b && a.parent != b.parent {
		// The parent that is no higher than the other cannot be above it.
		if a.parent.height <= b.parent.height {
			a = a.parent
		} else {
			b = b.parent
		}
	}
	return a, b
}

func (q *clusterQueue) growNode(parent *node) {
	q.node = newNode(string(q.name), parent, q.object.Spec.ResourceGroups, q.object.Spec.FairSharing)
	q.node.queue = q
	q.node.lendToParent()
}

func (s *State) cohort(name kueue.CohortReference) *cohort {
	if s.cohorts[name] == nil {
		s.cohorts[name] = &cohort{name: name, cohorts: sets.New[*cohort](), queues: sets.New[*clusterQueue]()}
	}
	return s.cohorts[name]
}

func (s *State) setCohort(name kueue.CohortReference, object *kueue.Cohort) {
	c := s.cohort(name)
	unchanged := sameSpec(c.object, object)
	if c.object = object; unchanged {
		return
	}
	if c.parent != nil {
		c.parent.cohorts.Delete(c)
		s.editedCohorts.Insert(c.parent)
		c.parent = nil
	}
	if object != nil && object.Spec.ParentName != "" {
		c.parent = s.cohort(object.Spec.ParentName)
		c.parent.cohorts.Insert(c)
	}
	s.editedCohorts.Insert(c)
}

// rebuild brings the trees that were edited up to date, each once however many edits it had.
func (s *State) rebuild() {
	if len(s.editedQueues) == 0 && len(s.editedCohorts) == 0 {
		return
	}
	for _, q := range slices.SortedFunc(maps.Keys(s.editedQueues), compareQueues) {
		switch {
		case q.cohort != nil:
			s.editedCohorts.Insert(q.cohort)
		case q.object != nil:
			q.growNode(nil)
			s.install(&tree{queues: []*clusterQueue{q}})
		default:
			q.node, q.tree = nil, nil
			s.refresh(q, nil)
		}
	}
	done := sets.New[*cohort]()
	for _, c := range slices.SortedFunc(maps.Keys(s.editedCohorts), func(a, b *cohort) int { return cmp.Compare(a.name, b.name) }) {
		if !done.Has(c) {
			s.rebuildAround(c, done)
		}
		if c.object == nil && len(c.cohorts) == 0 && len(c.queues) == 0 {
			delete(s.cohorts, c.name)
		}
	}
	if s.settings.FairSharing != nil {
		for c := range done {
			s.changed.Cohorts.Insert(string(c.name))
			for q := range c.queues {
				s.changed.ClusterQueues.Insert(string(q.name))
			}
		}
	}
	clear(s.editedQueues)
	clear(s.editedCohorts)
}

func (s *State) rebuildAround(c *cohort, done sets.Set[*cohort]) {
	top, path := c, sets.New[*cohort]()
	for top.parent != nil && !path.Has(top) {
		path.Insert(top)
		top = top.parent
	}
	t := new(tree)
	t.grow(top, nil, done)
	slices.SortFunc(t.queues, compareQueues)
	if top.parent == nil {
		s.install(t)
		return
	}
	cycle := []kueue.CohortReference{top.name}
	for member := top.parent; member != top; member = member.parent {
		cycle = append(cycle, member.name)
	}
	slices.Sort(cycle)
	for _, q := range t.queues {
		q.node, q.tree = nil, nil
		s.refresh(q, cycle)
	}
}

// grow gives new nodes to a cohort and all below it. It stops where a cycle closes.
func (t *tree) grow(c *cohort, parent *node, done sets.Set[*cohort]) {
	if done.Has(c) {
		return
	}
	done.Insert(c)
	var spec kueue.CohortSpec
	if c.object != nil {
		spec = c.object.Spec
	}
	c.node = newNode(string(c.name), parent, spec.ResourceGroups, spec.FairSharing)
	for child := range c.cohorts {
		t.grow(child, c.node, done)
	}
	for q := range c.queues {
		q.growNode(c.node)
		t.queues = append(t.queues, q)
	}
	slices.SortFunc(c.node.children, func(a, b *node) int {
		return cmp.Or(cmp.Compare(a.name, b.name), trueFirst(a.queue == nil, b.queue == nil))
	})
	c.node.lendToParent()
}

func (s *State) install(t *tree) {
	t.evictions = map[*entry]int{}
	for _, q := range t.queues {
		q.tree, t.preempts = t, t.preempts || q.policy.preempts()
		q.node.charge(q.held.reserved, +1)
		s.refresh(q, nil)
	}
}

// refresh finds out whether a rebuilt queue is active, and has its Workloads looked at again.
func (s *State) refresh(q *clusterQueue, cycle []kueue.CohortReference) {
	before := q.active
	q.active = s.activity(q, cycle)
	q.fitsNodes = q.object != nil && slices.ContainsFunc(workload.FlavorsOf(q.object), s.isNodeFitFlavor)
	q.line.forgetWaits()
	q.line.forgetPrecedents()
	s.stir(q, wakeLater)
	if q.active != before || s.editedQueues.Has(q) {
		s.changed.ClusterQueues.Insert(string(q.name))
		for _, local := range slices.SortedFunc(maps.Keys(q.locals), compareLocals) {
			s.placeAll(local)
		}
	}
}

func (s *State) activity(q *clusterQueue, cycle []kueue.CohortReference) metav1.Condition {
	inactive := metav1.Condition{Status: metav1.ConditionFalse}
	if q.object == nil {
		return inactive
	}
	if q.object.DeletionTimestamp != nil {
		inactive.Reason, inactive.Message = kueue.ClusterQueueActiveReasonTerminating, "Can't admit new workloads; clusterQueue is terminating"
		return inactive
	}
	var causes []string
	because := func(reason, cause string) {
		inactive.Reason, causes = cmp.Or(inactive.Reason, reason), append(causes, cause)
	}
	if isStopped(q.object.Spec.StopPolicy) {
		because(kueue.ClusterQueueActiveReasonStopped, "is stopped")
	}
	missing := slices.DeleteFunc(workload.FlavorsOf(q.object), func(name kueue.ResourceFlavorReference) bool { return s.flavors[name] != nil })
	if len(missing) > 0 {
		because(kueue.ClusterQueueActiveReasonFlavorNotFound, "references missing ResourceFlavor(s): "+join(missing))
	}
	absent, idle := s.unusableChecks(q.object)
	if len(absent) > 0 {
		because(kueue.ClusterQueueActiveReasonAdmissionCheckNotFound, "references missing AdmissionCheck(s): "+join(absent))
	}
	if len(idle) > 0 {
		because(kueue.ClusterQueueActiveReasonAdmissionCheckInactive, "references inactive AdmissionCheck(s): "+join(idle))
	}
	s.misusedMultiKueue(q.object, because)
	if cycle != nil {
		because(reasonCohortCycle, "is under Cohorts whose parents form a cycle: "+join(cycle))
	}
	if causes == nil {
		return metav1.Condition{Status: metav1.ConditionTrue, Reason: kueue.ClusterQueueActiveReasonReady, Message: "Can admit new workloads"}
	}
	inactive.Message = workload.Truncate(fmt.Sprintf("Can't admit new workloads: %s.", strings.Join(causes, ", ")))
	return inactive
}

func (s *State) unusableChecks(queue *kueue.ClusterQueue) (missing, inactive []kueue.AdmissionCheckReference) {
	for _, rule := range workload.ChecksOf(queue) {
		if check, exists := s.checks[rule.Name]; !exists {
			missing = append(missing, rule.Name)
		} else if !check.active {
			inactive = append(inactive, rule.Name)
		}
	}
	slices.Sort(missing)
	slices.Sort(inactive)
	return slices.Compact(missing), slices.Compact(inactive)
}

// misusedMultiKueue reports the checks with which a Workload could not know where it is to run.
func (s *State) misusedMultiKueue(queue *kueue.ClusterQueue, because func(reason, cause string)) {
	by := func(controller string, names []kueue.AdmissionCheckReference) []kueue.AdmissionCheckReference {
		return slices.DeleteFunc(slices.Clone(names), func(name kueue.AdmissionCheckReference) bool { return s.checks[name].controller != controller })
	}
	// An admission without flavors requires every check.
	all, everywhere := workload.RequiredChecks(new(kueue.Admission), queue), workload.RequiredChecks(nil, queue)
	sending, provisioning := by(kueue.MultiKueueControllerName, all), by(kueue.ProvisioningRequestControllerName, all)
	if len(sending) > 1 {
		because(kueue.ClusterQueueActiveReasonMultipleMultiKueueAdmissionChecks, "has more than one MultiKueue AdmissionCheck: "+join(sending))
	}
	if len(by(kueue.MultiKueueControllerName, everywhere)) < len(sending) {
		because(kueue.ClusterQueueActiveReasonMultiKueueAdmissionCheckAppliedPerFlavor, "has a MultiKueue AdmissionCheck on only some of its flavors")
	}
	if len(sending) > 0 && len(provisioning) > 0 {
		because(kueue.ClusterQueueActiveReasonMultiKueueWithProvisioningRequest, "has both MultiKueue and ProvisioningRequest AdmissionChecks: "+join(slices.Concat(sending, provisioning)))
	}
}

func join[T ~string](names []T) string {
	texts := make([]string, len(names))
	for i, name := range names {
		texts[i] = string(name)
	}
	return strings.Join(texts, ",")
}
