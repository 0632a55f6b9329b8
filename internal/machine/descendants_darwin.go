package machine

// AdoptOrphans needs Linux.
func AdoptOrphans() {}

// CollectOrphans has none to collect.
func CollectOrphans(int) {}

// DescendantGroups finds none.
func DescendantGroups() []int { return nil }
