package fieldrules

import (
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// KeepFinalizer holds a finalizer in place until the object's deletion has begun. Set in the same write
// as the object, it leaves no moment in which a deletion could slip past it.
func KeepFinalizer(object, old metav1.Object, finalizer string) {
	deleting := !reflect.ValueOf(old).IsNil() && old.GetDeletionTimestamp() != nil
	if !deleting && !slices.Contains(object.GetFinalizers(), finalizer) {
		object.SetFinalizers(append(object.GetFinalizers(), finalizer))
	}
}
