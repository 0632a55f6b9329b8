package admin

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"

	"sluice.dev/sluice/internal/cli/output"
)

const (
	pollInterval = 200 * time.Millisecond
	// quietPeriod is how long a wait lasts before the user is told what it is for.
	quietPeriod = 3 * time.Second
)

// Console talks to the user.
type Console struct {
	in      io.Reader
	out     io.Writer
	yes     bool
	timeout time.Duration
}

// Say prints a line.
func (c *Console) Say(format string, args ...any) {
	fmt.Fprintln(c.out, output.SafeLines(fmt.Sprintf(format, args...)))
}

// Enumerate prints items under a heading, or nothing if there are none.
func (c *Console) Enumerate(heading string, items []string) {
	if len(items) > 0 {
		c.Say("%s", Indent(heading, items))
	}
}

// Indent puts each item on a line of its own below a heading.
func Indent(heading string, items []string) string {
	return strings.Join(append([]string{heading}, items...), "\n  ")
}

// Confirm returns nil if the user agrees to what they were told.
func (c *Console) Confirm() error {
	if c.yes {
		return nil
	}
	if file, ok := c.in.(*os.File); !ok || !term.IsTerminal(int(file.Fd())) {
		return errors.New("nothing was changed: there is no terminal to ask on; pass --yes to go ahead")
	}
	fmt.Fprint(c.out, "Go ahead? [y/N] ")
	answer, err := bufio.NewReader(c.in).ReadString('\n')
	if err != nil || !slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer))) {
		return errors.New("nothing was changed")
	}
	return nil
}

// Await repeats a check until it returns nil. Whatever else it returns is the reason to go on waiting, so a
// cluster that is briefly away ends nothing.
func (c *Console) Await(ctx context.Context, what string, check func(context.Context) error) error {
	start, told := time.Now(), false
	for {
		err := check(ctx)
		switch waited := time.Since(start); {
		case err == nil:
			return nil
		case waited > c.timeout:
			return fmt.Errorf("gave up after %s of waiting for %s: %w", c.timeout, what, err)
		case waited > quietPeriod && !told:
			c.Say("Waiting for %s: %v", what, err)
			told = true
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pollInterval):
		}
	}
}
