package fieldrules

import (
	"maps"
	"slices"
)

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
