// Package member confines members to their own part of a Workload. Roles can allow a write to a Workload or
// its status, but cannot tell reporting the end of one's work from admitting it.
package member

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/users"
)

// Fields is the admission plugin. It sees the result of a write, so it holds for every kind of patch and every version.
type Fields struct {
	Authorizer authorizer.Authorizer
	// Classes gets WorkloadPriorityClasses.
	Classes rest.Getter
	// OwnersReport says that a Workload with an owner stands for a job, which a controller follows.
	OwnersReport bool
}

var _ admission.ValidationInterface = Fields{}

// Handles implements admission.Interface.
func (Fields) Handles(operation admission.Operation) bool {
	return operation == admission.Create || operation == admission.Update
}

// Validate implements admission.ValidationInterface.
func (f Fields) Validate(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	w, isWorkload := a.GetObject().(*kueue.Workload)
	if !isWorkload || slices.Contains(a.GetUserInfo().GetGroups(), user.SystemPrivilegedGroup) {
		return nil
	}
	old, _ := a.GetOldObject().(*kueue.Workload)
	if old == nil {
		old = new(kueue.Workload)
	}
	faults := slices.Concat(checkSpec(w, old), checkStatus(w, old))
	if f.OwnersReport {
		faults = append(faults, checkOwned(w, old)...)
	}
	if len(faults) == 0 && !claimsPriority(w, old) {
		return nil
	}
	if confined, err := f.isConfined(ctx, a); err != nil {
		return apierrors.NewInternalError(err)
	} else if !confined {
		return nil
	}
	if len(faults) > 0 {
		return admission.NewForbidden(a, faults[0])
	}
	return f.checkClass(ctx, a, w)
}

// isConfined spares those who write Workloads by roles of their own, as the controllers of admission checks do.
func (f Fields) isConfined(ctx context.Context, a admission.Attributes) (bool, error) {
	may := func(verb, subresource string) (bool, error) {
		return f.may(ctx, a, authorizer.AttributesRecord{Verb: verb, Resource: "workloads", Subresource: subresource, Name: a.GetName()})
	}
	if admits, err := may(users.VerbAdmit, ""); admits || err != nil {
		return false, err
	}
	if isMember, err := may(users.VerbActAsMember, ""); isMember || err != nil {
		return true, err
	}
	// Somebody who has just lost their membership got here on a cached verdict. This question has none yet.
	info, _ := request.RequestInfoFrom(ctx)
	writes, err := may(info.Verb, a.GetSubresource())
	return !writes, err
}

func (f Fields) may(ctx context.Context, a admission.Attributes, question authorizer.AttributesRecord) (bool, error) {
	question.User, question.Namespace = a.GetUserInfo(), a.GetNamespace()
	question.ResourceRequest, question.APIGroup, question.APIVersion = true, kueue.GroupVersion.Group, "*"
	decision, _, err := f.Authorizer.Authorize(ctx, question)
	if decision == authorizer.DecisionAllow {
		return true, nil
	}
	return false, err
}

// checkClass lets a claim to priority pass if it is the value of a class that the member may use.
func (f Fields) checkClass(ctx context.Context, a admission.Attributes, w *kueue.Workload) error {
	ref, path := w.Spec.PriorityClassRef, field.NewPath("spec", "priority")
	if ref == nil || ref.Kind != kueue.WorkloadPriorityClassKind {
		return admission.NewForbidden(a, field.Forbidden(path, "a member gets it only from a WorkloadPriorityClass, named in spec.priorityClassRef"))
	}
	if uses, err := f.may(ctx, a, authorizer.AttributesRecord{Verb: users.VerbUse, Resource: "workloadpriorityclasses", Name: ref.Name}); !uses {
		return admission.NewForbidden(a, errors.Join(fmt.Errorf("%s may not use the WorkloadPriorityClass %q", a.GetUserInfo().GetName(), ref.Name), err))
	}
	// The request's own info would put its resource into a not-found error.
	ctx = request.WithRequestInfo(request.WithNamespace(ctx, ""), &request.RequestInfo{APIGroup: kueue.GroupVersion.Group, Resource: "workloadpriorityclasses"})
	class, err := f.Classes.Get(ctx, ref.Name, &metav1.GetOptions{})
	if err != nil {
		return admission.NewForbidden(a, err)
	}
	if value := class.(*kueue.WorkloadPriorityClass).Value; ptr.Deref(w.Spec.Priority, 0) != value {
		return admission.NewForbidden(a, field.Forbidden(path, fmt.Sprintf("must be %d, the value of the class %q", value, ref.Name)))
	}
	return nil
}
