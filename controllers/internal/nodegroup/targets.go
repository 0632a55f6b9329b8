package nodegroup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/controllers/internal/nodegroup/plan"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/host"
)

const (
	// targetInterval is between two readings of a target that nothing has cast doubt on. A scale subresource cannot
	// be watched, and to watch an object of any kind would take a permission for all kinds.
	targetInterval = 10 * time.Second
	readTimeout    = 5 * time.Second
	// outageTolerance is for how long a reading stands while the host gives no answer.
	outageTolerance = time.Minute
	// mostFailures of a resize count as a refusal, as when the webhook of the target is down.
	mostFailures = 10
)

// targets reads and resizes what the groups scale.
type targets struct {
	host     *host.Host
	machines *machines
	// known is by the UID of the group.
	known     map[types.UID]*target
	isDoubted atomic.Bool
}

type target struct {
	ref v1alpha1.ScaleTargetRef
	// client is nil until the kind has been found.
	client      dynamic.ResourceInterface
	scale       autoscalingv1.Scale
	annotations map[string]string
	// fault is nil if those two are good. due is when to read them again.
	fault       error
	readAt, due time.Time
	refusal     string
	// failures counts the resizes that have failed in a row.
	failures int
}

// newTargets starts its watches with launch.
func newTargets(h *host.Host, launch func(func()), changed func()) *targets {
	t := &targets{host: h}
	t.machines = newMachines(h.Dynamic, launch, func() {
		t.doubt()
		changed()
	})
	return t
}

// doubt has the next plan read all targets again. Any goroutine may call it.
func (t *targets) doubt() { t.isDoubted.Store(true) }

// read returns the groups with their targets.
func (t *targets) read(ctx context.Context, groups []*v1alpha1.NodeGroup) (read []plan.Group) {
	isDoubted, known := t.isDoubted.Swap(false), map[types.UID]*target{}
	var reading sync.WaitGroup
	for _, g := range groups {
		one := t.known[g.UID]
		if one == nil {
			one = &target{ref: g.Spec.ScaleTargetRef}
		}
		if known[g.UID] = one; !time.Now().Before(one.due) || isDoubted && one.fault == nil {
			reading.Go(func() { t.refresh(ctx, one) })
		}
	}
	reading.Wait()
	t.known = known
	for _, g := range groups {
		one := known[g.UID]
		if one.fault != nil {
			read = append(read, plan.Group{NodeGroup: g, Target: plan.Target{Fault: fmt.Sprintf("the target %s cannot be read: %v", one, one.fault)}})
			continue
		}
		seen := plan.Target{Replicas: one.scale.Spec.Replicas, Made: one.scale.Status.Replicas, Annotations: one.annotations, Refusal: one.refusal}
		seen.Machines, seen.GrowOnly = t.machines.of(ctx, one)
		read = append(read, plan.Group{NodeGroup: g, Target: seen})
	}
	return read
}

func (t *target) String() string {
	return t.ref.Kind + " " + strings.TrimPrefix(t.ref.Namespace+"/"+t.ref.Name, "/")
}

func (t *targets) refresh(ctx context.Context, one *target) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	began := time.Now()
	err := t.fetch(ctx, one)
	switch one.due = began.Add(targetInterval); {
	case err == nil:
		one.fault, one.readAt = nil, began
	case apierrors.IsNotFound(err), client.IsRefusal(err), time.Since(one.readAt) > outageTolerance:
		one.fault, one.client = err, nil
	}
}

func (t *targets) fetch(ctx context.Context, one *target) (err error) {
	if one.client == nil {
		if one.client, err = t.find(ctx, one.ref); err != nil {
			return err
		}
	}
	if isClusterAPI(one.ref) {
		object, err := one.client.Get(ctx, one.ref.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		one.annotations = object.GetAnnotations()
	}
	return one.keep(one.client.Get(ctx, one.ref.Name, metav1.GetOptions{}, "scale"))
}

func (t *target) keep(object *unstructured.Unstructured, err error) error {
	if err != nil {
		return err
	}
	t.scale = autoscalingv1.Scale{}
	return runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &t.scale)
}

func (t *targets) find(ctx context.Context, ref v1alpha1.ScaleTargetRef) (dynamic.ResourceInterface, error) {
	served, err := t.host.Client.Discovery().ServerResourcesForGroupVersionWithContext(ctx, ref.APIVersion)
	if apierrors.IsNotFound(err) {
		return nil, errors.New("the host does not serve " + ref.APIVersion)
	} else if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Kind == ref.Kind && !strings.Contains(r.Name, "/") })
	if i < 0 {
		return nil, errors.New(ref.APIVersion + " has no such kind")
	}
	switch resource := served.APIResources[i]; {
	case !slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == resource.Name+"/scale" }):
		return nil, errors.New("its kind has no scale subresource")
	case resource.Namespaced && ref.Namespace == "":
		return nil, errors.New("spec.scaleTargetRef needs a namespace for this kind")
	case !resource.Namespaced && ref.Namespace != "":
		return nil, errors.New("spec.scaleTargetRef has a namespace, and this kind has none")
	default:
		return t.host.Dynamic.Resource(versionOf(ref).WithResource(resource.Name)).Namespace(ref.Namespace), nil
	}
}

func versionOf(ref v1alpha1.ScaleTargetRef) schema.GroupVersion {
	return schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupVersion()
}

// resize succeeds only if the target is still as the plan saw it.
func (t *target) resize(ctx context.Context, replicas int32) error {
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"spec":{"replicas":%d}}`, t.scale.ResourceVersion, replicas)
	err := t.keep(t.client.Patch(ctx, t.ref.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: host.Name}, "scale"))
	if err != nil {
		t.due = time.Time{}
	}
	if t.failures++; err == nil || isRace(err) {
		t.failures = 0
	} else if client.IsRefusal(err) || t.failures >= mostFailures {
		t.refusal, t.failures = err.Error(), 0
	}
	return err
}
