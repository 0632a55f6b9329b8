package workload

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/workload"
)

// Arrivals gives Workloads their places in line.
type Arrivals struct {
	workload.ArrivalClock
	authorizer authorizer.Authorizer
	now        func() time.Time
}

// NewArrivals asks the authorizer who may choose their own place.
func NewArrivals(authorizer authorizer.Authorizer, now func() time.Time) *Arrivals {
	return &Arrivals{authorizer: authorizer, now: now}
}

func (a *Arrivals) allow(ctx context.Context, w *kueue.Workload) error {
	if _, supplied := w.Annotations[workload.QueuedAtAnnotation]; !supplied {
		return nil
	}
	user, _ := request.UserFrom(ctx)
	decision, _, err := a.authorizer.Authorize(ctx, authorizer.AttributesRecord{User: user, ResourceRequest: true, Verb: "*", APIGroup: "*", Resource: "*"})
	if decision == authorizer.DecisionAllow {
		return nil
	}
	return apierrors.NewForbidden(kueue.Resource("workloads"), w.Name,
		errors.Join(errors.New("only an administrator may supply the annotation "+workload.QueuedAtAnnotation), err))
}

// stamp also puts the annotation back when an update leaves it out, as a replace from a file does.
func (a *Arrivals) stamp(w, old *kueue.Workload) {
	if metav1.HasAnnotation(w.ObjectMeta, workload.QueuedAtAnnotation) {
		return
	}
	if old != nil {
		metav1.SetMetaDataAnnotation(&w.ObjectMeta, workload.QueuedAtAnnotation, old.Annotations[workload.QueuedAtAnnotation])
		return
	}
	metav1.SetMetaDataAnnotation(&w.ObjectMeta, workload.QueuedAtAnnotation, a.Next(a.now()))
}

func validateArrival(w, old *kueue.Workload) field.ErrorList {
	at, path := w.Annotations[workload.QueuedAtAnnotation], field.NewPath("metadata", "annotations").Key(workload.QueuedAtAnnotation)
	if old != nil {
		return apivalidation.ValidateImmutableField(at, old.Annotations[workload.QueuedAtAnnotation], path)
	}
	if _, err := time.Parse(time.RFC3339Nano, at); err != nil {
		return field.ErrorList{field.Invalid(path, at, "must be a time such as 2006-01-02T15:04:05.999999999Z")}
	}
	return nil
}
