// Package healthpath names the paths of the health checks, which the filters let past.
package healthpath

import (
	"slices"
	"strings"
)

// Roots is what anybody may read, without credentials.
func Roots() []string { return []string{"/healthz", "/livez", "/readyz"} }

// IsRoot reports whether a path is one of the Roots.
func IsRoot(path string) bool { return slices.Contains(Roots(), path) }

// Contains is also true of a single check, such as /readyz/storage.
func Contains(path string) bool {
	return slices.ContainsFunc(Roots(), func(root string) bool {
		rest, found := strings.CutPrefix(path, root)
		return found && (rest == "" || rest[0] == '/')
	})
}
