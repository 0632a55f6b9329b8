package run

import (
	"fmt"
	"os"
	"sync"
	"time"

	"sluice.dev/sluice/internal/cli/output"
)

// writeTime bounds the wait for standard error. A terminal after Ctrl-S must not keep quota from being given back.
const writeTime = time.Second

// console is what the supervisor says to the user, on standard error.
type console struct {
	name string
	// foreground is as in the plan.
	foreground int

	lock sync.Mutex
	// state is the last that was shown, and isOpen says that its line is to be written over.
	state  string
	isOpen bool
}

// show tells how things stand, if that has changed.
func (c *console) show(state string) {
	c.lock.Lock()
	defer c.lock.Unlock()
	if state == c.state {
		return
	}
	c.state = state
	line := output.Plain("sluice: " + c.name + ": " + state)
	width := output.NewTerminal(os.Stderr).Width
	// A line that wraps cannot be written over, and one in the background would run into the prompt.
	c.write(line, c.isInFront() && line.Width() < width)
}

// note tells of something that has happened.
func (c *console) note(format string, args ...any) {
	c.lock.Lock()
	defer c.lock.Unlock()
	c.state = ""
	c.write(output.Plain("sluice: "+c.name+": "+fmt.Sprintf(format, args...)), false)
}

// clear reports whether a state was shown, and leaves the cursor at the start of a line.
func (c *console) clear() (wasShown bool) {
	c.lock.Lock()
	defer c.lock.Unlock()
	wasShown, c.state = c.state != "", ""
	c.write(nil, true)
	return wasShown
}

func (c *console) isInFront() bool {
	return c.foreground != 0 && foregroundOf(os.Stderr) == c.foreground
}

func (c *console) write(line output.Text, leaveOpen bool) {
	format := "%s"
	if c.isOpen && c.isInFront() {
		format = "\r\x1b[K" + format
	}
	if c.isOpen = leaveOpen && line != nil; !leaveOpen {
		format += "\n"
	}
	if format == "%s" && line == nil {
		return
	}
	written := make(chan struct{})
	go func() {
		defer close(written)
		output.NewTerminal(os.Stderr).Printf(format, line)
	}()
	select {
	case <-written:
	case <-time.After(writeTime):
	}
}
