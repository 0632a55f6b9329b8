package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"gomodules.xyz/jsonpatch/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"sluice.dev/sluice/internal/host"
)

// difference is a patch and not an object, so that the host keeps the fields that Sluice does not know.
func difference(old, edited Object) ([]jsonpatch.Operation, error) {
	before, beforeErr := json.Marshal(old)
	after, afterErr := json.Marshal(edited)
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return nil, err
	}
	return jsonpatch.CreatePatch(before, after)
}

// preconditions let a patch through only if what it was decided on still stands. Where they can, they overlook
// the status: a job's own controller writes that just when Sluice starts it, and every conflict costs a write.
func preconditions(edit Edit) []jsonpatch.Operation {
	old := edit.Old
	if edit.Status || old.GetGeneration() == 0 || len(old.GetLabels()) == 0 || len(old.GetAnnotations()) == 0 || !slices.Equal(old.GetFinalizers(), edit.New.GetFinalizers()) {
		return []jsonpatch.Operation{jsonpatch.NewOperation("replace", "/metadata/resourceVersion", old.GetResourceVersion())}
	}
	return []jsonpatch.Operation{
		jsonpatch.NewOperation("test", "/metadata/uid", old.GetUID()),
		jsonpatch.NewOperation("test", "/metadata/generation", old.GetGeneration()),
		jsonpatch.NewOperation("test", "/metadata/labels", old.GetLabels()),
		jsonpatch.NewOperation("test", "/metadata/annotations", old.GetAnnotations()),
	}
}

// write makes an edit on the host. An object that has changed gives a conflict, and one that is gone no error.
func (s *Scope) write(ctx context.Context, kind Kind, edit Edit) error {
	objects, name := s.metadata.Resource(kind.resource()).Namespace(edit.Old.GetNamespace()), edit.Old.GetName()
	if edit.New == nil {
		return ignoreNotFound(objects.Delete(ctx, name, metav1.DeleteOptions{
			Preconditions: metav1.NewUIDPreconditions(string(edit.Old.GetUID())), PropagationPolicy: new(metav1.DeletePropagationBackground),
		}))
	}
	operations, err := difference(edit.Old, edit.New)
	if err != nil {
		return err
	}
	patch, err := json.Marshal(append(preconditions(edit), operations...))
	if err != nil {
		return err
	}
	var subresources []string
	if edit.Status {
		subresources = []string{"status"}
	}
	_, err = objects.Patch(ctx, name, types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: host.Name}, subresources...)
	// A patch that does not apply is invalid too, but names no field.
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsInvalid(err) && (status.ErrStatus.Details == nil || len(status.ErrStatus.Details.Causes) == 0) {
		return apierrors.NewConflict(kind.resource().GroupResource(), name, err)
	}
	return ignoreNotFound(err)
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
