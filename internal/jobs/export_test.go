package jobs

import (
	"fmt"
	"slices"
	"time"

	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/config"
)

// World carries out plans in memory. It is for the tests of package jobs_test, which can import adapters.
type World struct {
	Adapter   Queuer
	Settings  *config.Settings
	Now       time.Time
	Job       Object
	Workloads []*kueue.Workload
	Ancestor  metav1.Object
	PodsLeft  bool
}

func (*World) flavor(name string) *kueue.ResourceFlavor {
	return &kueue.ResourceFlavor{Spec: kueue.ResourceFlavorSpec{NodeLabels: map[string]string{"flavor": name}}}
}

func (*World) workloadPriorityClass(string) *kueue.WorkloadPriorityClass { return nil }

func (*World) priorityClasses() []*schedulingv1.PriorityClass { return nil }

// Lead, Doubt and Recover take steps until there are none, and name them.
func (w *World) Lead() []string    { return w.settle(leading) }
func (w *World) Doubt() []string   { return w.settle(doubting) }
func (w *World) Recover() []string { return w.settle(recovering) }

func (w *World) settle(m mode) (steps []string) {
	for len(steps) < 20 {
		f := facts{adapter: w.Adapter, workloads: w.Workloads, ancestor: w.Ancestor, selected: true, podsLeft: w.PodsLeft, mode: m, catalog: w, settings: w.Settings, now: w.Now}
		if w.Job != nil {
			f.objects = []Object{w.Job}
		}
		p := decide(f)
		if p.verb == leave {
			break
		}
		if w.carryOut(p); p.adopts {
			m = recovering
		}
		steps = append(steps, fmt.Sprint([]string{"", "create", "write", "status", "delete", "edit"}[p.verb], []string{"", " live", " live+pods"}[p.proof]))
	}
	return steps
}

func (w *World) carryOut(p plan) {
	for _, edit := range p.edits {
		w.Job = edit.New
	}
	if p.workload == nil {
		return
	}
	written := p.workload.DeepCopy()
	if p.verb == deleteWorkload {
		written.DeletionTimestamp = &written.CreationTimestamp
	}
	w.Workloads = slices.DeleteFunc(slices.Clone(w.Workloads), func(old *kueue.Workload) bool { return old.Name == written.Name })
	if written.DeletionTimestamp == nil || len(written.Finalizers) > 0 {
		w.Workloads = append(w.Workloads, written)
	}
}
