package status

import (
	"bytes"
	"context"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"sluice.dev/sluice/internal/cli/connect"
	"sluice.dev/sluice/internal/cli/output"
	"sluice.dev/sluice/internal/cli/overview"
)

// report is a command's answer at one moment. Its JSON is the answer for programs.
type report interface {
	draw(t *output.Terminal, now time.Time)
	// remarks go to standard error, where a pipe does not take them for rows.
	remarks() []string
}

// reporter prints a report once, or whenever it changes.
type reporter struct {
	format  output.Format
	watches bool
}

func (r *reporter) addFlags(command *cobra.Command) {
	r.format.AddFlag(command)
	command.Flags().BoolVarP(&r.watches, "watch", "w", false, "Keep it up to date, until Ctrl-C.")
}

func (r *reporter) run(command *cobra.Command, server *connect.Server, options overview.Options, reportOf func(*overview.Overview) (report, error)) error {
	if r.watches {
		return r.watch(command, server, options, reportOf)
	}
	view, err := overview.Load(command.Context(), server, options)
	if err != nil {
		return err
	}
	answer, err := reportOf(view)
	if err != nil {
		return err
	}
	err = r.format.Print(command.OutOrStdout(), answer, func(t *output.Terminal) { answer.draw(t, time.Now()) })
	drawRemarks(output.NewTerminal(command.ErrOrStderr()), answer)
	return err
}

func drawRemarks(t *output.Terminal, answer report) {
	for _, remark := range answer.remarks() {
		t.Wrap("", output.Dim(remark))
	}
}

// update has a report, or else the reason that there is none.
type update struct {
	answer report
	err    error
}

// watch ends at an error only before the first report, when it may be a typing mistake.
func (r *reporter) watch(command *cobra.Command, server *connect.Server, options overview.Options, reportOf func(*overview.Overview) (report, error)) error {
	ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	updates := make(chan update)
	go overview.Watch(ctx, server, options, func(view *overview.Overview, err error) {
		u := update{err: err}
		if err == nil {
			u.answer, u.err = reportOf(view)
		}
		select {
		case updates <- u:
		case <-ctx.Done():
		}
	})
	screen := output.NewScreen(command.OutOrStdout())
	defer screen.Close()
	if screen.InPlace() && r.format.ForPeople() {
		return redraw(ctx, screen, updates)
	}
	return r.stream(ctx, screen, updates, command.OutOrStdout(), output.NewTerminal(command.ErrOrStderr()))
}

// redraw also draws every second, for the ages and for a window that was resized.
func redraw(ctx context.Context, screen *output.Screen, updates <-chan update) error {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	var shown update
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-tick.C:
		case u := <-updates:
			if shown.err = u.err; u.err == nil {
				shown.answer = u.answer
			}
		}
		if shown.answer == nil {
			if shown.err != nil {
				return shown.err
			}
			continue
		}
		err := screen.Show(func(t *output.Terminal) {
			if shown.err != nil {
				t.Wrap("", output.Bad("Out of date: "+firstLine(shown.err)))
			}
			drawRemarks(t, shown.answer)
			shown.answer.draw(t, time.Now())
		})
		if err != nil {
			return err
		}
	}
}

// stream prints a report only when more than the time has changed.
func (r *reporter) stream(ctx context.Context, screen *output.Screen, updates <-chan update, out io.Writer, remarks *output.Terminal) error {
	var last []byte
	for isAway := false; ; {
		var u update
		select {
		case <-ctx.Done():
			return nil
		case u = <-updates:
		}
		if u.err != nil && last == nil {
			return u.err
		}
		if u.err != nil && !isAway {
			remarks.Printf("Out of date: %s\n", firstLine(u.err))
		} else if u.err == nil && isAway {
			remarks.Printf("Up to date again.\n")
		}
		if isAway = u.err != nil; isAway {
			continue
		}
		var document bytes.Buffer
		if r.format == output.YAML {
			document.WriteString("---\n")
		}
		err := r.format.Encode(&document, u.answer)
		switch {
		case err != nil || bytes.Equal(document.Bytes(), last):
		case r.format.ForPeople():
			err = screen.Show(func(t *output.Terminal) { u.answer.draw(t, time.Now()) })
		default:
			_, err = out.Write(document.Bytes())
		}
		if err != nil {
			return err
		}
		if last == nil {
			drawRemarks(remarks, u.answer)
		}
		last = document.Bytes()
	}
}

// firstLine leaves out the advice, since the command keeps trying.
func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return line
}
