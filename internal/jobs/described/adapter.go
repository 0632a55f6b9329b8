// Package described is the one adapter for all kinds that have a switch to suspend them and pod templates. It works on
// unstructured objects, from a description of their kind: one of kinds.yaml, or of the Configuration.
package described

import (
	"errors"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/tools/cache"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/host"
	"sluice.dev/sluice/internal/inform"
	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/jobs/description"
)

type (
	path   = description.Path
	object = map[string]any
)

func contentOf(o metav1.Object) object { return o.(*unstructured.Unstructured).Object }

type adapter struct {
	jobs.Alone
	kind v1alpha1.JobKind
	// compiled is first called for an object, so a kind that is not installed costs nothing.
	compiled func() *description.Description
	layout   layout
	// lookup is nil outside the reconciler.
	lookup jobs.Lookup
}

var _ jobs.Referrer = adapter{}

// New takes a description that has been checked. It may replace one of Sluice's own, but the operator is still the same.
func New(kind v1alpha1.JobKind) jobs.Adapter {
	return newAdapter(kind, layout{pods: templates{}, guard: layoutOf(kind.Kind).guard}).queuer()
}

func newAdapter(kind v1alpha1.JobKind, l layout) adapter {
	return adapter{kind: kind, layout: l, compiled: sync.OnceValue(func() *description.Description {
		d, errs := description.Compile(kind, field.NewPath(kind.Kind))
		utilruntime.Must(errs.ToAggregate())
		return d
	})}
}

func (a adapter) queuer() jobs.Queuer {
	if a.kind.ManagedBy != "" {
		return portable{a}
	}
	return a
}

func (a adapter) Kind() jobs.Kind {
	gvk := schema.FromAPIVersionAndKind(a.kind.APIVersion, a.kind.Kind)
	kind := jobs.Kind{GroupVersionKind: gvk, Framework: gvk.Group + "/" + strings.ToLower(gvk.Kind), Resource: a.kind.Resource, Custom: true, PodsMakePods: a.layout.podsMakePods}
	if a.kind.Exempt != "" {
		kind.Exempt = func(o metav1.Object) bool {
			_, isWhole := o.(*unstructured.Unstructured)
			return isWhole && a.compiled().Exempt.Of(description.ScopeOf(contentOf(o)))
		}
	}
	return kind
}

func (adapter) New() jobs.Object { return new(unstructured.Unstructured) }

func (a adapter) Prepare(o, old jobs.Object) {
	if old == nil {
		// This fails only if a parent of the switch is no object. Validate says so.
		_ = path(a.kind.Suspend).Set(contentOf(o), true)
	} else if record := jobs.RecordOn(old); record != nil {
		keepPlacement(a.jobOf(o), a.jobOf(old), record.Originals)
	}
}

func (a adapter) Validate(o, old jobs.Object) (errs field.ErrorList) {
	if old == nil && !a.Held(o) {
		return field.ErrorList{field.Invalid(field.NewPath(a.kind.Suspend), field.OmitValueType{}, "cannot be set to true")}
	}
	for _, refusal := range a.compiled().Refusals {
		if refusal.If.Of(description.ScopeOf(contentOf(o))) && (old == nil || !refusal.If.Of(description.ScopeOf(contentOf(old)))) {
			errs = append(errs, field.Forbidden(field.NewPath(refusal.Field), refusal.Message))
		}
	}
	if old != nil && a.kind.ManagedBy != "" && (portable{a}).ManagedBy(o) != (portable{a}).ManagedBy(old) {
		errs = append(errs, field.Forbidden(field.NewPath(a.kind.ManagedBy), "cannot change on a queued "+a.kind.Kind))
	}
	if old != nil && jobs.RecordOn(old) != nil {
		errs = append(errs, validateAdmitted(a.jobOf(o), a.jobOf(old))...)
	}
	if old != nil {
		return errs
	}
	if _, err := a.jobOf(o).PodSets(); err != nil && !errors.Is(err, errNoLookup) {
		errs = append(errs, field.Invalid(field.NewPath("spec"), field.OmitValueType{}, "cannot be queued: "+err.Error()))
	}
	return errs
}

func (a adapter) Held(o jobs.Object) bool { return path(a.kind.Suspend).IsTrue(contentOf(o)) }

func (a adapter) ListWatch(h *host.Host, namespace string) *cache.ListWatch {
	return inform.ListWatch(h.Dynamic.Resource(a.Kind().GroupVersion().WithResource(a.kind.Resource)).Namespace(namespace))
}

func (a adapter) Job(objects []jobs.Object, w *kueue.Workload) jobs.Job {
	return job{adapter: a, Unstructured: objects[0].(*unstructured.Unstructured), workload: w}
}

func (a adapter) jobOf(o jobs.Object) job { return a.Job([]jobs.Object{o}, nil).(job) }

func (a adapter) Referred() []schema.GroupVersionResource { return a.layout.referred }

func (a adapter) With(lookup jobs.Lookup) jobs.Queuer {
	a.lookup = lookup
	return a.queuer()
}
