package machine

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"
)

// Process names one process among all that any machine has ever had.
type Process struct {
	// Machine outlasts a reboot, and Boot does not.
	Machine string `json:"machine"`
	Boot    string `json:"boot"`
	// Namespaces are those in which PID and Started have their meaning.
	Namespaces string `json:"namespaces,omitempty"`
	PID        int    `json:"pid"`
	// Started tells it from a later one with the same PID. It is 0 where that is not known.
	Started uint64 `json:"started,omitempty"`
}

// Self is this process.
func Self() Process {
	// Where there is no ID, the name has to do. The ID itself is meant to stay on the machine.
	name, _ := os.Hostname()
	id, _ := os.ReadFile("/etc/machine-id")
	digest := sha256.Sum256(fmt.Appendf(nil, "sluice\x00%s\x00%s", name, id))
	self := Process{Machine: fmt.Sprintf("%x", digest[:10]), Boot: bootID(), Namespaces: namespaces(), PID: os.Getpid()}
	self.Started, _ = inspect(self.PID)
	return self
}

// Sees reports whether p, which must be Self, can ask the kernel about the other.
func (p Process) Sees(other Process) bool {
	return p.Boot != "" && p.Boot == other.Boot && p.Namespaces == other.Namespaces
}

// RebootedSince reports whether p, which must be Self, is on a later boot of the machine on which the other was
// alive at that time. The time keeps two clones of one disk image apart.
func (p Process) RebootedSince(other Process, alive time.Time) bool {
	return p.Boot != "" && p.Boot != other.Boot && p.Machine == other.Machine && time.Since(alive) > uptime()
}

// IsGone is false when in doubt. It is for a process that Self sees.
func (p Process) IsGone() bool {
	if errors.Is(syscall.Kill(p.PID, 0), syscall.ESRCH) {
		return true
	}
	started, isZombie := inspect(p.PID)
	return isZombie || started != 0 && p.Started != 0 && started != p.Started
}

// GroupIsGone reports whether no process of a group runs any more. It is false when in doubt.
func GroupIsGone(group int) bool {
	return errors.Is(syscall.Kill(-group, 0), syscall.ESRCH) || hasOnlyZombies(group)
}
