package dispatch

import (
	"maps"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueueconfig "sigs.k8s.io/kueue/apis/config/v1beta2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/internal/multikueue"
	"sluice.dev/sluice/internal/placement"
	"sluice.dev/sluice/internal/workload"
)

const (
	checkName = "send"
	pods      = 6
)

// stored is the manager's objects at one revision.
type stored struct {
	w          *kueue.Workload
	placement  *v1alpha1.Placement
	deliveries map[string]*delivery
}

// world is a manager with one bare Workload, and models of its other controllers and of its members.
type world struct {
	stored
	revision int
	settings kueueconfig.MultiKueue
	began    time.Time
	now      time.Time
	clusters []string
	sites    map[string]*site
	// placing is empty if no policy picks the Workload.
	placing v1alpha1.PlacementType
}

type site struct {
	member
	full   bool
	copies map[string]*remote
}

type remote struct {
	v1alpha1.DeliveredCopy
	admittedAt              *metav1.Time
	started, evicted, ended bool
	// givenUp is set once its member has been down for the timeout.
	givenUp bool
}

func (r *remote) runs() bool { return r.started && !r.evicted && !r.ended }

func newWorld(placing v1alpha1.PlacementType, clusters ...string) *world {
	x := &world{settings: *config.Default().MultiKueue, began: time.Unix(1e9, 0), now: time.Unix(1e9, 0), clusters: clusters, sites: map[string]*site{}, placing: placing}
	for _, name := range clusters {
		x.sites[name] = &site{member: member{known: true, pushed: true}, copies: map[string]*remote{}}
	}
	x.deliveries = map[string]*delivery{}
	x.w = &kueue.Workload{
		ObjectMeta: metav1.ObjectMeta{Namespace: "n", Name: "w", UID: "uid"},
		Spec:       kueue.WorkloadSpec{QueueName: "q", PodSets: []kueue.PodSet{{Name: "main", Count: pods}}},
		Status:     kueue.WorkloadStatus{AdmissionChecks: []kueue.AdmissionCheckState{{Name: checkName, State: kueue.CheckStatePending}}},
	}
	return x
}

func stamped[T client.Object](x *world, object T) T {
	x.revision++
	object = client.ShallowCopy(object)
	object.SetResourceVersion(strconv.Itoa(x.revision))
	return object
}

// put leaves the map of an earlier revision as it is. A nil Delivery deletes.
func (x *world) put(name string, d *delivery) {
	x.deliveries = maps.Clone(x.deliveries)
	if delete(x.deliveries, name); d != nil {
		x.deliveries[name] = stamped(x, d)
	}
}

func (x *world) facts(seen stored) facts {
	f := facts{
		w: seen.w, deliveries: slices.SortedFunc(maps.Values(seen.deliveries), byName), settings: &x.settings, began: x.began, now: x.now,
		member: func(name string) member { return x.sites[name].member },
	}
	if f.w == nil {
		return f
	}
	f.check, f.governed = multikueue.Check{Name: checkName, Clusters: x.clusters}, x.placing != "" && f.w.Status.Admission != nil
	if f.governed && seen.placement != nil && seen.placement.Spec.Attempt == workload.Evictions(f.w) {
		f.placement = seen.placement
	}
	return f
}

// carryOut makes the writes of a plan that survives allows.
func (x *world) carryOut(p plan, survives func() bool) {
	ok := true
	isCurrent := func(d *delivery) bool {
		return x.deliveries[d.Name] != nil && x.deliveries[d.Name].ResourceVersion == d.ResourceVersion
	}
	write := func(allowed bool, name string, d *delivery) {
		if allowed && survives() {
			x.put(name, d)
			x.revision++
		} else {
			ok = false
		}
	}
	for _, d := range p.update {
		d.Generation++
		write(isCurrent(d), d.Name, d)
	}
	for _, d := range p.remove {
		write(isCurrent(d), d.Name, nil)
	}
	for _, d := range p.create {
		write(x.deliveries[d.Name] == nil, d.Name, d)
	}
	if ok && p.placement != nil {
		if ok = p.placement.ResourceVersion == x.placement.ResourceVersion && survives(); ok {
			x.placement = stamped(x, p.placement)
		}
	}
	if ok && p.workload != nil && x.w != nil && p.workload.ResourceVersion == x.w.ResourceVersion && survives() {
		x.w = stamped(x, p.workload)
	}
}

func always() bool { return true }

// manage is the scheduler and the workload controller.
func (x *world) manage() {
	if x.w == nil || workload.Is(x.w, kueue.WorkloadFinished) {
		return
	}
	switch w := workload.Edit(x.w); {
	case w.Status.Admission == nil:
		w.Status.Admission = &kueue.Admission{ClusterQueue: "q"}
		workload.SetCondition(w, x.now, metav1.Condition{Type: kueue.WorkloadEvicted, Status: metav1.ConditionFalse})
		workload.SetReserved(w, x.now)
		x.w = stamped(x, w)
	case w.Status.AdmissionChecks[0].State == kueue.CheckStateRetry:
		x.evict()
	case !workload.AdmittedIsCurrent(w):
		workload.SyncAdmitted(w, x.now)
		x.w = stamped(x, w)
	}
}

func (x *world) evict() {
	if x.w != nil && workload.HoldsQuota(x.w) && !workload.Is(x.w, kueue.WorkloadEvicted) {
		w := workload.Edit(x.w)
		workload.Evict(w, x.now, workload.Eviction{Reason: kueue.WorkloadEvictedByPreemption})
		x.w = stamped(x, w)
	}
}

func (x *world) isLost(cluster string) bool {
	s := x.sites[cluster]
	return !s.isReady() && x.now.Sub(s.downSince) >= x.settings.WorkerLostTimeout.Duration
}

// place is the placement controller. It replaces one share at a time, by one on the next cluster.
func (x *world) place() {
	if x.placing == "" || x.w == nil || !workload.HoldsQuota(x.w) {
		return
	}
	if attempt := workload.Evictions(x.w); x.placement == nil || x.placement.Spec.Attempt != attempt {
		shares := map[v1alpha1.PlacementType][]v1alpha1.Share{
			v1alpha1.PlacementSingle:     {{ID: 1, Cluster: x.clusters[0], Replicas: pods}},
			v1alpha1.PlacementDuplicated: {{ID: 1, Cluster: x.clusters[0], Replicas: pods}, {ID: 2, Cluster: x.clusters[1], Replicas: pods}},
			v1alpha1.PlacementDivided:    {{ID: 1, Cluster: x.clusters[0], Replicas: 2}, {ID: 2, Cluster: x.clusters[1], Replicas: pods - 2, FirstReplica: 2}},
		}[x.placing]
		x.placement = stamped(x, &v1alpha1.Placement{Spec: v1alpha1.PlacementSpec{Attempt: attempt, Type: x.placing, Replicas: pods, Shares: shares, LastShareID: 2}})
		return
	}
	p := x.placement.DeepCopy()
	for i, share := range p.Spec.Shares {
		state := placement.StatusOf(p, share).State
		next := x.clusters[(slices.Index(x.clusters, share.Cluster)+1)%len(x.clusters)]
		if x.placing == v1alpha1.PlacementDuplicated {
			next = x.clusters[slices.IndexFunc(x.clusters, func(name string) bool { return name != p.Spec.Shares[0].Cluster && name != p.Spec.Shares[1].Cluster })]
		}
		if state == v1alpha1.ShareRefused || x.isLost(share.Cluster) && state != v1alpha1.ShareSucceeded {
			p.Spec.LastShareID++
			p.Spec.Shares[i].ID, p.Spec.Shares[i].Cluster = p.Spec.LastShareID, next
			x.placement = stamped(x, p)
			return
		}
	}
}

// carry is a courier's step: one write to the member, or else a report.
func (x *world) carry(d *delivery) {
	s, name := x.sites[d.Spec.Copy.Cluster], d.Spec.Copy.Name
	if !s.isReady() {
		return
	}
	status := v1alpha1.DeliveryStatus{ObservedGeneration: d.Generation}
	switch r, action := s.copies[name], d.Spec.Action; {
	case action == v1alpha1.DeliveryWithdraw && r != nil:
		delete(s.copies, name)
		x.revision++
		return
	case action == v1alpha1.DeliveryWithdraw:
		status.Phase = v1alpha1.DeliveryWithdrawn
	case d.Status.Phase == v1alpha1.DeliveryStopped || d.Status.Phase == v1alpha1.DeliveryFinished:
		return
	case action == v1alpha1.DeliveryReserve && r == nil:
		s.copies[name] = &remote{DeliveredCopy: d.Spec.Copy}
		x.revision++
		return
	case action == v1alpha1.DeliveryReserve && r.admittedAt == nil:
		status.Phase = v1alpha1.DeliveryPending
	case action == v1alpha1.DeliveryReserve:
		status.Phase, status.AdmittedAt = v1alpha1.DeliveryAdmitted, r.admittedAt
	case r == nil || r.evicted || r.admittedAt == nil:
		status.Phase = v1alpha1.DeliveryStopped
	case !r.started:
		r.started = true
		x.revision++
		return
	case r.ended:
		status.Phase, status.Reason = v1alpha1.DeliveryFinished, kueue.WorkloadFinishedReasonSucceeded
	default:
		status.Phase = v1alpha1.DeliveryRunning
	}
	if status != d.Status {
		d = client.ShallowCopy(d)
		d.Status = status
		x.put(d.Name, d)
	}
}

func (x *world) admit(s *site) {
	for _, r := range s.copies {
		if r.admittedAt == nil && !s.full {
			r.admittedAt = new(metav1.NewTime(x.now))
			x.revision++
		}
	}
}

func (x *world) pass(length time.Duration) {
	x.now = x.now.Add(length)
	for name, s := range x.sites {
		for _, r := range s.copies {
			r.givenUp = r.givenUp || x.isLost(name)
		}
	}
}

// settle lets all take their steps until none has any, and reports whether that came about.
func (x *world) settle() bool {
	for range 200 {
		before := x.revision
		x.manage()
		x.place()
		x.carryOut(decide(x.facts(x.stored)), always)
		for _, name := range slices.Sorted(maps.Keys(x.deliveries)) {
			x.carry(x.deliveries[name])
		}
		for _, s := range x.sites {
			x.admit(s)
		}
		if x.revision == before {
			return true
		}
	}
	return false
}

// all lists the copies for which something holds, in a fixed order.
func (x *world) all(holds func(*remote) bool) (copies []*remote) {
	for _, cluster := range x.clusters {
		for _, name := range slices.Sorted(maps.Keys(x.sites[cluster].copies)) {
			if r := x.sites[cluster].copies[name]; holds(r) {
				copies = append(copies, r)
			}
		}
	}
	return copies
}
