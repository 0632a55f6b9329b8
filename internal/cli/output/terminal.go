package output

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
	"k8s.io/cli-runtime/pkg/printers"
)

// Terminal prints for people, to a terminal or not.
type Terminal struct {
	IsTerminal bool
	// Width is 0 if lines may have any length.
	Width int

	out    io.Writer
	colour bool
	err    error
}

// NewTerminal looks at what it prints to.
func NewTerminal(out io.Writer) *Terminal {
	t := &Terminal{out: out, IsTerminal: printers.IsTerminal(out), colour: printers.AllowsColorOutput(out)}
	t.Width, _ = size(out)
	return t
}

// size is 0 by 0 for what is no terminal.
func size(out io.Writer) (columns, rows int) {
	if file, ok := out.(*os.File); ok {
		if columns, rows, err := term.GetSize(int(file.Fd())); err == nil {
			return columns, rows
		}
	}
	return 0, 0
}

// Err returns the first error in writing.
func (t *Terminal) Err() error { return t.err }

func (t *Terminal) write(s string) {
	if t.err == nil {
		_, t.err = io.WriteString(t.out, s)
	}
}

func (t *Terminal) render(text Text) string {
	var line strings.Builder
	style := ""
	setStyle := func(next string) {
		if !t.colour || next == style {
			return
		}
		if style != "" {
			line.WriteString("\x1b[0m")
		}
		if style = next; style != "" {
			line.WriteString("\x1b[" + style + "m")
		}
	}
	for _, s := range text {
		if s.text != "" {
			setStyle(s.style)
			line.WriteString(s.text)
		}
	}
	setStyle("")
	return line.String()
}

// Printf trusts its format, and makes every argument safe. One that is a Text keeps its colours.
func (t *Terminal) Printf(format string, args ...any) {
	safe := make([]any, len(args))
	for i, arg := range args {
		if text, ok := arg.(Text); ok {
			safe[i] = t.render(text)
		} else {
			safe[i] = untrusted{arg}
		}
	}
	t.write(fmt.Sprintf(format, safe...))
}

type untrusted struct{ value any }

func (u untrusted) Format(state fmt.State, verb rune) {
	fmt.Fprint(state, Safe(fmt.Sprintf(fmt.FormatString(state, verb), u.value)))
}

// Wrap prints a paragraph. It begins with the indent, and its further lines with as many spaces.
func (t *Terminal) Wrap(indent string, text Text) {
	line := Plain(indent)
	margin := line.Width()
	for _, word := range words(text) {
		switch used := line.Width(); {
		case used == margin:
		case t.Width > 0 && used+1+word.Width() > t.Width:
			t.write(t.render(line) + "\n")
			line = spaces(margin)
		default:
			line = append(line, span{" ", line[len(line)-1].style})
		}
		line = append(line, word...)
	}
	t.write(t.render(line) + "\n")
}

func words(text Text) []Text {
	all := []Text{nil}
	for _, s := range text {
		for i, part := range strings.Split(s.text, " ") {
			if i > 0 {
				all = append(all, nil)
			}
			all[len(all)-1] = append(all[len(all)-1], span{part, s.style})
		}
	}
	return all
}

func spaces(n int) Text { return Text{{text: strings.Repeat(" ", max(n, 0))}} }

// Header is a table's first row.
func Header(names ...string) []Text {
	row := make([]Text, len(names))
	for i, name := range names {
		row[i] = Dim(name)
	}
	return row
}

// Table aligns rows, and cuts their last cell at the terminal's edge. A row's last cell widens no column, so
// a short row can be a heading.
func (t *Terminal) Table(rows [][]Text) {
	const (
		gap = 2
		// A last cell with less room runs over, since a stump would say nothing.
		leastRoom = 8
	)
	var widths []int
	for _, row := range rows {
		for i := range len(row) - 1 {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], row[i].Width())
		}
	}
	var table strings.Builder
	for _, row := range rows {
		var line Text
		for i, cell := range row {
			if i < len(row)-1 {
				if widths[i] > 0 {
					line = Join(line, cell, spaces(widths[i]+gap-cell.Width()))
				}
			} else if room := t.Width - line.Width(); room >= leastRoom {
				line = append(line, cell.Cut(room)...)
			} else {
				line = append(line, cell...)
			}
		}
		table.WriteString(strings.TrimRight(t.render(line), " ") + "\n")
	}
	t.write(table.String())
}
