package runs

import (
	"math"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"sluice.dev/sluice/internal/machine"
)

func TestLossNeedsProof(t *testing.T) {
	const noProcess, rebooted, gone = math.MaxInt32, "Its machine was restarted", "Its runner is gone, and did not report how it ended"
	self, beforeBoot, now := machine.Self(), time.Unix(0, 0), time.Now()
	for name, c := range map[string]struct {
		edit    func(*Run)
		created time.Time
		want    string
	}{
		"alive":                    {func(*Run) {}, now, ""},
		"dead while waiting":       {func(r *Run) { r.Process.PID = noProcess }, now, gone},
		"dead with its command":    {func(r *Run) { r.Process.PID, r.Group = noProcess, noProcess }, now, gone},
		"outlived by its command":  {func(r *Run) { r.Process.PID, r.Group = noProcess, syscall.Getpgrp() }, now, ""},
		"in another container":     {func(r *Run) { r.Process.PID, r.Process.Namespaces = noProcess, "other" }, now, ""},
		"from an earlier boot":     {func(r *Run) { r.Process.Boot = "other" }, beforeBoot, rebooted},
		"on a clone of the system": {func(r *Run) { r.Process.Boot, r.Process.PID = "other", noProcess }, now, ""},
		"on another machine":       {func(r *Run) { r.Process = machine.Process{Machine: "other", Boot: "other", PID: noProcess} }, beforeBoot, ""},
	} {
		run := Run{Process: self}
		c.edit(&run)
		assert.Equal(t, c.want, run.Loss(self, c.created), name)
	}
}
