package courier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/limits"
)

// errRefused has a copy tried again later: no watch tells when a namespace appears, or a name becomes free.
var errRefused = errors.New("the member refuses the copy")

// task is a copy to look at.
type task struct {
	key types.NamespacedName
	// live leaves the cache out.
	live bool
}

// attend takes the next step for one copy.
func (s *session) attend(ctx context.Context, t task) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	sc, held, err := s.look(ctx, t)
	if err != nil {
		return err
	}
	next := decide(sc)
	job, refusal, err := s.jobOf(ctx, sc.order)
	if err != nil {
		return err
	} else if refusal != "" {
		next = reporting(v1alpha1.DeliveryRefused, refusal)
	}
	if next.needsProof() && !t.live {
		return s.attend(ctx, task{key: t.key, live: true})
	}
	err = s.write(ctx, sc, held, job, next)
	switch creates := next.verb == createCopy || next.verb == createJob; {
	case apierrors.IsAlreadyExists(err) && !t.live:
		return s.attend(ctx, task{key: t.key, live: true})
	case creates && (client.IsRefusal(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err)):
		next = reporting(v1alpha1.DeliveryRefused, s.redact(err))
	case client.IsRefusal(err) && next.verb == writeCopy && next.report.Phase != "" && sc.copy.DeletionTimestamp == nil:
		klog.FromContext(ctx).Info("The member keeps a copy as it is", "copy", t.key, "reason", s.redact(err))
	case err != nil:
		return err
	}
	if err := s.report(ctx, sc.order, held, next.report); err != nil {
		return err
	}
	if next.report.Phase == v1alpha1.DeliveryRefused {
		return errRefused
	}
	return nil
}

func (s *session) look(ctx context.Context, t task) (sc scene, held holding, err error) {
	sc = scene{cluster: s.Cluster, origin: s.Origin, key: t.key, collecting: s.isDoomed(t.key), now: time.Now()}
	sc.order = s.orderFor(t.key)
	if held = s.member.cached(t.key); t.live {
		if held, err = s.member.live(ctx, t.key); err != nil {
			return sc, held, err
		}
	}
	if sc.order != nil && sc.order.Spec.Workload != nil {
		sc.manifest = new(kueue.Workload)
		if err := limits.Unmarshal(sc.order.Spec.Workload.Raw, sc.manifest); err != nil {
			return sc, held, fmt.Errorf("reading the Workload of the Delivery %s: %w", sc.order.Name, err)
		}
		sc.manifest.Name = t.key.Name
	}
	sc.copy = held.copy
	sc.job, err = held.owner()
	return sc, held, err
}

// jobOf returns the job that an order has, if any, or says why this member cannot run it.
func (s *session) jobOf(ctx context.Context, order *v1alpha1.Delivery) (job holding, refusal string, _ error) {
	if order == nil || order.Spec.Job == nil || order.Spec.Action == v1alpha1.DeliveryWithdraw || order.Status.Phase == v1alpha1.DeliveryFinished {
		return job, "", nil
	}
	job.job = new(unstructured.Unstructured)
	if err := job.job.UnmarshalJSON(order.Spec.Job.Raw); err != nil {
		return job, "", fmt.Errorf("reading the job of the Delivery %s: %w", order.Name, err)
	}
	wanted := job.job.GroupVersionKind()
	if i := slices.IndexFunc(s.member.kinds, func(k kind) bool { return k.adapter.Kind().GroupVersionKind == wanted }); i >= 0 {
		job.kind = s.member.kinds[i]
		return job, "", nil
	}
	i := slices.IndexFunc(s.portable, func(adapter jobs.Portable) bool { return adapter.Kind().GroupVersionKind == wanted })
	if i < 0 {
		return job, fmt.Sprintf("The agent knows no kind %s of %s; give it the manager's jobKinds with --config", wanted.Kind, wanted.GroupVersion()), nil
	}
	if served, err := s.member.serves(ctx, s.portable[i]); served || err != nil {
		return job, "", cmp.Or(err, errKindsChanged)
	}
	return job, fmt.Sprintf("The member does not serve the kind %s of %s, or does not let it be listed", wanted.Kind, wanted.GroupVersion()), nil
}

func (s *session) write(ctx context.Context, sc scene, held, ordered holding, next step) (err error) {
	copies := s.member.kueue.Workloads(sc.key.Namespace)
	switch next.verb {
	case leave:
	case createCopy:
		_, err = copies.Create(ctx, next.copy, metav1.CreateOptions{})
	case writeCopy:
		_, err = copies.Update(ctx, next.copy, metav1.UpdateOptions{})
	case writeCopyStatus:
		_, err = copies.UpdateStatus(ctx, next.copy, metav1.UpdateOptions{})
	case deleteCopy:
		err = copies.Delete(ctx, next.copy.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &next.copy.ResourceVersion}})
	case createJob:
		sc.sign(ordered.job)
		_, err = ordered.kind.client.Namespace(sc.key.Namespace).Create(ctx, ordered.job, metav1.CreateOptions{})
	case deleteJob:
		err = held.kind.client.Namespace(sc.key.Namespace).Delete(ctx, held.job.GetName(), metav1.DeleteOptions{
			Preconditions: metav1.NewUIDPreconditions(string(held.job.GetUID())), PropagationPolicy: new(metav1.DeletePropagationForeground),
		})
	case announce:
		if err = s.Orders.Create(ctx, sc.found()); err == nil {
			klog.FromContext(ctx).Info("Found a copy that runs without the manager's knowledge; it is left running", "copy", sc.key)
		}
	}
	return err
}

func (s *session) report(ctx context.Context, order *v1alpha1.Delivery, held holding, status v1alpha1.DeliveryStatus) (err error) {
	if order == nil || status.Phase == "" {
		return nil
	}
	// A job that is in the way is not the order's.
	if !slices.Contains([]v1alpha1.DeliveryPhase{v1alpha1.DeliveryPending, v1alpha1.DeliveryRefused, v1alpha1.DeliveryWithdrawn}, status.Phase) {
		if status.Job, err = held.jobStatus(); err != nil {
			return err
		}
	}
	if status.ObservedGeneration = order.Generation; equality.Semantic.DeepEqual(status, order.Status) {
		return nil
	}
	order = client.ShallowCopy(order)
	order.Status = status
	return s.Orders.UpdateStatus(ctx, order)
}
