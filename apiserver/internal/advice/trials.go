package advice

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/client"
)

// maxObjects bounds a trial's work: the scheduler decides after each, and explains each Workload that waits.
const maxObjects = 100

type trials struct{ Config }

var _ rest.Creater = trials{}

func (trials) New() runtime.Object     { return new(v1alpha1.Trial) }
func (trials) Destroy()                {}
func (trials) NamespaceScoped() bool   { return true }
func (trials) GetSingularName() string { return "trial" }

func (t trials) Create(ctx context.Context, object runtime.Object, validate rest.ValidateObjectFunc, _ *metav1.CreateOptions) (runtime.Object, error) {
	trial, path := object.(*v1alpha1.Trial), field.NewPath("spec", "objects")
	invalid := func(fault *field.Error) error {
		return apierrors.NewInvalid(v1alpha1.GroupVersion().WithKind("Trial").GroupKind(), trial.Name, field.ErrorList{fault})
	}
	switch count := len(trial.Spec.Objects); {
	case count == 0:
		return nil, invalid(field.Required(path, "there is nothing to try"))
	case count > maxObjects:
		return nil, invalid(field.TooMany(path, count, maxObjects))
	}
	if err := validate(ctx, trial.DeepCopyObject()); err != nil {
		return nil, err
	}

	b := batch{Config: t.Config, namespace: request.NamespaceValue(ctx), seen: map[client.Key]bool{}}
	for i, raw := range trial.Spec.Objects {
		if err := b.add(ctx, raw.Raw); err != nil {
			return nil, located(err, path.Index(i))
		}
	}
	status, err := t.Adviser.Try(ctx, b.objects, t.mayList(ctx))
	if err != nil {
		return nil, err
	}
	for i := range status.Submissions {
		b.submissions[i].Outlook = status.Submissions[i].Outlook
	}
	status.Submissions = b.submissions
	return &v1alpha1.Trial{ObjectMeta: metav1.ObjectMeta{Namespace: b.namespace, Name: trial.Name, CreationTimestamp: metav1.Now()}, Status: status}, nil
}

// located keeps the code of an API error, and begins its message with the object at fault.
func located(err error, path *field.Path) error {
	failure, isStatus := errors.AsType[*apierrors.StatusError](err)
	if !isStatus {
		failure = apierrors.NewBadRequest(err.Error())
	}
	status := failure.Status()
	status.Message = fmt.Sprintf("%s: %s", path, status.Message)
	return &apierrors.StatusError{ErrStatus: status}
}
