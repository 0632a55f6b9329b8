package machine

import (
	"os"
	"slices"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// AdoptOrphans makes this process the parent of each descendant whose own parent ends, so that it stays a descendant.
// Where a sandbox refuses that, orphans are lost from sight.
func AdoptOrphans() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// CollectOrphans does for adopted processes that have ended what init would. Others wait for the child that is named,
// and for those in this process's group.
func CollectOrphans(child int) {
	self, group := os.Getpid(), unix.Getpgrp()
	for _, p := range allProcesses() {
		if p.PPID == self && p.PID != child && p.PGRP != group && isZombie(p) {
			_, _ = unix.Wait4(p.PID, nil, unix.WNOHANG, nil) // It fails only if that has been done.
		}
	}
}

// DescendantGroups returns the process groups, other than this one's, in which descendants run. It leaves out daemons,
// which have a session of their own.
func DescendantGroups() (groups []int) {
	session, _ := unix.Getsid(0) // A process may always ask for its own.
	own, children := unix.Getpgrp(), map[int][]procfs.ProcStat{}
	for _, p := range allProcesses() {
		if p.Session == session {
			children[p.PPID] = append(children[p.PPID], p)
		}
	}
	for parents := []int{os.Getpid()}; len(parents) > 0; parents = parents[1:] {
		for _, p := range children[parents[0]] {
			parents = append(parents, p.PID)
			if p.PGRP != own && !isZombie(p) && !slices.Contains(groups, p.PGRP) {
				groups = append(groups, p.PGRP)
			}
		}
		// The table was not read in an instant, so a reused PID could make a cycle.
		delete(children, parents[0])
	}
	return groups
}
