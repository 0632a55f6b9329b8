package output

import (
	"fmt"
	"io"
	"os"
	"strings"
)

// Screen shows one frame after another: each in the place of the last on a terminal, and below it elsewhere.
type Screen struct {
	t *Terminal
	// inPlace is false also for a terminal that cannot move its cursor.
	inPlace bool
	last    string
}

// NewScreen must be followed by Close.
func NewScreen(out io.Writer) *Screen {
	t := NewTerminal(out)
	return &Screen{t: t, inPlace: t.IsTerminal && t.Width > 0 && os.Getenv("TERM") != "dumb"}
}

// InPlace reports that a frame replaces the last.
func (s *Screen) InPlace() bool { return s.inPlace }

// Show does nothing for a frame that is like the last.
func (s *Screen) Show(draw func(*Terminal)) error {
	const (
		enter                 = "\x1b[?1049h"
		home, noWrap, wrap    = "\x1b[H", "\x1b[?7l", "\x1b[?7h"
		clearLine, clearBelow = "\x1b[2K", "\x1b[J"
	)
	var buffer strings.Builder
	columns, rows := size(s.t.out)
	draw(&Terminal{IsTerminal: s.t.IsTerminal, Width: columns, out: &buffer, colour: s.t.colour})
	frame, before := buffer.String(), ""
	if s.inPlace {
		// The last row is the cursor's.
		lines := strings.Split(strings.TrimSuffix(frame, "\n"), "\n")
		if shown := max(rows-2, 1); len(lines) > shown+1 {
			lines = append(lines[:shown:shown], s.t.render(Dim(fmt.Sprintf("… %d more lines", len(lines)-shown))))
		}
		frame = home + noWrap + clearLine + strings.Join(lines, "\n"+clearLine) + "\n" + clearBelow + wrap
	}
	if s.inPlace && s.last == "" {
		before = enter
	} else if !s.inPlace && s.last != "" {
		before = "\n"
	}
	if frame != s.last {
		s.t.write(before + frame)
		s.last = frame
	}
	return s.t.Err()
}

// Close gives the terminal back what it showed before.
func (s *Screen) Close() {
	if s.inPlace && s.last != "" {
		s.t.write("\x1b[?1049l")
	}
}
