package probe

import (
	"errors"
	"time"

	"github.com/prometheus/procfs"
)

// Idle is what a process has used in a period, and its memory at the end.
type Idle struct {
	ResidentMiB, Cores float64
	Written            uint64
}

// WatchIdle looks at a process for a period.
func WatchIdle(pid int, period time.Duration) (Idle, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return Idle{}, err
	}
	var used [2]consumption
	var disk [2]procfs.ProcIO
	for i := range used {
		time.Sleep(time.Duration(i) * period)
		var diskErr error
		used[i], err = measure([]int{pid})
		if disk[i], diskErr = process.IO(); err != nil || diskErr != nil {
			return Idle{}, errors.Join(err, diskErr)
		}
	}
	return Idle{ResidentMiB: used[1].residentMiB, Cores: float64(used[1].cpu-used[0].cpu) / float64(period), Written: disk[1].WriteBytes - disk[0].WriteBytes}, nil
}
