package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/multikueue"
	"sluice.dev/sluice/internal/workload"
)

// review is one write that the host asks about.
type review struct {
	adapter     Adapter
	namespace   string
	subresource string
	user        authenticationv1.UserInfo
	// old is nil for a creation.
	object, old Object
}

// Review implements host.Webhooks.
func (h *Webhooks) Review(ctx context.Context, name string, request *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
	response, err := h.answer(ctx, withoutVariant(name), request)
	if err == nil {
		return response
	}
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		status = apierrors.NewInternalError(err)
	}
	return &admissionv1.AdmissionResponse{Result: &status.ErrStatus}
}

func (h *Webhooks) answer(ctx context.Context, name string, request *admissionv1.AdmissionRequest) (*admissionv1.AdmissionResponse, error) {
	for _, adapter := range h.adapters {
		suffix, found := strings.CutPrefix(name, adapter.Kind().webhookPrefix())
		if !found || suffix != holdSuffix && suffix != guardSuffix {
			continue
		}
		r := review{adapter: adapter, namespace: request.Namespace, subresource: request.SubResource, user: request.UserInfo, object: adapter.New()}
		err := limits.Unmarshal(request.Object.Raw, r.object)
		if request.Operation == admissionv1.Update {
			r.old = adapter.New()
			err = errors.Join(err, limits.Unmarshal(request.OldObject.Raw, r.old))
		}
		if err != nil {
			return nil, apierrors.NewBadRequest(fmt.Sprintf("decoding the %s: %v", adapter.Kind().Kind, err))
		}
		if suffix == guardSuffix {
			return &admissionv1.AdmissionResponse{Allowed: true}, h.guard(ctx, r)
		}
		return h.mutate(ctx, r)
	}
	return nil, apierrors.NewBadRequest(fmt.Sprintf("Sluice has no webhook %q", name))
}

func (h *Webhooks) mutate(ctx context.Context, r review) (*admissionv1.AdmissionResponse, error) {
	given := r.object.DeepCopyObject().(Object)
	warnings, err := h.hold(ctx, r)
	if err != nil {
		return nil, err
	}
	response := &admissionv1.AdmissionResponse{Allowed: true, Warnings: warnings}
	operations, err := difference(given, r.object)
	if len(operations) > 0 {
		response.PatchType = new(admissionv1.PatchTypeJSONPatch)
		response.Patch, err = json.Marshal(operations)
	}
	return response, err
}

// hold edits the object. It also validates a new one, so that a creation costs the host a single call.
func (h *Webhooks) hold(ctx context.Context, r review) (warnings []string, _ error) {
	kind := r.adapter.Kind()
	arrives := r.old == nil || !asksForQueue(kind, r.old, h.settings)
	if arrives {
		// Nothing has guarded these so far: they are forged, or copied.
		annotate(r.object, RecordAnnotation, "")
		annotate(r.object, workload.QueuedAtAnnotation, "")
	}
	// On a new object the marker comes from a template, and does not say that the object is queued itself.
	subject := r.object
	if r.old == nil {
		subject = kind.unmarked(r.object)
	} else if !arrives && stampOf(r.old) == "" && !kind.marks(r.object) {
		subject = r.old
	}
	above, err := h.provenAncestry(ctx, r, subject, arrives)
	if err != nil {
		return nil, err
	}
	if above.managed != nil {
		// Some operators copy all of an owner's annotations to its children, again and again.
		annotate(r.object, RecordAnnotation, "")
		annotate(r.object, workload.QueuedAtAnnotation, "")
		if r.old == nil {
			r.object.SetLabels(subject.GetLabels())
		}
		return nil, nil
	}
	if r.old == nil {
		if err := h.enrol(ctx, r); err != nil {
			return nil, err
		}
	}
	if r.old == nil && !above.owned && r.object.GetLabels()[QueueLabel] == "" && h.hasDefaultQueue(r.namespace) && !kind.exempts(r.object) {
		r.object.SetLabels(labels.Merge(r.object.GetLabels(), labels.Set{QueueLabel: defaultQueue}))
	}
	if !asksForQueue(kind, r.object, h.settings) {
		if holder, holds := r.adapter.(Holder); holds && r.old == nil && hasParentAnnotation(r.object) {
			holder.Hold(r.object)
		}
		return nil, nil
	}
	if _, queues := r.adapter.(Queuer); queues && arrives {
		annotate(r.object, workload.QueuedAtAnnotation, h.arrivals.Next(time.Now()))
	}
	r.adapter.Prepare(r.object, r.old)
	if r.old != nil {
		return nil, nil
	}
	if portable, ok := r.adapter.(Portable); ok && portable.ManagedBy(r.object) == "" && multikueue.Sends(h.cache, r.namespace, r.object.GetLabels()[QueueLabel]) {
		portable.Delegate(r.object)
	}
	return r.ignored(), r.refusal(r.validate())
}

func (h *Webhooks) guard(ctx context.Context, r review) error {
	wasManaged := asksForQueue(r.adapter.Kind(), r.old, h.settings)
	if !wasManaged && r.subresource != "" {
		// It has not passed hold, and would keep a place in line of its own choice.
		return r.refusal(field.ErrorList{field.Forbidden(field.NewPath("metadata", "labels"), "cannot queue a "+r.adapter.Kind().Kind+" through its "+r.subresource)})
	}
	if errs := r.guardMarks(wasManaged); len(errs) > 0 {
		return r.refusal(errs)
	}
	subject := r.object
	// A child that is given the marker would be taken for one that Sluice has queued.
	if wasManaged && !r.adapter.Kind().marks(r.object) {
		subject = r.old
	}
	if above, err := h.provenAncestry(ctx, r, subject, false); err != nil || above.managed != nil {
		return err
	}
	return r.refusal(append(r.validate(), r.guardTurn(wasManaged)...))
}

func (r review) refusal(errs field.ErrorList) error {
	if len(errs) == 0 {
		return nil
	}
	return apierrors.NewForbidden(r.adapter.Kind().resource().GroupResource(), r.object.GetName(), errs.ToAggregate())
}
