package fieldrules

import (
	"maps"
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

// Named returns, in order, the field paths whose condition holds.
func Named(conditions map[string]bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(conditions)), func(path string) bool { return !conditions[path] })
}

// NeedsBlock is the warning, if it applies, for a field that counts only with a block of the configuration.
func NeedsBlock(path, block string, applies bool) []string {
	if !applies {
		return nil
	}
	return []string{path + " has no effect without " + block + " in the server's configuration"}
}
